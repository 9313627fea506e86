/* warm.h: core/job/warm is what --warm does for a job. It learns what the job depends on. In a later warm run
 * it then reuses the job's result, has the job go on in its machine, or has it start clean.
 *
 * Terms:
 *   machine  a job's folder and layer, kept from its last warm run (store/warm_record.h)
 *   record   what is stored of that run: the job's inputs, its result, and where its machine is
 *   input    something that a job has depended on: a file that it opened, an artifact, a value, an image
 *   attempt  one start of the job. A restart abandons the first as a cancel would, and makes a clean second
 *   trial    a restart after a step's failure, which shows whether the machine was the cause
 *
 *   warm_job.c   a job's state through its attempts, and its record
 *   inputs.c     the inputs that have a name and a digest
 *   values.c     which values a job reads, by expressions or by variables
 *   system.c     the digest of this machine's tools
 *   files.c      updates checkouts, and learns which of their files a job opens
 *   transfers.c  the artifacts and caches that a job takes and gives
 *   machine.c    takes a machine over, and keeps one
 *   reports.c    tells an earlier attempt's reports and coverage counts from its build products
 *   restart.c    decides on restarts, and learns from trials
 *   reuse.c      gives a run the result of an earlier one
 *
 * A function that takes a wf_warm_job accepts NULL, which is what a job has in a plain run. In doubt a job
 * runs, and starts clean; so almost nothing here can fail. */
#pragma once

#include "base/glob.h"
#include "cache/cache_files.h"
#include "git/checkout.h"
#include "job/job.h"
#include "job/step_api.h"

typedef struct wf_warm_job wf_warm_job;
struct wf_job_run;

/* Tells whether a cell would be reused now. */
bool wf_warm_is_unchanged(wf_session *session, const wf_cell *cell);

/* A job from start to end. Only on its own thread. */

/* Reads a cell's record, and compares its inputs. Gives NULL if the run is not warm, or out of memory. */
wf_warm_job *wf_warm_job_new(wf_session *session, const wf_cell *cell, wf_alarm *cancel);
/* Gives the run the cell's last result, with its log, events and artifacts, unless the job has to run. */
bool wf_warm_reuse(wf_job_outcome *out, wf_warm_job *warm);
/* Moves the cell's machine to the job's folder if it can serve, and logs why the job starts as it does.
 * Returns whether it did. The job's paths must be final. */
bool wf_warm_take_machine(struct wf_job_run *job);
/* Takes note of a step that has ended, and abandons the attempt if its failure calls for a trial. */
void wf_warm_judge_step(wf_step_run *run);
/* Tells whether the attempt is abandoned. Any thread. */
bool wf_warm_is_abandoned(const wf_warm_job *warm);
/* Prepares a restart if one is due, after an attempt's processes have ended. Returns whether it is. */
bool wf_warm_restart(struct wf_job_run *job);
/* Gives the number of steps of an abandoned attempt, or -1 in the first one. */
int wf_warm_earlier_steps(const wf_warm_job *warm);
/* Completes the inputs of the last attempt, after its processes have ended. Returns whether its folder is to
 * be kept as a machine. */
bool wf_warm_end_attempt(struct wf_job_run *job, const wf_job_outcome *outcome);
/* Stores the record, once the job's folder is as it is going to stay. */
void wf_warm_save(struct wf_job_run *job, const wf_job_outcome *outcome);
/* Sets the outcome's `warm`, and frees the state. */
void wf_warm_job_free(wf_warm_job *warm, wf_job_outcome *outcome);

/* What a job depends on. Any thread. */

/* The inputs that have a digest. The comment says what their name is. */
typedef enum wf_input_kind {
    WF_INPUT_DEFINITION,    /* none */
    WF_INPUT_SETTINGS,      /* none */
    WF_INPUT_VARIABLES,     /* none */
    WF_INPUT_SYSTEM,        /* none */
    WF_INPUT_EVENT,         /* none */
    WF_INPUT_COMMIT,        /* none */
    WF_INPUT_VALUE,         /* a path in the contexts */
    WF_INPUT_RUN_VALUE,     /* such a path, whose value follows from the commit or the run */
    WF_INPUT_MODULE,        /* the path of a Lua file */
    WF_INPUT_ACTION,        /* OWNER/REPO@REF */
    WF_INPUT_FOLDER,        /* of an action on this machine */
    WF_INPUT_IMAGE,         /* the engine, a space and the reference */
    WF_INPUT_TOOL,          /* a tool's folder in a store of toolchains */
    WF_INPUT_TIMINGS,       /* none */
    WF_INPUT_CACHES,        /* the starts of keys, with a comma after each */
    WF_INPUT_BASE,          /* none */
    WF_INPUT_CHANGED_LINES, /* none */
    WF_INPUT_BASE_METRICS,  /* none */
    WF_INPUT_KIND_COUNT
} wf_input_kind;

/* Notes an input. With a NULL `digest`, that is worked out. */
void wf_warm_note(wf_warm_job *warm, wf_input_kind kind, const char *name, const char *digest);
/* Notes that the job has read a part of its contexts, by a dotted path. */
void wf_warm_note_value(wf_warm_job *warm, const char *path);
/* Notes the GITHUB_ variables that a script or an argument names. */
void wf_warm_note_text(wf_warm_job *warm, wf_span text);
/* Notes the GITHUB_ variables that the values of a command's variables name. */
void wf_warm_note_env(wf_warm_job *warm, const wf_value *env);
/* Notes a toolchain as TOOL/VERSION/ARCH, and abandons the attempt if the machine has had another of that
 * tool. */
void wf_warm_note_toolchain(wf_warm_job *warm, const char *name);
/* Notes a stub that was used, and the digest of a split among shards. */
void wf_warm_note_stub(wf_warm_job *warm, const wf_stub *stub);
void wf_warm_note_split(wf_warm_job *warm, const char *split, const char *digest);
/* Keeps the job's result from being reused. `reason` is a constant that completes "the job ran since". */
void wf_warm_forbid_reuse(wf_warm_job *warm, const char *reason);
/* Notes that the job has changed something that other jobs see, so that it can be neither reused nor
 * restarted. */
void wf_warm_note_effect(wf_warm_job *warm, const char *reason);
/* Keeps the job's machine from being used again, since a command or a checkout was cut short. */
void wf_warm_spoil_machine(wf_warm_job *warm);

/* Checkouts, and folders with an action's files. Any thread. Paths are as the job sees them. */

/* How a checkout depends on the run's source. */
typedef enum wf_checkout_source {
    WF_OF_TESTED_FILES, /* it has the files under test */
    WF_OF_RUNS_COMMITS, /* it has another commit that follows from the run's */
    WF_OF_FIXED_COMMIT,
    WF_OF_MOVING_REF
} wf_checkout_source;

/* Prepares the update for a checkout, in `arena`. Gives NULL in a plain run. */
wf_checkout_update *wf_warm_begin_checkout(wf_arena *arena, struct wf_job_run *job, const char *path);
/* Stores the manifest of a checkout that has worked, and starts to learn which of its files are opened. */
void wf_warm_end_checkout(struct wf_job_run *job, const char *path, const wf_checkout_update *update,
                          wf_checkout_source source);
/* Starts to learn which files in an action's folder are opened. `is_source` says that they are those under
 * test. */
void wf_warm_watch_action(struct wf_job_run *job, const char *path, bool is_source);
/* Abandons the attempt if `status` is WF_ENOTWARM, for the reason in `err`. Returns the status. */
int wf_warm_check(wf_warm_job *warm, int status, wf_error *err);

/* Artifacts and caches. Any thread. */

/* Notes that the job asks for the run's artifact with this name, or for those that match a pattern. */
void wf_warm_note_download(wf_warm_job *warm, const char *name, bool is_pattern);
/* Gives the way to write a download: NULL unless the job has gone on in its machine. */
const wf_rewriting *wf_warm_download_rewriting(const wf_warm_job *warm);
/* Notes an artifact that the job has made, by its label. */
void wf_warm_note_artifact(wf_warm_job *warm, const wf_value *label);
/* Notes a report, which the next attempt must not find, by its path as the job sees it. */
void wf_warm_note_report(struct wf_job_run *job, const char *path);
/* Notes the reports among the files of an upload. */
void wf_warm_note_uploaded_files(struct wf_job_run *job, const wf_glob *files);
/* Notes that the job searches the cache for a key and its restore keys. */
void wf_warm_note_cache_search(wf_warm_job *warm, const char *key, const wf_value *restore_keys);
/* Completes a request from what the job's machine holds. */
void wf_warm_begin_cache_request(wf_warm_job *warm, wf_arena *arena, wf_cache_request *request);
/* Gives WF_ENOTWARM if a restore's result shows that the machine's files in those paths are outdated.
 * `status` is the restore's. */
int wf_warm_check_restore(const wf_warm_job *warm, const wf_cache_request *request,
                          const wf_cache_result *result, int status, wf_error *err);
/* Notes what the machine and the cache hold after a request. */
void wf_warm_end_cache_request(wf_warm_job *warm, const wf_cache_request *request,
                               const wf_cache_result *result);

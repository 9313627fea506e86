/* resume.h: what is kept of a failed job beside its folder, so that a shell or a later run can go on in it.
 *
 * That is a point before each of its steps, the results of those steps, and the scene of the failure: the
 * step's variables, folder and command. docs/storage.md gives the format. */
#pragma once

#include "base/stop.h"
#include "schedule/schedule.h"
#include "store/stored_run.h"

struct wf_frame;
struct wf_job_run;
struct wf_setup;
struct wf_step_run;

/* A kept job that has been taken over. */
typedef struct wf_kept_job {
    struct wf_kept_job *next;
    const wf_value *stored; /* its cell in the earlier run */
    int lock;
    const char *folder;
    const wf_value *state;
    size_t first_step;
    const wf_value *checkpoint; /* before that step */
    const wf_cell *cell;        /* that goes on in it, once known */
    const char *node;           /* of a cluster, if the folder is on that one's own disk */
} wf_kept_job;

/* resumed.c: before the run. */

/* Locks the folder of `kept->stored` and reads its state. */
WF_MUST_USE int wf_kept_job_open(wf_kept_job *kept, wf_arena *arena, const struct wf_setup *setup,
                                 const wf_stored_run *earlier, wf_error *err);
/* Sets where it goes on, or says why it cannot. */
WF_MUST_USE int wf_kept_job_choose(wf_kept_job *kept, wf_arena *arena, const struct wf_setup *setup,
                                   const char *step, wf_error *err);
/* Whether the kept folder has something that steps made from other source than the run's. */
bool wf_kept_job_is_stale(const wf_kept_job *kept, const struct wf_setup *setup);
/* trail.c: inside the job, on its own thread. */

typedef struct wf_checkpoints {
    const wf_kept_job *resumed; /* or NULL */
    const wf_value *first_env;  /* the env context before any step */
    wf_value *points;
    const wf_value *failure_state;
    wf_value *edited; /* the files that a person has changed (edits.h), as keys */
    wf_value *later;  /* the names of the steps that ran after the failure */
    wf_buf checkouts; /* lines of "0 FOLDER" or, for one that cannot be updated, "1 FOLDER"; under the places'
                         lock */
    const void *own_leases; /* those that the job had before any step */
    atomic_bool has_deferred, has_masked;
    atomic_bool is_altered; /* it works on edits, or on what was made from other source */
    bool is_settled;        /* the scene is that of the job's failure */
    bool is_newer;          /* than the source that the kept folder had */
} wf_checkpoints;

/* Of the step as it is written, but for the bodies of functions. */
const char *wf_step_digest(wf_arena *arena, const wf_step *step);
/* Before the job's places are opened: readies a folder that is taken over. */
WF_MUST_USE int wf_checkpoints_begin(struct wf_job_run *job, wf_error *err);
/* Gives the job what the steps before `resumed->first_step` left, and reports those as reused. */
void wf_checkpoints_restore(struct wf_frame *frame);
/* Before each of the job's own steps, and after any step. */
void wf_checkpoints_take(struct wf_frame *frame, const wf_step *step);
void wf_checkpoints_note_result(struct wf_step_run *run);
/* Says that `folder` holds the run's own source. Any thread. */
void wf_checkpoints_add_checkout(struct wf_job_run *job, const char *folder, bool is_plain);
WF_MUST_USE int wf_checkpoints_save(struct wf_frame *frame, wf_error *err);

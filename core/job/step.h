/* step.h: a running job from the inside: its steps, and what commands and functions may do to them. */
#pragma once

#include "base/glob.h"
#include "job/breakpoints.h"
#include "job/checkpoints.h"
#include "job/exec.h"
#include "job/monitor.h"
#include "job/places/devices.h"
#include "job/places/places.h"
#include "junit/junit.h"
#include "session/session.h"

typedef enum wf_command_file {
    WF_FILE_PATH,
    WF_FILE_ENV,
    WF_FILE_OUTPUT,
    WF_FILE_STATE,
    WF_FILE_SUMMARY,
    WF_FILE_COUNT
} wf_command_file;

/* Steps that run one after another: a job's, or one background step's. One thread at a time. Its arena lasts
 * as long as the job. */
typedef struct wf_step_sequence {
    struct wf_job_run *job;
    wf_arena arena;
    wf_value *env;      /* the env context */
    wf_value *paths;    /* from GITHUB_PATH, latest last */
    wf_value *exported; /* in a background lane: what it has set, to be applied when it is waited for */
    struct wf_action_run *posts; /* latest first */
    wf_value *reports;           /* the test reports that its steps have written: path -> {stamp, step} */
    wf_script *script;
    wf_buf held_scripts;    /* descriptors of the scripts that are in memory because the disk is full */
    const char *own_source; /* a checkout for $/ actions, once one is used */
    const char *node;       /* the command for JavaScript actions in an image, once one is used */
    int spare_files[WF_FILE_COUNT]; /* the step whose empty command file can serve again, or 0 */
} wf_step_sequence;

/* The items that a job has been dealt. */
typedef struct wf_job_items {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *aliases;  /* what a report may call an item -> the item */
    wf_value *measured; /* item -> seconds */

    int split_by; /* the step of the latest split */
    bool is_idle; /* the other shards got all of that step's items */
} wf_job_items;

typedef struct wf_job_run {
    wf_session *session;
    const wf_run_config *config; /* the session's */
    const wf_cell *cell;
    const wf_stub *stub; /* that stands in for the whole job, or NULL */
    bool is_reopened;    /* for `wfrun shell`: no step runs */
    wf_place *place;
    wf_job_places places;
    const wf_value *secrets; /* those of the cell's that the job gets */
    wf_masker *masker;       /* hides those, what its steps mask, and the run's other secrets */
    wf_log log;
    const char *folder, *workspace, *commands;
    const wf_value *contexts;  /* all but those that differ by step */
    const wf_value *variables; /* the GITHUB_ and RUNNER_ ones that do not either */
    const char *shell, *working_directory;
    wf_alarm *cancel;
    int64_t deadline; /* at which its timeout sets that */
    wf_checkpoints checkpoints;
    wf_stop limit; /* ends even cleanup, some minutes after a cancel */
    wf_step_sequence sequence;
    wf_job_items items;
    const wf_lease *lease; /* that it started with, or NULL */
    wf_job_leases leases;
    wf_monitor monitor;
    const wf_value *junit; /* the reports that the settings attach to it, or NULL */
    struct wf_background *background;
    atomic_int step_count, script_count;
    atomic_bool failed, echo_commands, log_failed;
    const char *failure;           /* the first one's description */
    atomic_uint suspect_reads[32]; /* hashes of those that were warned of */
} wf_job_run;

/* A list of steps with a `steps` context of its own: the job's, or a composite action's. */
typedef struct wf_frame {
    wf_step_sequence *sequence;
    wf_value *steps;
    const wf_value *inputs;
    const wf_value *env;          /* the calling steps' own, which beats GITHUB_ENV */
    struct wf_action_run *caller; /* NULL in the job's frame */
    const char *action_path;      /* NULL in the job's frame */
    const char *name;             /* of the calling step */
    const char *foreign_root;     /* what $/ means here; NULL for the run's own repository */
    struct wf_action_run *uses;   /* the actions that its steps have used */
    const wf_stop *limits;
    wf_result status;    /* of a composite action so far */
    bool follows_cancel; /* a cancel changes that status */
    int depth;
} wf_frame;

/* An action as one step uses it, through its pre, main and post stages. */
typedef struct wf_action_run {
    struct wf_action_run *next, *next_post;
    const wf_step *step;
    const wf_action *action;
    const char *foreign_root; /* of the action's repository */
    wf_frame *frame;          /* of the step */
    wf_frame inner;           /* of a composite action's steps */
    wf_value *state;
    bool post_is_due;
    /* Only of a job's own step, about all the composite actions inside it: */
    atomic_size_t inner_steps;
    atomic_bool is_too_deep;
} wf_action_run;

typedef struct wf_test_reports {
    const char *patterns;
    const wf_value *before;  /* the matching files as this attempt found them */
    wf_value *failed;        /* test -> the attempt in which it last failed */
    const wf_value *summary; /* for the step's event */
} wf_test_reports;

struct wf_step_run {
    wf_job_run *job;
    wf_step_sequence *sequence;
    wf_frame *frame;
    const wf_step *step;
    wf_stage stage;
    wf_action_run *action_run;
    bool is_deferred;
    int number;
    const char *name;
    wf_arena arena;

    wf_value *contexts;
    wf_scope scope;
    const wf_value *explanation; /* of its condition, or NULL */
    wf_value *env;               /* the env context */
    wf_value *own_env;           /* the part of it that this step and its callers set */
    wf_value *inputs;            /* of its action */
    wf_value *action_env;        /* INPUT_ and STATE_ variables */
    const char *cwd;
    const char *files[WF_FILE_COUNT];

    wf_stop links[3];
    const wf_stop *stop;   /* for its own work */
    const wf_stop *limits; /* the part that also binds the steps inside it */
    bool outlives_cancel;
    bool hurried; /* it began after the run was hurried */
    int64_t started;
    uint64_t log_offset;
    bool relays; /* its result is that of other steps, which have reported theirs */

    wf_value *outputs; /* in the lane's arena */
    int exit_code;     /* -1 until a command or function has given one */
    const char *error; /* the first; any makes the step fail */
    const char *stop_token;
    unsigned annotations;
    unsigned attempts;
    unsigned splits; /* by ctx:shard in this attempt */
    wf_test_reports reports;
    wf_usage usage;
    wf_result outcome, conclusion;
};

/* step.c: a step's course. */

/* Evaluates the step's condition and runs it, or starts it in the background. Returns false if the condition
 * itself failed. */
bool wf_run_step(wf_frame *frame, const wf_step *step, wf_stage stage, wf_action_run *action_run);
/* Runs the lane's deferred functions, each as a step. */
void wf_run_deferred(wf_frame *frame);
/* For background.c: builds a step's contexts; runs it once its condition has held; enters its result in a
 * frame's `steps` context. */
void wf_step_begin(wf_step_run *run, wf_frame *frame, const wf_step *step, wf_stage stage,
                   wf_action_run *action_run);
void wf_step_execute(wf_step_run *run);
void wf_step_publish(const wf_step_run *run, wf_frame *frame);

/* context.c: what a step sees. */

wf_result wf_job_status(const wf_job_run *job);
/* Makes the job's contexts and variables. */
void wf_job_describe(wf_job_run *job, wf_arena *arena);
/* The contexts after the frame's last step. */
wf_scope wf_frame_scope(wf_frame *frame, wf_arena *arena);
/* Makes the step's contexts, and evaluates its env. */
WF_MUST_USE int wf_step_describe(wf_step_run *run, wf_error *err);
/* Sets github.action_repository and action_ref. As on GitHub, a step's `env` and `if` still see its caller's.
 */
void wf_step_name_action(wf_step_run *run, const wf_step *step);
/* The step's scope as it would be once the job is cancelled. */
wf_scope wf_step_scope_if_cancelled(wf_step_run *run);
/* Where the step's commands run, with their whole environment. */
wf_exec_context wf_step_exec_context(wf_step_run *run, wf_arena *arena);
/* The same in a container other than the job's. */
wf_exec_context wf_step_exec_context_in(wf_step_run *run, wf_arena *arena, const wf_container *container);
/* Where the runner's own programs, such as shells, are looked for. */
const char *wf_step_tool_path(const wf_step_run *run, wf_arena *arena);
/* Settings for a search from the step's working directory. */
wf_glob wf_step_glob(const wf_step_run *run);
/* The `runner` context. `folder` is the job's, or NULL outside a run. */
const wf_value *wf_runner_context(wf_arena *arena, const wf_run_config *config, const char *folder);

/* Closes what the lane holds, and frees its arena. */
void wf_step_sequence_free(wf_step_sequence *sequence);

/* effects.c: what a step does to its job. Text is copied. */

wf_value *wf_job_event(wf_arena *arena, const wf_job_run *job, const char *type);
/* Emits an event, masked with the job's masker. */
void wf_job_emit(const wf_job_run *job, const wf_value *event);
/* Makes the job fail; `reason` must last as long as the job. Only on the job's own thread. */
void wf_job_fail(wf_job_run *job, const char *reason);
/* A warning that the summary repeats. */
WF_PRINTF(2, 3) void wf_job_warn(wf_job_run *job, const char *format, ...);
/* The warnings that --strict and the nights count. */
void wf_job_warn_stubbed_step(wf_job_run *job, const char *name);
void wf_step_warn_not_run(wf_step_run *run);
/* Logs the error and makes the step fail. */
WF_PRINTF(2, 3) void wf_step_fail(wf_step_run *run, const char *format, ...);
/* `level` is "error", "warning" or "notice". `properties` (may be NULL) can give a title, file and line. */
void wf_step_annotate(wf_step_run *run, const char *level, const char *message, const wf_value *properties);
void wf_step_set_output(wf_step_run *run, const char *name, wf_span value);
void wf_step_set_env(wf_step_run *run, const char *name, wf_span value);
void wf_step_save_state(wf_step_run *run, const char *name, wf_span value);
void wf_step_sequence_add_path(wf_step_sequence *sequence, wf_span folder);
void wf_step_add_mask(wf_step_run *run, wf_span secret);
void wf_step_add_summary(wf_step_run *run, wf_span markdown);

/* explain_job.c */

/* Records how the condition came out, and takes the trace out of the step's scope. */
void wf_step_explain(wf_step_run *run, const wf_condition *condition, bool holds);
/* The on_suspect_read of a scope whose user is a job. Any thread. */
void wf_job_on_suspect_read(const wf_scope *scope, const char *message);

/* commands.c and command_files.c: how a step's processes ask for those. */

/* A wf_line_handler for a wf_step_run. */
bool wf_step_take_command(void *run, wf_span line, bool whole);
/* Makes the job's folder for scripts and command files, with the event's payload in it. */
WF_MUST_USE int wf_job_make_commands_folder(const wf_job_run *job, wf_error *err);
/* Writes a file there as the job sees it, so that no link of the job's leads out of its box. */
WF_MUST_USE int wf_job_write_file(const wf_job_run *job, const char *path, wf_span content, wf_error *err);
void wf_step_name_files(wf_step_run *run, wf_value *github);
WF_MUST_USE int wf_step_make_files(wf_step_run *run, wf_error *err);
void wf_step_read_files(wf_step_run *run);

typedef void (*wf_pair_handler)(void *user, const char *name, wf_span value);
/* Reads NAME=VALUE lines and NAME<<DELIMITER blocks, up to the first fault. */
WF_MUST_USE int wf_parse_command_file(wf_span text, wf_pair_handler on_pair, void *user, wf_error *err);

/* shell.c: scripts, argument lists and functions. */

/* Writes a script to a file and gives the command that runs it. `shell` is NULL for the default. */
WF_MUST_USE int wf_step_script(const char ***argv, wf_step_run *run, wf_arena *arena, const char *shell,
                               wf_span script, wf_error *err);
/* Runs one of the runner's programs as the step's work. With `own_first`, GITHUB_PATH cannot replace it. */
WF_MUST_USE int wf_step_run_tool(wf_step_run *run, const char *const *argv, bool own_first, wf_error *err);
WF_MUST_USE int wf_step_run_command(wf_step_run *run, const wf_exec_context *exec_context,
                                    const char *const *argv, wf_error *err);
WF_MUST_USE int wf_step_call(wf_step_run *run, const wf_value *function, wf_error *err);
/* What a step's `run` would start: {shell, script} or {arguments}; NULL for anything else. Sets run->cwd. */
const wf_value *wf_step_command(wf_step_run *run);
/* Does what a step's `run` says. */
WF_MUST_USE int wf_step_perform_run(wf_step_run *run, wf_error *err);
WF_MUST_USE int wf_step_perform_stub(wf_step_run *run, const wf_stub *stub, wf_error *err);
/* The default shell of Lua workflows. */
#define WF_LUA_SHELL "bash"
#define WF_LUA_SHELL_WITHOUT_BASH                                                                            \
    "sh -e -c \"(set -o pipefail) 2>/dev/null && set -o pipefail; . \\\"$0\\\"\" {0}"
/* The one of the two that works where the job runs. */
const char *wf_job_lua_shell(const wf_job_run *job);

/* items.c: shards and their timings. Any thread. */

/* This shard's part of an array. */
WF_MUST_USE int wf_step_shard(const wf_value **out, wf_arena *arena, wf_step_run *run, const wf_value *items,
                              wf_error *err);
bool wf_job_is_idle(wf_job_run *job);
/* The job's item that a test in the file `report` belongs to, or NULL. */
const char *wf_job_item_of(wf_job_run *job, const wf_test *test, const char *report);
/* Of several times for one item, the longest counts. */
void wf_job_measure(wf_job_run *job, const char *item, double seconds);

/* reports.c: call the first before a step's work, and the second after it. */

WF_MUST_USE int wf_step_expect_reports(wf_step_run *run, wf_error *err);
void wf_step_judge_reports(wf_step_run *run);

/* actions.c */

WF_MUST_USE int wf_step_perform_action(wf_step_run *run, wf_error *err);
/* Runs the pre stages of the remote actions that these steps use. */
void wf_run_pre_steps(wf_frame *frame, const wf_steps *steps);
/* Runs the post stage of an action that a job's step has used, or those of the actions inside it. */
void wf_run_post_steps(wf_action_run *action_run);
/* *out is NULL if `name`, as in `uses` but without the ref, is not built in. Any thread. */
WF_MUST_USE int wf_find_builtin(const wf_action **out, wf_session *session, const char *name, wf_error *err);
/* The record of a step's use of an action, made on first sight. NULL when out of memory. */
wf_action_run *wf_action_run_of(wf_frame *frame, const wf_step *step);

/* node.c and container_action.c: the actions that are programs. Their variables are in run->action_env. */

WF_MUST_USE int wf_step_run_javascript(wf_step_run *run, const wf_action *action, wf_error *err);
WF_MUST_USE int wf_step_run_container(wf_step_run *run, const wf_action *action, wf_error *err);
/* The action that `docker://IMAGE` stands for. */
const wf_action *wf_image_action(wf_arena *arena, const char *uses);
/* That of a folder with a Dockerfile and no manifest; NULL if it has none. */
const wf_action *wf_bare_docker_action(wf_step_sequence *sequence, const char *folder);

/* background.c */

/* Takes over a step whose condition has held. */
WF_MUST_USE int wf_background_start(const wf_step_run *run, wf_error *err);
/* Does what a `wait`, `wait-all` or `cancel` step says. */
void wf_step_perform_control(wf_step_run *run);
/* Waits for the steps that nothing has waited for. */
void wf_background_wait_all(wf_frame *frame);
/* Runs the background lanes' deferred functions. */
void wf_background_run_deferred(wf_job_run *job);
bool wf_background_is_busy(const wf_job_run *job);
void wf_background_free(wf_job_run *job);

/* internal.h: the structs of a running job, and the functions that all of core/job uses. job.h defines the
 * terms. The other private functions are declared by subject:
 *
 *   lifecycle_parts.h   running a step, also in the background
 *   context_parts.h     a job's settings; what a step's expressions and commands see
 *   command_parts.h     scripts, commands and command files
 *   test_parts.h        shards and test reports
 *   matchers.h          problem matchers
 *   debug_parts.h       checkpoints, breakpoints and edits
 *   actions/internal.h  `uses`
 *   docker/docker.h     the job's own Docker engine
 *   github/github.h     the stand-in for GitHub
 *   places/internal.h   sandboxes, containers, services and devices */
#pragma once

#include "job/docker/docker.h"
#include "job/github/github.h"
#include "job/history.h"
#include "job/job.h"
#include "job/matchers.h"
#include "job/monitor.h"
#include "job/paths.h"
#include "job/places/internal.h"
#include "job/stable_path.h"
#include "job/step_api.h"
#include "job/subjects.h"
#include "job/warm/warm.h"

typedef struct wf_action_run wf_action_run;

/* The files through which a step's processes talk to the runner. */
typedef enum wf_command_file {
    WF_FILE_PATH,
    WF_FILE_ENV,
    WF_FILE_OUTPUT,
    WF_FILE_STATE,
    WF_FILE_SUMMARY,
    WF_FILE_ARTIFACTS,
    WF_FILE_ARTIFACTS_LIST, /* which steps only read */
    WF_FILE_COUNT
} wf_command_file;

/* Steps that run one after another: a job's, or one background step's. One thread at a time. Its arena lasts
 * as long as the job. */
typedef struct wf_step_sequence {
    wf_job_run *job;
    wf_arena arena;
    wf_value *env;        /* the env context */
    wf_value *paths;      /* from GITHUB_PATH, latest last */
    wf_value *exported;   /* of a background step: the variables that the job gets when it waits for it */
    wf_action_run *posts; /* the actions whose post stages are due, latest first */
    wf_value *reports;    /* the test reports that its steps have written: path -> {stamp, step} */
    wf_script *script;
    wf_buf held_scripts;       /* descriptors of the scripts that are in memory because the disk is full */
    const char *own_source;    /* a checkout for $/ actions, once one is used */
    wf_value *nodejs_commands; /* for JavaScript actions in an image, by their `using` */
    int spare_files[WF_FILE_COUNT]; /* the step whose empty command file can serve again, or 0 */
} wf_step_sequence;

/* The items that ctx:shard has given a job, and the time that they took. */
typedef struct wf_job_items {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *aliases;  /* what a test report may call an item -> the item */
    wf_value *measured; /* item -> seconds */

    int split_by; /* the step of the latest split */
    bool is_idle; /* the other shards got all of that step's items */
} wf_job_items;

/* What a job records so that a shell or a later run can go on in its folder. */
typedef struct wf_checkpoints {
    const wf_kept_job *resumed; /* the kept job that this one goes on in, or NULL */
    const wf_value *first_env;  /* the env context before any step */
    wf_value *list;             /* a checkpoint for each of the job's own steps so far */
    const wf_value *failure_state;
    bool is_failure_final; /* nothing can excuse that failure any more */
    wf_value *later_steps; /* the names of the steps that ran after the failure */
    wf_value *edited;      /* the files that a person has changed (edits.h), as keys */
    /* The folders that hold the run's source: lines of "0 FOLDER" or, for one that cannot be updated,
     * "1 FOLDER". Under the places' lock. */
    wf_buf checkouts;
    const void *own_leases; /* those that the job had before any step */
    atomic_bool has_deferred, has_masked;
    atomic_bool is_altered; /* the job works on edits, or on what was made from other source */
    bool is_newer;          /* the run's source is newer than the one that the kept folder had */
} wf_checkpoints;

/* A job while it runs. */
struct wf_job_run {
    wf_session *session;
    const wf_run_config *config; /* the session's */
    const wf_cell *cell;
    const wf_stub *stub; /* that stands in for the whole job, or NULL */
    bool is_reopened;    /* for `wfrun shell`: no step runs */
    wf_warm_job *warm;   /* NULL in a plain run, and for a stubbed or kept job */

    wf_place *place; /* where its steps run; NULL until that is open */
    wf_job_places places;
    wf_job_github github;
    wf_job_docker docker;
    const char *folder; /* on this machine */
    const char
        *stored_folder; /* where that is unless it is at its stable path, and where a failed job's stays */
    wf_job_stable_path stable;
    wf_job_view view;
    const char *workspace; /* as its steps see it, like every other path of a step's */
    const char *commands;  /* the folder for scripts and command files */
    const wf_lease *lease; /* that it started with, or NULL */
    wf_job_leases leases;

    const wf_value *secrets; /* those of the cell's that the job gets */
    wf_masker *masker;       /* hides those, what its steps mask, and the run's other secrets */
    wf_log log;
    const wf_value *contexts;  /* all that are the same for every step */
    const wf_value *variables; /* the GITHUB_ and RUNNER_ variables that are the same for every step */
    const char *shell, *working_directory; /* from `defaults` */
    const wf_value *junit;                 /* the test reports that the settings attach to it, or NULL */

    wf_alarm *cancel;
    int64_t deadline; /* at which its timeout sets off `cancel` */
    wf_stop limit;    /* ends even cleanup, some minutes after a cancel */

    wf_step_sequence sequence;
    struct wf_background *background;
    wf_checkpoints checkpoints;
    wf_job_items items;
    wf_job_history history;
    wf_subjects subjects;
    wf_matchers matchers;
    wf_monitor monitor;
    atomic_int step_count, script_count;
    atomic_bool failed, echo_commands, log_failed;
    const char *failure;           /* describes the first failure */
    atomic_uint suspect_reads[32]; /* hashes of those that were warned of */
};

/* A list of steps with a `steps` context of its own: the job's, or a composite action's. */
typedef struct wf_frame {
    wf_step_sequence *sequence;
    wf_value *steps;
    const wf_value *inputs;
    const wf_value *env;        /* the calling steps' own, which beats GITHUB_ENV */
    wf_action_run *caller;      /* NULL in the job's frame */
    const char *action_path;    /* NULL in the job's frame */
    const char *name;           /* of the calling step */
    const char *foreign_root;   /* what $/ means here; NULL for the run's own repository */
    wf_action_run *action_runs; /* the actions that its steps have used */
    const wf_stop *limits;
    wf_result status;    /* of a composite action so far */
    bool follows_cancel; /* a cancel changes that status */
    int depth;
} wf_frame;

/* An action as one step uses it, through its pre, main and post stages. */
struct wf_action_run {
    wf_action_run *next, *next_post;
    const wf_step *step;
    const wf_action *action;
    const char *foreign_root; /* of the action's repository */
    wf_frame *frame;          /* of the step */
    wf_frame inner;           /* of a composite action's steps */
    wf_value *state;
    const wf_value *forced_inputs; /* that a built-in action has set for the real one */
    bool post_is_due;
    const char *built_image; /* the tag that an earlier stage has built in the job's engine, or NULL */
    /* Only of a job's own step, about all the composite actions inside it: */
    atomic_size_t inner_steps;
    atomic_bool is_too_deep;
};

/* The JUnit reports that a step is to write. */
typedef struct wf_test_reports {
    const char *patterns;
    const wf_value *before;  /* the matching files as this attempt found them */
    wf_value *failed;        /* test -> the attempt in which it last failed */
    const wf_value *summary; /* for the step's event */
    wf_test_list tests;      /* of all attempts, for the history */
} wf_test_reports;

/* A step, or one stage of its action, while it runs. */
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

    wf_stop on_timeout, on_hurry, on_cancel; /* each includes those before it */
    const wf_stop *stop;                     /* for its own work */
    const wf_stop *limits;                   /* the part that also binds the steps inside it */
    bool outlives_cancel;
    bool hurried; /* it began after the run was hurried */
    int64_t started;
    uint64_t log_offset;
    bool inherits_result; /* its result is that of other steps, which have reported theirs */

    wf_value *outputs;      /* in the sequence's arena */
    int exit_code;          /* -1 until a command or function has given one */
    const char *error;      /* the first; any makes the step fail */
    const char *stop_token; /* that ends a stop-commands, or NULL */
    bool timed_out;
    atomic_uint annotations[3];     /* how many errors, warnings and notices it has made */
    wf_value *groups;               /* of its output: a list of {log_offset, log_end}; the last may be open */
    const wf_value *repeat_command; /* of a recipe: the arguments that do its work again; or NULL */
    unsigned attempts;
    unsigned splits; /* by ctx:shard in this attempt */
    wf_test_reports reports;
    wf_usage usage;
    wf_result outcome, conclusion;
};

/* job_events.c */

/* Makes an event about the job. */
wf_value *wf_job_event(wf_arena *arena, const wf_job_run *job, const char *type);
/* Emits an event, masked with the job's masker. */
void wf_job_emit(const wf_job_run *job, const wf_value *event);
/* Starts a step's clock and its part of the log, and emits "step.start". */
void wf_step_emit_start(wf_step_run *run);
/* Emits "step.end", with the step's results. */
void wf_step_emit_end(wf_step_run *run);
/* Gives the job's result so far. */
wf_result wf_job_status(const wf_job_run *job);
/* Makes the job fail; `reason` must last as long as the job. Only on the job's own thread. */
void wf_job_fail(wf_job_run *job, const char *reason);
/* Emits a warning, which the summary repeats. */
WF_PRINTF(2, 3) void wf_job_warn(wf_job_run *job, const char *format, ...);
/* Warns that a step was stubbed. --strict and nightly runs count this warning. */
void wf_job_warn_stubbed_step(wf_job_run *job, const char *name);
/* Warns that a step's action could not be run. --strict and nightly runs count this warning. */
void wf_step_warn_not_run(wf_step_run *run);

/* job_settings.c, beside what context_parts.h declares. */

/* Gives what wf_unstored_values does, with the job's placeholder token and its server's address. */
const wf_value *wf_job_unstored_values(wf_arena *arena, const wf_job_run *job, bool for_storing);

/* step_results.c, beside what step_api.h declares. */

/* Tells whether the step has room for another annotation of a level. Any thread. */
bool wf_step_may_annotate(wf_step_run *run, const char *level);
/* Emits an annotation for a line that is in the log, unless the step has its fill of that level. Any thread.
 */
void wf_step_emit_annotation(wf_step_run *run, const char *level, wf_span message, const wf_value *properties,
                             uint64_t log_offset);
/* Starts a group of the step's output, and ends the open one. */
void wf_step_start_group(wf_step_run *run, const char *title);
/* Ends the open group, if there is one. */
void wf_step_end_group(wf_step_run *run);
/* Sets a variable for the later steps. */
void wf_step_set_env(wf_step_run *run, const char *name, wf_span value);
/* Puts a folder first in the PATH of the sequence's later commands. */
void wf_step_sequence_add_path(wf_step_sequence *sequence, wf_span folder);

/* internal.h: the inside of a schedule, for the files that implement schedule.h.
 *
 * A schedule is a tree: a call has jobs, a job has cells, and a cell may have a call. */
#pragma once

#include "schedule/schedule.h"

typedef struct scheduled_cell scheduled_cell;
typedef struct scheduled_job scheduled_job;

/* One call of a workflow. */
typedef struct scheduled_call {
    scheduled_cell *caller;
    const wf_workflow *workflow;
    const wf_value *contexts, *secrets;
    scheduled_job *jobs;   /* one for each of the workflow's */
    size_t unfinished;     /* of the selected jobs */
    const char *cancelled; /* why, or NULL */
} scheduled_call;

/* An entry in the list of the jobs that need a job. */
typedef struct dependant {
    struct dependant *next;
    scheduled_job *job;
} dependant;

/* One job of a call, with all its cells. Its ancestors are the jobs that it needs, however indirectly. */
struct scheduled_job {
    scheduled_call *call;
    const wf_job *model;
    wf_choice choice;
    dependant *dependants, **last_dependant;
    size_t waiting_for; /* how many of the jobs that it needs have not ended */

    /* What its ancestors came to. */
    bool all_succeeded, any_failed;
    bool others_succeeded;         /* all those that were not omitted */
    const wf_cell *omitted_before; /* the foreign or held cell for which one was omitted, or NULL */
    bool is_altered;               /* one of them, or of its own cells, ran on edits or older source */

    /* Once all that it needs has ended. */
    wf_value *contexts, *needed;
    const wf_value *explanation;
    wf_strategy strategy;
    scheduled_cell *cells;
    size_t cell_count;
    size_t released;   /* the cells that max-parallel has let through */
    size_t active;     /* those of them that have not ended */
    size_t unfinished; /* all the cells that have not ended */
    wf_result result;
    wf_value *outputs;
    const wf_cell *omitted; /* the foreign or held cell for which this job itself was omitted, or NULL */

    /* Its place in the schedule's queue of due jobs. */
    scheduled_job *next_due;
    bool is_due;
};

struct scheduled_cell {
    wf_cell base;       /* first, so that a pointer to it converts back */
    scheduled_job *job; /* NULL for the run itself */
    enum { UNRELEASED, ENTERING_GROUPS, READY, RUNNING, DONE } state;
    wf_concurrency groups[2]; /* the job's, and the called workflow's */
    size_t group_count, groups_entered;
    bool continues_on_error;
    scheduled_call *inner;      /* the call that it makes, or NULL */
    wf_job_selection selection; /* of that call's jobs */
    scheduled_cell *next_ready;
};

typedef struct ready_queue {
    scheduled_cell *first, **last;
} ready_queue;

struct wf_schedule {
    wf_arena *arena;
    wf_schedule_hooks hooks;
    wf_filter *filter;
    scheduled_cell root;
    ready_queue urgent, ready;
    scheduled_job *due, **last_due; /* jobs with something to decide; a queue, since chains may be long */
    int cell_total;
    const char *halted; /* why, or NULL */
    wf_privacy privacy;
    wf_approval approval;
    bool ignores_fail_fast;
    wf_value *suspect_reads; /* that have been warned of, as keys */
};

/* conditions.c */

/* Gives a scope of these contexts that warns, once each, of reads that look like typing errors. */
wf_scope wf_schedule_scope(wf_schedule *schedule, const wf_value *contexts);
/* Gives the scope of a job's condition and matrix, in which success() and the like speak of its ancestors. */
wf_scope wf_schedule_job_scope(wf_schedule *schedule, const scheduled_job *job);
/* Evaluates a condition's expression and then, if that holds, asks its function. */
WF_MUST_USE int wf_schedule_eval_condition(bool *holds, wf_schedule *schedule, const wf_condition *condition,
                                           const wf_scope *scope, wf_error *err);
/* Evaluates a job's condition, and sets the job's `explanation`. */
WF_MUST_USE int wf_schedule_check_condition(bool *holds, wf_schedule *schedule, scheduled_job *job,
                                            wf_error *err);
/* Tells whether a job that has started goes on although its call was cancelled. */
bool wf_schedule_outlives_cancel(wf_schedule *schedule, const scheduled_job *job);
/* Says why a job that is not omitted does not run. */
const char *wf_schedule_skip_reason(wf_schedule *schedule, const scheduled_job *job);

/* cells.c */

/* Fills in a zeroed cell of `job`, and gives it the next number. */
void wf_schedule_init_cell(wf_schedule *schedule, scheduled_job *job, scheduled_cell *cell,
                           const wf_value *contexts, const char *name);
/* Expands a job's matrix into the cells that --matrix selects, which may be none. */
WF_MUST_USE int wf_schedule_make_cells(wf_schedule *schedule, scheduled_job *job, wf_error *err);
/* Evaluates a `concurrency` (may be NULL), and adds it to the groups that the cell has to enter. */
WF_MUST_USE int wf_schedule_add_group(wf_schedule *schedule, scheduled_cell *cell, const wf_value *written,
                                      const wf_value *contexts, wf_error *err);

/* calls.c */

/* Makes the cell a call of `workflow`. None of its jobs is due yet. */
WF_MUST_USE int wf_schedule_new_call(wf_schedule *schedule, scheduled_cell *cell, const wf_workflow *workflow,
                                     const wf_value *contexts, const wf_value *secrets, wf_error *err);
/* Makes the call that a cell's job `uses`, with the inputs and secrets that the job passes. */
WF_MUST_USE int wf_schedule_prepare_call(wf_schedule *schedule, scheduled_cell *cell, wf_error *err);
/* Gives the `needs` context of a job whose needs have ended. */
const wf_value *wf_schedule_needs_context(wf_schedule *schedule, const scheduled_job *job);
/* Evaluates the outputs of a call whose jobs have ended, and sets them as its caller's. */
WF_MUST_USE int wf_schedule_set_call_outputs(wf_schedule *schedule, scheduled_call *call, wf_error *err);

/* blocking.c */

/* Gives, of two omitted cells, the one that has more effect on what follows. Either may be NULL. */
const wf_cell *wf_stronger_omission(const wf_cell *known, const wf_cell *other);
/* Asks the hook `will_not_run`, if there is one. */
bool wf_schedule_will_not_run(const wf_schedule *schedule, const wf_cell *cell);
/* Marks a cell that is for another system, or is to be held back. */
WF_MUST_USE int wf_schedule_mark_omitted(wf_schedule *schedule, wf_cell *cell, const wf_scope *scope,
                                         wf_error *err);
/* Marks a job that does not run, and the `only` cell that stands for it, if the sole cause is that an
 * ancestor was omitted. */
void wf_schedule_mark_blocked(wf_schedule *schedule, scheduled_job *job, wf_cell *only);
/* Says why an omitted cell does not run. */
const char *wf_schedule_omission_reason(wf_schedule *schedule, const wf_cell *cell);

/* schedule.h: core/schedule decides which job runs when. It does no I/O and keeps no time: a schedule hands
 * out the cells that are ready and is told how they ended. One thread at a time; its hooks must not call back
 * into it.
 *
 * A cell is one combination of a job's matrix, or the whole of a job without one. A call is one use of a
 * workflow: by a cell whose job has `uses`, or by the run itself. A cell is released when max-parallel has
 * room for it, and ready when its concurrency groups have admitted it too. An omitted cell is one that GitHub
 * would run and wfrun does not. An altered cell ran on edits to its workspace, or on older source.
 *
 *   schedule.c       a cell's states, results, fail-fast and cancelling
 *   conditions.c     a job's `if`, and why a job is skipped
 *   cells.c          a job's cells and their concurrency groups
 *   calls.c          a called workflow's inputs, secrets and outputs
 *   blocking.c       which cells are omitted, and which jobs that blocks
 *   omission.h       whether one job is for another system, or is held back because it deploys
 *   selection.h      --job and --matrix, and the names of cells
 *   members.h        what each workflow of a set has for itself
 *   stored_names.h   what --job means in a stored run of such workflows
 *   stub.h           --stub
 *   explain.h        why a condition came out as it did
 *   plan.h           what a run would do, for `wfrun plan`
 *   payload.h        the event and the `github` context
 *   github_objects.h the users, repositories and pull requests in a payload
 *   given_variables.h  the default variables that --env can set */
#pragma once

#include "schedule/explain.h"
#include "schedule/members.h"
#include "schedule/omission.h"
#include "schedule/selection.h"

/* Of several results, the later one here wins. */
typedef enum wf_result { WF_SKIPPED, WF_SUCCESS, WF_RESULT_CANCELLED, WF_FAILURE } wf_result;

/* Gives a result's name, as in events and expressions. */
const char *wf_result_name(wf_result result);

/* A job, one cell of its matrix, or one call of a workflow. The run itself is a call without a job. */
typedef struct wf_cell {
    int number; /* from 1, within the run */
    const wf_workflow *workflow;
    const wf_job *job;
    const wf_member *member; /* the workflow of a set that it is part of, or calls; else NULL */
    const char *id;          /* with its callers: "caller/job" */
    const char *name;
    const wf_value *contexts; /* github, inputs, vars, needs, strategy and matrix */
    const wf_value *secrets;
    const char *isolation; /* that a job or its callers ask for, or NULL; YAML asks for the sandbox */
    bool is_call;
    bool has_begun;              /* it is a call whose jobs have been scheduled */
    int caller;                  /* the number of the call that it is part of, or 0 */
    const wf_value *needed;      /* id -> result, of the jobs that it needs */
    const wf_value *explanation; /* of its condition (explain.h), or NULL */

    /* A job that it needs, however indirectly, ran on edits or older source. */
    bool follows_altered;
    bool is_altered; /* it did so itself; the `ended` hook sets this */

    /* Once it has ended. */
    wf_result result;
    wf_result conclusion; /* after continue-on-error */
    const wf_value *outputs;
    const char *reason; /* why it did not succeed, or NULL */
    wf_omission omission;
    const char *wanted;          /* the label of a foreign cell, or the environment of a held one */
    bool holds_back;             /* it deploys and was not asked for, so no job that needs it may run */
    const struct wf_cell *cause; /* of a blocked cell: the foreign or held one that it needs */

    void *user; /* for whoever drives the schedule */
} wf_cell;

/* Gives the `isolation` of a job's cells, in the call that `caller` makes of `workflow`. */
const char *wf_cell_isolation(const wf_cell *caller, const wf_workflow *workflow, const wf_job *job);

/* A workflow's or a job's `concurrency`. */
typedef struct wf_concurrency {
    const char *group;
    bool cancel_in_progress;
    bool queue; /* wait behind the other pending ones, rather than cancel them */
} wf_concurrency;

/* How a schedule asks its driver, and reports to it. */
typedef struct wf_schedule_hooks {
    void *user;
    /* Asks a job's function condition. */
    int (*ask)(bool *answer, void *user, const wf_value *function, const wf_scope *scope, wf_error *err);
    /* Tells whether a stub stands in for the cell's job. */
    bool (*is_stubbed)(void *user, const wf_cell *cell);
    /* Enters a cell in a concurrency group. The cell waits until wf_schedule_admit or wf_schedule_cancel, and
     * holds the group until it ends. */
    int (*enter)(void *user, wf_cell *cell, const wf_concurrency *concurrency, wf_error *err);
    /* Cancels a running cell; wf_schedule_finish still follows. */
    void (*stop)(void *user, wf_cell *cell);
    /* Reports a cell's end: once for every cell, whether it ran or not. */
    void (*ended)(void *user, wf_cell *cell);
    /* Warns that something was not selected, which is routine, or that it looks like a typing error. */
    void (*warn)(void *user, bool is_routine, const char *message);

    /* Tells whether the cell will end without running a step, so that there is nothing to hold back. Of a
     * set's member: whether all its jobs will. May be NULL. */
    bool (*will_not_run)(void *user, const wf_cell *cell);
    /* Tells whether a ready cell is handed out before the others. May be NULL. */
    bool (*is_urgent)(void *user, const wf_cell *cell);
} wf_schedule_hooks;

/* What a run is to do. */
typedef struct wf_schedule_input {
    const wf_workflow *workflow;
    const wf_value *contexts; /* github, inputs and vars */
    const wf_value *secrets;
    wf_job_selection selection;
    wf_filter *filter;
    wf_privacy privacy;
    wf_approval approval;
    bool ignores_fail_fast; /* a cell that fails cancels no other */
} wf_schedule_input;

typedef struct wf_schedule wf_schedule;

/* Starts a schedule, which lives in `arena` with all its cells. Gives NULL when out of memory. */
wf_schedule *wf_schedule_start(wf_arena *arena, const wf_schedule_input *input,
                               const wf_schedule_hooks *hooks);
/* Gives a cell that is ready, now counted as running; or NULL. */
wf_cell *wf_schedule_next(wf_schedule *schedule);
/* Ends a cell that wf_schedule_next gave. Copies `outputs` and `reason` (may be NULL). */
void wf_schedule_finish(wf_schedule *schedule, wf_cell *cell, wf_result result, const wf_value *outputs,
                        const char *reason);
/* Lets a cell go on that was waiting in a concurrency group. */
void wf_schedule_admit(wf_schedule *schedule, wf_cell *cell);
/* Cancels a cell. Inside a call, jobs whose conditions still hold go on or start later. */
void wf_schedule_cancel(wf_schedule *schedule, wf_cell *cell, const char *reason);
/* Cancels everything, whatever its condition. */
void wf_schedule_halt(wf_schedule *schedule, const char *reason);
/* Gives the cell that stands for the run itself. */
wf_cell *wf_schedule_root(wf_schedule *schedule);
bool wf_schedule_is_done(const wf_schedule *schedule);

/* internal.h: the state of a run under way, for the files that implement runner.h. */
#pragma once

#include "run/completeness.h"
#include "run/runner.h"
#include "run/urgent.h"
#include "run/wait_queue.h"

/* A cell on its thread. The cell's `user` points to it. */
typedef struct wf_task {
    struct wf_task *next;
    struct wf_runner *runner;
    wf_cell *cell;
    wf_lease *lease;
    const wf_kept_job *resumed;
    wf_alarm cancel;
    pthread_t thread;
    atomic_bool done;
    bool is_on_cluster;
    int64_t started; /* 0 while it is in a cluster's queue */
    wf_job_outcome outcome;
} wf_task;

typedef struct wf_runner {
    wf_session *session;
    const wf_run_config *config;
    wf_rerun *rerun;     /* or NULL */
    wf_cluster *cluster; /* or NULL */
    wf_arena *arena;
    int64_t began;
    wf_schedule *schedule;       /* NULL if the run could not start */
    int wake_fd;                 /* an eventfd that wakes the main loop */
    wf_stop_reason handled_stop; /* the most urgent that has been acted on */

    wf_task *tasks;
    size_t running;
    size_t on_cluster; /* of those that are running */
    struct wf_group_member *group_members;
    wf_wait_queue wait_queue;
    wf_urgent urgent;

    /* For the verdict. */
    size_t started; /* the cells that got a task, or that the rerun has ended */
    size_t foreign; /* the cells for another system */
    bool reused_stub;
    wf_completeness completeness;
    const wf_value *missing; /* what an incomplete run is missing, as "run.end" says it */
} wf_runner;

/* tasks.c */

/* Starts or reuses ready cells for as long as there is room. */
void wf_runner_start_tasks(wf_runner *runner);
/* Joins the tasks that are done, and gives their results to the schedule. */
void wf_runner_reap_tasks(wf_runner *runner);

/* groups.c */

/* Puts a cell at the end of a concurrency group. */
WF_MUST_USE int wf_runner_enter_group(wf_runner *runner, wf_cell *cell, const wf_concurrency *concurrency,
                                      wf_error *err);
/* Gives up the places of a cell that has ended. */
void wf_runner_leave_groups(wf_runner *runner, const wf_cell *cell);
/* Admits the cells that have become first in their groups, and cancels those that were displaced. */
void wf_runner_poll_groups(wf_runner *runner);

/* job_events.c */

/* Emits a cell's "job.start", with the keys of `place` (may be NULL). Any thread. */
void wf_runner_emit_job_start(wf_session *session, const wf_cell *cell, const wf_value *place);
/* Emits a cell's "job.end", and notes what the verdict and the cell's dependants need to know of it. */
void wf_runner_emit_job_end(wf_runner *runner, wf_cell *cell);

/* only_tests.c */

/* Fails if a name of --test has meant no test that ran. */
WF_MUST_USE int wf_runner_check_only_tests(const wf_runner *runner, wf_error *err);

/* verdict.c */

/* Gives the verdict once the schedule is done. Sets `err` to the reason for any that no job explains. */
wf_verdict wf_runner_judge(wf_runner *runner, wf_error *err);
/* Saves `description` with the verdict, and emits "run.end". Gives the final verdict: the end is stored
 * before it is emitted, and a run whose end is lost has not passed. */
wf_verdict wf_runner_end_record(wf_runner *runner, wf_value *description, wf_verdict verdict,
                                const wf_error *why);

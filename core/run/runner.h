/* runner.h: core/run drives one run: it gives each cell that the schedule hands out a thread, watches for
 * cancels, and ends the run's record.
 *
 * A task is a cell on its thread, whether the job runs here or on a cluster. All else happens on the runner's
 * thread, which is the one that calls wf_runner_run. The verdict is how the run as a whole ended.
 *
 *   runner.c        the main loop, and the schedule's hooks
 *   tasks.c         starts, reuses and reaps cells, within --parallel
 *   groups.c        admits and cancels cells as their concurrency groups (store/concurrency.h) decide
 *   job_events.c    "job.start" and "job.end"
 *   verdict.c       the verdict, --strict, and the end of the record
 *   wait_queue.h    the cells that wait for devices or for room
 *   urgent.h        the cells that start first
 *   completeness.h  what makes a run incomplete, and the command that completes it */
#pragma once

#include "cluster/submit.h"
#include "rerun/rerun.h"

typedef struct wf_runner_input {
    wf_session *session;
    wf_rerun *rerun;               /* NULL unless it repeats a run */
    wf_cluster *cluster;           /* NULL runs all jobs on this machine */
    wf_value *description;         /* the run's record so far */
    wf_arena *arena;               /* that `description` lives in */
    const wf_value *failed_before; /* as in urgent.h, or NULL */
} wf_runner_input;

/* Blocks until the run has ended, and emits "run.end" last. */
wf_verdict wf_runner_run(const wf_runner_input *input);

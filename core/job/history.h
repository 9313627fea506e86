/* history.h: a job's tests and metrics, which go into the history (session/history.h) when it ends. */
#pragma once

#include "history/test_list.h"
#include "job/step_api.h"

/* What a job's steps have found so far. */
typedef struct wf_job_history {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_test_list tests;
    wf_value *metrics;   /* name -> its latest event, or NULL */
    bool is_warm;        /* the job goes on in an earlier run's machine */
    atomic_bool is_void; /* a person has stepped in, so it says nothing of the source */
} wf_job_history;

/* For a step's functions. Any thread. */

/* Keeps a copy of a "metric" event. */
void wf_step_record_metric(wf_step_run *run, const wf_value *event);
/* Gives name -> value of the metrics that the step's job has recorded at a commit. It is empty if there are
 * none, or after a warning that the history cannot be read. */
WF_MUST_USE int wf_step_metrics_at(const wf_value **out, wf_arena *arena, wf_step_run *run,
                                   const char *commit, wf_error *err);

/* For core/job. */

/* Moves the tests of a step that has ended to its job. Any thread. */
void wf_step_record_tests(wf_step_run *run);
/* Records what a job has found, once all its steps have ended. */
void wf_job_record_history(struct wf_job_run *job, bool was_cancelled);
void wf_job_history_free(wf_job_history *history);

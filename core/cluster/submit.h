/* submit.h: runs a cell on a cluster's node, through an executor. To the runner it is as wf_run_job. */
#pragma once

#include "executor/executor.h"
#include "job/job.h"

typedef struct wf_cluster wf_cluster;

typedef struct wf_cluster_options {
    wf_executor_options executor;
    unsigned queue_limit; /* jobs at once, queued or running; lowered if descriptors are too few */
    wf_value *about;      /* the part of every job spec that is not in the session; it is added to */
} wf_cluster_options;

/* Makes a cluster in `arena`. Fails unless its scheduler answers. Close *out also after a failure. */
WF_MUST_USE int wf_cluster_open(wf_cluster **out, wf_arena *arena, wf_session *session,
                                const wf_cluster_options *options, wf_error *err);
unsigned wf_cluster_queue_limit(const wf_cluster *cluster);
/* Sets the run's `started`, as in its record, by which a node knows that it sees this run's folder. */
void wf_cluster_set_run_start(wf_cluster *cluster, double started);

/* For the runner's thread. `cluster` and `resumed` may be NULL. */
bool wf_cluster_takes(const wf_cluster *cluster, const wf_cell *cell, const wf_kept_job *resumed);

typedef struct wf_cluster_job {
    const wf_cluster *cluster;
    const wf_cell *cell;
    const wf_kept_job *resumed;
    const wf_alarm *cancel;
    /* Called once the job is about to start, if it ever is, with its keys for the "job.start" event. */
    void (*arrive)(void *user, const wf_value *place);
    void *user;
} wf_cluster_job;

/* Blocks until the job has ended and has left the queue. WF_SKIPPED means that it lacks optional devices. */
void wf_cluster_run_job(wf_job_outcome *out, const wf_cluster_job *cluster_job);
/* Warns if anything may be left in the queue. Accepts NULL, and does nothing the second time. */
void wf_cluster_close(wf_cluster *cluster);

/* submit.h: core/cluster has both ends of a job that runs on another machine. To the runner,
 * wf_cluster_run_job is as wf_run_job.
 *
 * The submitter is the wfrun that drives the run. Through an executor (executor/executor.h) it has the
 * cluster's scheduler start a second wfrun on a node. That one says hello, gets a job spec in answer, runs
 * the job, and sends its events back. The launcher, such as srun, is the local process that connects the two.
 *
 * On the submitter:
 *   submit.c        one job's way through the queue, and its outcome
 *   messages.c      what the node sends
 *   resources.c     which cells go to the cluster, and what they need of a node
 *   cluster.c       opens and closes the executor
 * On both:
 *   job_spec.h      a job and its configuration, as a value
 * On the node, for api/cluster_worker.c:
 *   node_folders.h  the job's folders */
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

/* Tells whether a cell is to run on the cluster. For the runner's thread. `cluster` and `resumed` may be
 * NULL. */
bool wf_cluster_takes(const wf_cluster *cluster, const wf_cell *cell, const wf_kept_job *resumed);

/* A cell to submit. */
typedef struct wf_cluster_job {
    const wf_cluster *cluster;
    const wf_cell *cell;
    const wf_kept_job *resumed;
    const wf_alarm *cancel;
    /* Called once the job is about to start, if it ever is, with its keys for the "job.start" event. */
    void (*on_start)(void *user, const wf_value *place);
    void *user;
} wf_cluster_job;

/* Blocks until the job has ended and has left the queue. WF_SKIPPED means that it lacks optional devices. */
void wf_cluster_run_job(wf_job_outcome *out, const wf_cluster_job *cluster_job);
/* Warns if anything may be left in the queue. Accepts NULL, and does nothing the second time. */
void wf_cluster_close(wf_cluster *cluster);

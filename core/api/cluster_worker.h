/* cluster_worker.h: runs one job on a cluster's node, in a process that is wfrun's alone. */
#pragma once

#include "base/value.h"

typedef struct wf_cluster_worker wf_cluster_worker;

/* Greets the submitter on these descriptors, and receives the job spec. Free *out also after a failure. */
WF_MUST_USE int wf_cluster_worker_open(wf_cluster_worker **out, int input, int output, const wf_value *env,
                                       wf_error *err);
/* Runs the job and reports how it ended. Returns whether it passed. */
bool wf_cluster_worker_run(wf_cluster_worker *worker);
/* Cancels the job, which then cannot pass. A signal handler may call it. */
void wf_cluster_worker_interrupt(wf_cluster_worker *worker, int signal);
/* Frees the worker. Accepts NULL. */
void wf_cluster_worker_free(wf_cluster_worker *worker);

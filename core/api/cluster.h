/* cluster.h: a run whose jobs go to a cluster, at both ends. */
#pragma once

#include "api/request.h"
#include "model/schema.h"

/* away.c: where the run was started. */

/* For a loaded workflow. Does nothing unless the options name a cluster. */
WF_MUST_USE int wf_request_open_executor(wf_request *request, const char *path, wf_error *err);

/* away_settings.c */

extern const wf_schema wf_slurm_schema;
/* `earlier` with a file's checked `slurm` over it. Only the user's own file is `trusted`. */
const wf_value *wf_slurm_settings_read(wf_diagnostics *diagnostics, const wf_value *earlier,
                                       const wf_value *written, bool trusted);

/* node.c: on a node, in a process that is ours alone. */

typedef struct wf_cluster_worker wf_cluster_worker;

/* Greets the run on these descriptors, and takes its order. Free *out also after a failure. */
WF_MUST_USE int wf_cluster_worker_open(wf_cluster_worker **out, int input, int output, const wf_value *env,
                                       wf_error *err);
/* Runs the job and reports how it ended. Returns whether it passed. */
bool wf_cluster_worker_run(wf_cluster_worker *node);
/* Cancels the job, which then cannot pass. A signal handler may call it. */
void wf_cluster_worker_interrupt(wf_cluster_worker *node, int signal);
/* Accepts NULL. */
void wf_cluster_worker_free(wf_cluster_worker *node);

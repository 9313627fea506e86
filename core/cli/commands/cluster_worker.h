/* cluster_worker.h: the private command that an executor starts on a cluster's node. Without further words it
 * is the cluster worker, which runs one job. With them it runs that command, `wfrun shell`, in the
 * allocation. */
#pragma once

#include "cli/cli.h"

/* The variable that marks a `wfrun shell` that has been sent to its node. It holds the executor's request. */
#define CLI_SENT_WITH "WFRUN_SENT_WITH"

/* Tells whether the arguments are an executor's rather than a person's. */
bool cli_is_cluster_worker(const char *const *words);
/* Runs the private command, and gives the exit status. */
int cli_cluster_worker(wf_arena *arena, const char *const *words);
/* Replaces this process by the command in `words`, with the variables in `env`. Returns only on failure. */
WF_MUST_USE int cli_exec(wf_arena *arena, const wf_value *words, const wf_value *env, wf_error *err);

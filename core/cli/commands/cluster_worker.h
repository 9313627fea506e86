/* cluster_worker.h: the program on a cluster's node, and the way there for `wfrun shell`. */
#pragma once

#include "cli/cli.h"

/* Whether the arguments are an executor's rather than a person's. */
bool cli_is_on_node(const char *const *words);
int cli_on_node(wf_arena *arena, const char *const *words);

/* If a kept job can be opened only on its node, becomes the command that opens it there, or fails. `cell` is
 * the job in the stored run, and the flags are still as they were typed. */
WF_MUST_USE int cli_reopen_on_node(cli *c, uint64_t run, const wf_value *cell, wf_error *err);

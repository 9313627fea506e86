/* rerun.h: what `wfrun shell` and `wfrun bundle` share with `wfrun rerun`. */
#pragma once

#include "cli/cli.h"
#include "rerun/rerun.h"

/* Reads the stored run `id` into *earlier, and the flags into *options, which then refers to it. */
WF_MUST_USE int cli_rerun_options(wf_rerun_options *options, wf_stored_run *earlier, cli *c, uint64_t id,
                                  wf_error *err);
/* Moves the command into the earlier run's repository. It may replace c->engine. */
WF_MUST_USE int cli_enter_repository(cli *c, const wf_rerun_options *options, wf_error *err);
/* Gives the path of a stored run's workflow, as it is to be named from c->cwd. */
const char *cli_stored_workflow(cli *c, const wf_stored_run *earlier);
/* Reads the run that the first operand names, and puts its repository's settings in c->engine. */
WF_MUST_USE int cli_enter_run(wf_stored_run *out, cli *c, wf_error *err);

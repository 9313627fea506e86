/* failed_jobs.h: remembers, from run to run, the jobs that have failed and have not passed since. They are an
 * owned list of {id, name}, as wf_private_options.failed_before has them. */
#pragma once

#include "cli/cli.h"
#include "cli/run_view.h"

/* Replaces *failed (may be NULL) by what holds after the run in `view`. Without memory it stays as it is. */
void failed_jobs_update(wf_value **failed, const run_view *view);
/* Does so for the repository's latest stored run, if there is one. */
void failed_jobs_read_stored(wf_value **failed, cli *c);

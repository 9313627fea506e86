/* why.h: the reason for each job's and step's result, worked out from what a run stored. */
#pragma once

#include "cli/cli.h"
#include "cli/console/summary.h"

/* Adds `because` to the report's jobs and steps, and `cause` to a job whose result goes back to another's.
 * Puts each job's steps in the order in which they began, with those that have not ended. */
void why_annotate(run_view *r);

int cli_why(cli *c);

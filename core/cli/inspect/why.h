/* why.h: the reason for each job's and step's result. why_reasons.c works it out from what a run stored, and
 * why.c prints it for `wfrun why`. */
#pragma once

#include "cli/run_view.h"

/* Adds `because` to the view's jobs and steps, and `cause` to a job whose result goes back to another's.
 * Puts each job's steps in the order in which they began, with those that have not ended. */
void why_annotate(run_view *view);

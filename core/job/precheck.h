/* precheck.h: says before a job's first step what is sure to go wrong in it here.
 *
 * It looks only at the steps whose condition holds whatever the steps before them do, as long as those pass.
 * Each finding is an early warning, and comes once for all the cells of a job. */
#pragma once

#include "job/job.h"

struct wf_frame;

/* Warns of the secrets and vars that a cell uses and that were not given. Call it before the cell starts. */
void wf_precheck_values(wf_session *session, const wf_cell *cell);
/* Warns of a shell or Node.js that a job's place lacks. Call it once the job's actions are loaded. */
void wf_precheck_programs(const struct wf_frame *frame);

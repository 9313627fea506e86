/* sharing.h: what a step may send to servers, and with whose credentials.
 *
 * What was built from other files than a commit's must not pass for that commit's, so it stays on this
 * machine. */
#pragma once

#include "session/session.h"

/* Says why the step's job keeps its uploads local; NULL if it publishes them. Any thread. */
const char *wf_step_why_not_published(const wf_step_run *run);
/* Gives the run's network settings, with the step's `env` over as many of the user's variables as the
 * workflow may see. NULL when out of memory. */
const wf_net *wf_step_net(wf_arena *arena, const wf_step_run *run);

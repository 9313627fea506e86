/* builtin.h: what a built-in action may ask about the real one that it stands in for. */
#pragma once

#include "job/step_api.h"

/* Gives what wf_describe_pin does for the step's action. */
const wf_value *wf_step_action_pin(wf_arena *arena, const wf_step_run *run);
/* Gets the real action's repository into its mirror. Fails if it is not to be had. */
WF_MUST_USE int wf_step_fetch_real_action(wf_arena *arena, wf_step_run *run, wf_error *err);
/* Has the real action run in place of the built-in one, once the function has returned. `inputs` (may be
 * NULL) beat the step's. */
void wf_step_use_real_action(wf_step_run *run, const wf_value *inputs);
/* Says whether the step's job is in a sandbox or container. */
bool wf_step_is_isolated(const wf_step_run *run);

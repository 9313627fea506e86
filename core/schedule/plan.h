/* plan.h: what a run would do, as far as that is known before it starts. */
#pragma once

#include "schedule/schedule.h"

/* Gives a list of {id, name, needs, if, uses, cells, jobs}; see docs/cli.md. Fails on a bad matrix, and on a
 * selection that is sure to be empty. */
WF_MUST_USE int wf_plan_jobs(const wf_value **out, wf_arena *arena, const wf_schedule_input *input,
                             wf_error *err);
/* Tells whether a tree can be evaluated yet: whether `contexts` has each of the late contexts, such as
 * `needs` and `steps`, that the tree reads. */
bool wf_is_known(const wf_value *tree, const wf_value *contexts);

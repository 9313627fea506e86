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

/* Gives the label for which a cell is sure to be foreign, or NULL. */
const char *wf_known_foreign_label(wf_arena *arena, const wf_job *job, const wf_scope *scope);
/* Gives the contexts of the workflow that a job calls, as far as they are known: `inputs` may be absent. */
wf_value *wf_known_call_contexts(wf_arena *arena, const wf_job *job, const wf_value *contexts);

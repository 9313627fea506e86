/* needed_jobs.h: which jobs stand behind those that a rerun runs. */
#pragma once

#include "schedule/selection.h"

/* Gives, as keys, the ids of the selected jobs that those in `ids` need, however indirectly. With
 * `with_dependants`, a job that needs one in `ids` counts as being there too. The keys of `ids` include the
 * jobs' callers; in the result, a call stands for all that is inside it. */
const wf_value *wf_needed_jobs(wf_arena *arena, const wf_workflow *workflow, wf_job_selection selection,
                               const wf_value *ids, bool with_dependants);
/* Tells whether the keys of `ids` have this id, or that of a call which it is inside. */
bool wf_has_job_or_caller(const wf_value *ids, const char *id);

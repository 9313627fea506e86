/* stored_names.h: what --job means in a stored run of the workflows that an event started. */
#pragma once

#include "base/value.h"

/* Gives the id of the workflow that such a run had alone, or NULL if it had a set or a named file. */
const char *wf_lone_workflow(const wf_value *record);
/* Gives names that make wf_is_chosen choose those of `cells` which `names` would choose in a new run. */
const wf_value *wf_names_in_stored_run(wf_arena *arena, const wf_value *record, const wf_value *cells,
                                       const wf_value *names);
/* Fails, with the reason, if one of the names is that of a workflow which the run left out. */
WF_MUST_USE int wf_check_not_left_out(const wf_value *record, const wf_value *names, wf_error *err);

/* explain.h: why a condition came out as it did, in a form that may be stored. docs/events.md has
 * its keys. */
#pragma once

#include "events/mask.h"
#include "expr/trace.h"
#include "model/workflow.h"

/* What must not be stored. Either field may be NULL. */
typedef struct wf_privacy {
    wf_masker *masker;
    const wf_value *by_name; /* name -> its values that came from the environment or a value file */
} wf_privacy;

/* Gives the trace to evaluate a condition with; NULL if the condition is the implicit success() alone. */
wf_trace *wf_explain_begin(wf_arena *arena, const wf_condition *condition);
/* Explains a condition that was evaluated in `scope`. Gives NULL if there was no condition and nothing stood
 * in the way. */
const wf_value *wf_explain(wf_arena *arena, const wf_condition *condition, const wf_scope *scope, bool holds,
                           const wf_privacy *privacy);

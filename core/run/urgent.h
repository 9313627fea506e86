/* urgent.h: the cells that start first because they failed in an earlier run of `wfrun watch`, or one that
 * did needs them. A rerun knows its own (rerun/rerun.h). */
#pragma once

#include "schedule/schedule.h"

typedef struct wf_urgent {
    const wf_value *failed; /* a list of {id, name} */
    const wf_value *needed; /* the ids of the jobs that those need, as keys */
} wf_urgent;

/* `failed` may be NULL, and may name cells that the workflow no longer has. */
wf_urgent wf_urgent_find(wf_arena *arena, const wf_schedule_input *input, const wf_value *failed);
bool wf_urgent_has(const wf_urgent *urgent, const wf_cell *cell);

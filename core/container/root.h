/* root.h: the chores that put a box's root together. */
#pragma once

#include "container/box.h"

typedef struct wf_root_plan {
    wf_buf ops;
    wf_arena *arena;
    const wf_box_spec *spec;
    bool in_memory;         /* the layer's file system cannot hold an overlay's changes */
    const char *nameserver; /* of a private network with a way out */

    /* Private. */
    bool privileged;
    const wf_value *table;
    wf_error error;
} wf_root_plan;

/* Adds all from the first mount to the pivot. */
WF_MUST_USE int wf_plan_root(wf_root_plan *plan, wf_error *err);

/* root.h: the setup ops that put a box's root together. */
#pragma once

#include "container/box.h"

/* The setup ops for one box's root, and what they are planned from. */
typedef struct wf_root_plan {
    wf_buf ops;
    wf_arena *arena;
    const wf_box_spec *spec;
    bool in_memory;         /* the layer's file system cannot hold an overlay's changes */
    const char *nameserver; /* of a private network with a helper */

    /* Private. */
    bool privileged;
    const wf_value *table; /* from wf_mount_table */
    wf_error error;        /* the last failure so far */
    int error_number;      /* its errno */
} wf_root_plan;

/* Adds to plan->ops all from the first mount to the pivot. */
WF_MUST_USE int wf_plan_root(wf_root_plan *plan, wf_error *err);

/* root.h: the setup ops that put a box's root together. sandbox/root.c has those that only a sandbox needs.
 */
#pragma once

#include "container/box.h"

/* The setup ops for one box's root, and what they are planned from. */
typedef struct wf_root_plan {
    wf_buf ops;
    wf_arena *arena;
    const wf_box_spec *spec;
    struct wf_sandbox *sandbox; /* NULL for a container */
    bool in_memory;             /* the layer's file system cannot hold an overlay's changes */
    bool is_late;               /* the box is running, and its system folders are to become writable */

    /* For the mounts that are added next. */
    bool filters;            /* they hide what only root may read */
    const char *skeleton;    /* goes above the machine's folders; may be NULL */
    const char *skeleton_of; /* the system folder that it is for */

    /* Set by wf_root_begin. */
    bool is_machines_root; /* wfrun is root, and in no user namespace */
    const wf_value *table; /* from wf_mount_table */
    wf_error error;        /* the last failure so far */
    int error_number;      /* its errno */
} wf_root_plan;

/* Adds to plan->ops all from the first mount to the pivot. */
WF_MUST_USE int wf_plan_root(wf_root_plan *plan, wf_error *err);

/* The parts of such a plan. */

/* Readies a plan, and gives the folder on which its root is to be mounted. */
const char *wf_root_begin(wf_root_plan *plan);
/* Fails, with errno set, if anything has gone wrong in planning. */
WF_MUST_USE int wf_root_check(wf_root_plan *plan, wf_error *err);
void wf_root_add(wf_root_plan *plan, wf_setup_op_kind kind, uint16_t flags, uint32_t number, const char *a,
                 const char *b);
/* Names the folder, in the box's layer, that takes the changes at `target`. */
const char *wf_root_part(wf_root_plan *plan, const char *target, bool for_overlay);
/* Shows a folder at its own path, with the mounts below it. */
void wf_root_add_read_only(wf_root_plan *plan, const char *folder);
/* Shows `source` so that writes go to the layer. Unless that is `required`, it may be read-only instead. */
void wf_root_add_layered(wf_root_plan *plan, const char *source, const char *target, bool required);
/* Adds /proc, /sys and /dev. */
void wf_root_add_kernel_folders(wf_root_plan *plan);
/* Says whether two overlays can be stacked on a folder. The kernel allows two in all. */
bool wf_root_can_stack(const char *folder);
/* Gives the text of one of the machine's files, or "". */
const char *wf_root_read_text(wf_arena *arena, const char *path);

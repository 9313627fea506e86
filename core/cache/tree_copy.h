/* tree_copy.h: copies an installed program's folder, which a job may be changing meanwhile. */
#pragma once

#include "base/file.h"
#include "base/stop.h"

typedef struct wf_tree_copy {
    /* If both are set, scripts and links that name a path below the first get the second in its place. */
    const char *old_prefix, *new_prefix;
    bool read_only; /* the copy's files and inner folders cannot be written */
    const wf_stop *stop;
} wf_tree_copy;

/* Copies what the folder `from` holds into the empty folder `to`: files with their times, folders and links.
 * Follows no link. All may read the copy, and run what its owner could; other modes and owners are lost. */
WF_MUST_USE int wf_copy_tree(int from, int to, const wf_tree_copy *how, wf_error *err);

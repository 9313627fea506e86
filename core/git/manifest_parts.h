/* manifest_parts.h: how a checkout uses and makes a manifest (manifest.h). */
#pragma once

#include "git/file_writer.h"
#include "git/manifest.h"

/* The part of an update that one tree's files take: those of the checkout itself, or of a submodule. */
typedef struct wf_tree_update {
    wf_checkout_update *update;
    const char *prefix; /* the tree's folder within the outermost checkout, or "" */
    wf_arena *arena;    /* of the update's results */
    wf_file_writer *files;
    wf_buf outdated; /* what the files were like that are to be written */
} wf_tree_update;

/* Sets *is_current if an entry's file is there as it should be. The entry then gets that file's status.
 * Otherwise the caller writes the file. */
WF_MUST_USE int wf_tree_update_check(bool *is_current, wf_tree_update *tree, git_index_entry *entry);
/* Makes the files that were written newer than all others, and enters the index's files in the manifest. */
WF_MUST_USE int wf_tree_update_finish(wf_tree_update *tree, git_index *index);
/* Removes the files that only the earlier manifest has, once the whole checkout is written in `target`. */
WF_MUST_USE int wf_checkout_update_finish(const wf_checkout_update *update, int target, wf_error *err);

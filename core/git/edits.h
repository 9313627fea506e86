/* edits.h: what a person has changed in a checkout, as a patch. */
#pragma once

#include "base/value.h"

#include <time.h>

typedef struct wf_edit_search {
    wf_arena *arena;
    struct timespec since; /* a file that has not changed after this is a job's work, and no edit */
    wf_value *edited;      /* absolute paths, as keys: those known to be edited; new ones are added */
    bool is_sparse;        /* a missing file says nothing */
    wf_buf *patch;         /* gets the edits, with paths from the repository's root */
} wf_edit_search;

/* Compares `folder`, with its submodules, to the snapshot that it is a checkout of. It leaves out new files
 * that git ignores, and those over 1 MiB. The folder's own .git is not read. A snapshot without a `tree`
 * stands for an empty one. */
WF_MUST_USE int wf_git_find_edits(wf_edit_search *search, const char *folder, const wf_value *snapshot,
                                  wf_error *err);

/* edits.h: the files that a person has changed in a checkout. */
#pragma once

#include "base/value.h"

#include <time.h>

/* One edited file. */
typedef struct wf_edit {
    const char *path;       /* from the outermost repository's root */
    const char *not_diffed; /* why it has no diff, or NULL */
    wf_span diff;           /* as `git diff --binary` writes it */
    wf_span added;          /* the lines that it adds, or the whole of a binary file */
} wf_edit;

/* What counts as an edit, and the callback that gets each. */
typedef struct wf_edit_search {
    wf_arena *arena;
    struct timespec since; /* a file that has not changed after this is a job's work, and no edit */
    wf_value *edited;      /* absolute paths, as keys: those known to be edited; new ones are added */
    bool is_sparse;        /* a missing file says nothing */
    void (*found)(void *user, const wf_edit *edit);
    void *user;
} wf_edit_search;

/* Compares `folder`, with its submodules, to the snapshot that it is a checkout of. New files that git
 * ignores, and those over 1 MiB, get no diff. The folder's own .git is not read, and other repositories are
 * not entered. A snapshot without a `tree` stands for an empty one. */
WF_MUST_USE int wf_git_find_edits(wf_edit_search *search, const char *folder, const wf_value *snapshot,
                                  wf_error *err);

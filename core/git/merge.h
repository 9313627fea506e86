/* merge.h: merges in memory. The same commits give the same merge commit, so a run's jobs agree on it. */
#pragma once

#include "git/libgit2.h"

/* What to merge, and the result. */
typedef struct wf_merge {
    git_repository *repository; /* gets the new objects */
    const char *head, *base;    /* commits */
    const char *head_name, *base_name;
    /* Merges head into base, never by fast-forward; otherwise base into head, as `git pull` does. */
    bool as_pull_request;

    git_oid tree;       /* head's files with any uncommitted changes; afterwards, the merged ones */
    const char *commit; /* the result */
} wf_merge;

/* Merges the commits, and then any uncommitted changes. A conflict is WF_EEXISTS, and names its files. */
WF_MUST_USE int wf_git_merge(wf_merge *merge, wf_arena *arena, wf_error *err);

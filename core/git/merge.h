/* merge.h: merges in memory. The same commits give the same merge commit, so a run's jobs agree on it. */
#pragma once

#include "git/libgit2.h"
#include "git/promisor.h"

/* What to merge. */
typedef struct wf_merge {
    git_repository *repository;  /* gets the new objects */
    const char *shallow;         /* the commits whose parents it lacks */
    const wf_promisor *promisor; /* NULL unless it is a partial clone */
    const char *head, *base;     /* commits */
    const char *head_name, *base_name;
    /* Merges head into base, never by fast-forward; otherwise base into head, as `git pull` does. */
    bool as_pull_request;
} wf_merge;

/* Merges the commits, and gives the result's id. A conflict is WF_EEXISTS, and names its files. */
WF_MUST_USE int wf_git_merge(const char **out, wf_arena *arena, const wf_merge *merge, wf_error *err);

/* history.h: the commits that lie between two commits, also in a shallow history. */
#pragma once

#include "base/value.h"

struct git_repository;

/* How a commit, the head, relates to another, the base. Both lists hold ids, newest first. */
typedef struct wf_git_comparison {
    wf_value *ahead;       /* the commits that the head has and the base lacks */
    wf_value *merge_bases; /* the latest commits that both have; empty if the history shows none */
} wf_git_comparison;

/* Compares two commits. Without a `base`, all the head's history is ahead. `shallow` lists those whose
 * parents may be missing, as git's file does. */
WF_MUST_USE int wf_git_compare(wf_git_comparison *out, wf_arena *arena, struct git_repository *repository,
                               const char *shallow, const char *base, const char *head, wf_error *err);
/* Lists the commits that `newer` has and `older` lacks, newest first, as {commit, author, subject}; at most
 * `most`. `snapshot` is that of `newer`. */
WF_MUST_USE int wf_git_commits_between(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                                       const char *older, const char *newer, size_t most, wf_error *err);

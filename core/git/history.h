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

/* What one commit is to another. */
typedef enum wf_git_relation {
    WF_GIT_UNKNOWN,   /* the snapshot lacks it, or its history cannot be read */
    WF_GIT_UNRELATED, /* the history shows no commit that both have */
    WF_GIT_SAME,
    WF_GIT_ANCESTOR,
    WF_GIT_DESCENDANT,
    WF_GIT_DIVERGED
} wf_git_relation;

/* Tells what `commit` is to `other`, among a snapshot's objects. */
wf_git_relation wf_git_relate(const wf_value *snapshot, const char *commit, const char *other);
/* Lists the graph of the commits that `newer` has and `older` lacks, each after its parents, as {commit,
 * author, email, subject, parents}. `parents` has positions in that list. `older`, and the parents that are
 * outside the range, are listed without `parents`; one that a shallow history lacks is {commit, is_missing}.
 */
WF_MUST_USE int wf_git_range(wf_value **out, wf_arena *arena, const wf_value *snapshot, const char *older,
                             const char *newer, wf_error *err);

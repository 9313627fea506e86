/* history.h: the commits that lie between two commits. */
#pragma once

#include "base/value.h"

/* Lists the commits that `newer` has and `older` lacks, newest first, as {commit, author, subject}; at most
 * `most`. `snapshot` is that of `newer`. Of a shallow history, only first parents are given, as far as they
 * go. */
WF_MUST_USE int wf_git_commits_between(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                                       const char *older, const char *newer, size_t most, wf_error *err);

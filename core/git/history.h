/* history.h: the commits between two. */
#pragma once

#include "base/value.h"

/* Those that `newer` has and `older` lacks, newest first, as {commit, author, subject}; at most `most`.
 * `objects` is a git object folder. */
WF_MUST_USE int wf_git_commits_between(const wf_value **out, wf_arena *arena, const char *objects,
                                       const char *older, const char *newer, size_t most, wf_error *err);

/* work_commit.h: makes a commit of uncommitted work, in the snapshot's object folder only.
 *
 * Its parent is HEAD, whose message, author, committer and times it has. So the same files on the same HEAD
 * always have the same id. Without a HEAD it is a first commit. */
#pragma once

#include "base/value.h"

/* Sets a dirty snapshot's `tip`. Its submodules must have theirs, which the commit then points to. */
WF_MUST_USE int wf_snapshot_commit_work(wf_value *snapshot, wf_arena *arena, wf_error *err);
/* Gives a stored snapshot whose commits agree with its files: after some were left out, or if it is from a
 * release that made no work commit. Ids that change are noted in `renamed`. */
WF_MUST_USE int wf_snapshot_remake(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                                   wf_error *err);

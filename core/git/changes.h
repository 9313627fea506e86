/* changes.h: how a snapshot differs from its commit, also in its submodules. Paths are from its root. */
#pragma once

#include "base/value.h"

/* Adds the paths of the snapshot's files that git does not track: its commit lacks them, and so does the
 * index of the user's repository. */
WF_MUST_USE int wf_git_list_untracked(wf_value *paths, wf_arena *arena, const wf_value *snapshot,
                                      wf_error *err);
/* Gives a snapshot like this one, without the files in the list `paths`. Its commits still have them, until
 * wf_snapshot_remake. */
WF_MUST_USE int wf_git_without_files(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                                     const wf_value *paths, wf_error *err);

/* Receives a changed file's old and new content. `before` is empty for a new file. */
typedef void (*wf_change_handler)(void *user, const char *path, wf_span before, wf_span after);
/* Calls `handle` for each file that the snapshot has added or changed. */
WF_MUST_USE int wf_git_each_change(const wf_value *snapshot, wf_change_handler handle, void *user,
                                   wf_error *err);

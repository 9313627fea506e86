/* tree_diff.h: compares two trees, and reads only the folders that differ. libgit2's diff and merge read all
 * of both, unless they are given the paths. */
#pragma once

#include "git/libgit2.h"

/* Receives an entry at `path` of the old tree and the one of the new. Either may be NULL. */
typedef void (*wf_tree_entry_handler)(void *user, const char *path, const git_tree_entry *before,
                                      const git_tree_entry *after);

/* Calls `handle` for each name in two trees, either of which may be NULL, and in those of their folders that
 * differ. It is also called for entries that are the same. */
WF_MUST_USE int wf_git_walk_difference(git_repository *repository, const git_tree *before,
                                       const git_tree *after, wf_tree_entry_handler handle, void *user,
                                       wf_error *err);
/* Whether two entries, which may be NULL, have one id and mode. */
bool wf_git_is_same_entry(const git_tree_entry *a, const git_tree_entry *b);
/* Adds the paths of the files, links and submodules in which two trees differ to a map, as keys. */
WF_MUST_USE int wf_git_changed_paths(wf_value *paths, wf_arena *arena, git_repository *repository,
                                     const git_tree *before, const git_tree *after, wf_error *err);

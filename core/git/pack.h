/* pack.h: carries the objects of snapshots to another machine. */
#pragma once

#include "base/value.h"

/* Writes a pack with a snapshot's files and commits, without its submodules. *shallow lists the commits
 * whose parents it lacks, as git's file of that name does. */
WF_MUST_USE int wf_git_pack_write(const char **shallow, wf_arena *arena, const wf_value *snapshot,
                                  bool history, const char *path, wf_error *err);
/* Adds a pack to an object folder. The objects' ids are computed from their content. */
WF_MUST_USE int wf_git_pack_read(const char *objects, const char *path, wf_error *err);
/* Makes `objects`/root, a repository with those objects and no files, whose HEAD is `commit` (may be NULL)
 * and whose remote is `origin` (may be NULL). It stands for the user's where a snapshot has none here. */
WF_MUST_USE int wf_git_stand_in(const char **root, wf_arena *arena, const char *objects, const char *commit,
                                const char *origin, const char *shallow, wf_error *err);
/* Takes the snapshot of a plain folder, and gives it a commit of its files. */
WF_MUST_USE int wf_git_commit_folder(const wf_value **out, wf_arena *arena, const char *folder,
                                     const char *scratch, wf_error *err);

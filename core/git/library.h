/* library.h: what the git primitives share in their use of libgit2. */
#pragma once

#include "base/file.h"

#include <git2.h>

/* clang-format off */
#define WF_GIT_CLEANUP(type) \
    static inline void wf_release_##type(type **object) /* NOLINT(bugprone-macro-parentheses) */ {type##_free(*object);}
/* clang-format on */
WF_GIT_CLEANUP(git_blob)
WF_GIT_CLEANUP(git_commit)
WF_GIT_CLEANUP(git_config)
WF_GIT_CLEANUP(git_index)
WF_GIT_CLEANUP(git_object)
WF_GIT_CLEANUP(git_odb)
WF_GIT_CLEANUP(git_odb_object)
WF_GIT_CLEANUP(git_reference)
WF_GIT_CLEANUP(git_repository)
WF_GIT_CLEANUP(git_tree)
WF_GIT_CLEANUP(git_tree_entry)

/* Declares a libgit2 object that is freed at the end of its block. */
#define WF_GIT(type, name) __attribute__((cleanup(wf_release_##type))) type *name = NULL /* NOLINT */

/* Turns libgit2's status into ours: "cannot <what>: <its message>". */
WF_PRINTF(3, 4) int wf_git_try(int status, wf_error *err, const char *format, ...);

/* Initialises libgit2 on first use. */
WF_MUST_USE int wf_git_start(wf_error *err);
WF_MUST_USE int wf_git_open(git_repository **out, const char *root, wf_error *err);
/* Objects are written to `folder`, and also read from `borrowed` (may be NULL), which is never touched. */
WF_MUST_USE int wf_git_open_objects(git_odb **out, const char *folder, const char *borrowed, wf_error *err);

const char *wf_git_hex(wf_arena *arena, const git_oid *id);
/* NULL if the setting is absent. */
const char *wf_git_setting(wf_arena *arena, git_repository *repository, const char *name);
bool wf_git_flag(git_repository *repository, const char *name, bool otherwise);
/* The commit that a full ref name leads to, or NULL. */
const char *wf_git_peel(wf_arena *arena, git_repository *repository, const char *ref);
/* Reads a branch, tag, ref or commit as actions/checkout does. *ref is its name as a remote would have it, or
 * NULL for a plain commit. */
WF_MUST_USE int wf_git_resolve(const char **commit, const char **ref, wf_arena *arena,
                               git_repository *repository, const char *revision, wf_error *err);

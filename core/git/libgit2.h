/* libgit2.h: what the git primitives share in their use of libgit2. */
#pragma once

#include "base/file.h"

#include <git2.h>

/* The id of an empty file. */
#define WF_EMPTY_BLOB "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
/* From libgit2 1.8 on, the functions that set an error are declared here, and no longer by git2.h. */
#if __has_include(<git2/sys/errors.h>)
#include <git2/sys/errors.h>
#endif

/* clang-format off */
#define WF_GIT_CLEANUP(type) \
    static inline void wf_release_##type(type **object) /* NOLINT(bugprone-macro-parentheses) */ {type##_free(*object);}
/* clang-format on */
WF_GIT_CLEANUP(git_blob)
WF_GIT_CLEANUP(git_commit)
WF_GIT_CLEANUP(git_config)
WF_GIT_CLEANUP(git_diff)
WF_GIT_CLEANUP(git_index)
WF_GIT_CLEANUP(git_object)
WF_GIT_CLEANUP(git_odb)
WF_GIT_CLEANUP(git_odb_object)
WF_GIT_CLEANUP(git_reference)
WF_GIT_CLEANUP(git_repository)
WF_GIT_CLEANUP(git_signature)
WF_GIT_CLEANUP(git_tree)
WF_GIT_CLEANUP(git_treebuilder)
WF_GIT_CLEANUP(git_tree_entry)

/* Declares a libgit2 object that is freed at the end of its block. Its type needs a WF_GIT_CLEANUP. */
#define WF_GIT(type, name) __attribute__((cleanup(wf_release_##type))) type *name = NULL /* NOLINT */

/* Turns libgit2's status into ours: "cannot <what>: <its message>". */
WF_PRINTF(3, 4) int wf_git_try(int status, wf_error *err, const char *format, ...);

/* Initialises libgit2 on first use. */
WF_MUST_USE int wf_git_start(wf_error *err);
/* Keeps libgit2's small allocations from failing. Only wf_git_start calls it. */
void wf_git_use_allocator(void);
/* Opens the repository at `root`, without looking in the folders above. */
WF_MUST_USE int wf_git_open(git_repository **out, const char *root, wf_error *err);
/* Opens an object database that writes to `folder`, and also reads from `borrowed` (may be NULL), which is
 * never touched. */
WF_MUST_USE int wf_git_open_objects(git_odb **out, const char *folder, const char *borrowed, wf_error *err);
/* Opens the objects in `folder` and `borrowed` (may be NULL) as a repository without refs or files. */
WF_MUST_USE int wf_git_open_store(git_repository **out, const char *folder, const char *borrowed,
                                  wf_error *err);
/* Opens a snapshot's objects as a repository without refs or files. WF_ENOTFOUND if they are gone. */
WF_MUST_USE int wf_git_open_snapshot(git_repository **out, const wf_value *snapshot, wf_error *err);

/* Looks up a commit by its whole id. */
WF_MUST_USE int wf_git_find_commit(git_commit **out, git_repository *repository, const char *id,
                                   wf_error *err);
/* Looks up the tree that the whole id of a commit or tree leads to. */
WF_MUST_USE int wf_git_find_tree(git_tree **out, git_repository *repository, const char *id, wf_error *err);
/* Sets `commit` and `tree` from an id, a tag's id or the start of one. WF_ENOTFOUND if `objects` lacks it. */
WF_MUST_USE int wf_git_describe_commit(wf_value *into, wf_arena *arena, const char *objects, const char *id,
                                       wf_error *err);
/* Makes a commit whose id depends on nothing but the arguments. `parents` is NULL or has two. */
WF_MUST_USE int wf_git_make_commit(git_oid *out, git_repository *repository, const git_oid *tree,
                                   const git_commit **parents, const char *message, wf_error *err);

/* Gives an object's id as text. */
const char *wf_git_hex(wf_arena *arena, const git_oid *id);
/* Reads a setting of a repository. NULL if it is absent. */
const char *wf_git_setting(wf_arena *arena, git_repository *repository, const char *name);
/* Reads a setting from `config` (may be NULL). NULL if it is absent. */
const char *wf_git_config_text(wf_arena *arena, git_config *config, const char *name);
/* Names the remote that stands for GitHub: origin, or else the first one that has a URL. */
const char *wf_git_main_remote(wf_arena *arena, git_repository *repository);
/* Reads a boolean setting of a repository, or gives `otherwise`. */
bool wf_git_flag(git_repository *repository, const char *name, bool otherwise);
/* Gives the commit that a full ref name leads to, or NULL. */
const char *wf_git_peel(wf_arena *arena, git_repository *repository, const char *ref);
/* Gives the commit that an object's id leads to, or NULL. */
const char *wf_git_peel_id(wf_arena *arena, git_repository *repository, const char *id);
/* Reads a branch, tag, ref or commit as actions/checkout does. *ref is its name as a remote would have it, or
 * NULL for a plain commit. */
WF_MUST_USE int wf_git_resolve(const char **commit, const char **ref, wf_arena *arena,
                               git_repository *repository, const char *revision, wf_error *err);

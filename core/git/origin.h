/* origin.h: the run's repository as GitHub would have it, once the user had pushed the work under test.
 *
 * It is described by a value:
 *
 *   url             its web address, which is a checkout's `origin`
 *   default_branch  a branch's name, without refs/heads/. `refs` lacks it if the user has no such branch
 *   refs            full name -> object id, sorted by name. A tag's id may be that of an annotated tag
 *   objects         the object folders that hold these, which must only be read
 *   shallow         the commits whose parents are missing, as in git's file of that name; or ""
 *   uncommitted     the ids of the commits that hold uncommitted work, which must never be published
 *
 * The refs are the user's tags, the remote-tracking branches of the main remote, and the local branches that
 * this remote lacks. The run's own refs are laid over those. The stash, notes and reflogs are never there. */
#pragma once

#include "base/value.h"
#include "git/promisor.h"

/* Describes the repository for a run's snapshot and `github` context. It reads the user's refs as they are
 * now, so call it only where they are needed. Any thread. */
WF_MUST_USE int wf_git_origin(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                              const wf_value *github, wf_error *err);
/* Gives the `url` alone. */
const char *wf_git_origin_url(wf_arena *arena, const wf_value *github);
/* Gives `uncommitted` alone, which also has the work commits of submodules. */
const wf_value *wf_git_uncommitted(wf_arena *arena, const wf_value *snapshot);
/* Gives the address of the user's real remote, with a relative path made absolute; or NULL. */
const char *wf_git_users_remote(wf_arena *arena, const wf_value *snapshot);
/* Gives the `refs` of the run's copy, a bare repository that was made from this value, as jobs' pushes have
 * left them. */
WF_MUST_USE int wf_git_copy_refs(const wf_value **out, wf_arena *arena, const char *copy, wf_error *err);
/* Gives the refs that the run itself decides, as full name -> commit: github.ref, the user's current branch,
 * and a pull request's head, base and refs/pull/N/. It reads no repository. */
const wf_value *wf_git_run_refs(wf_arena *arena, const wf_value *snapshot, const wf_value *github);
/* Fetches what a partial clone lacks of the branches' files, or with `history` of all that the refs reach. */
WF_MUST_USE int wf_git_complete_origin(const wf_value *snapshot, const wf_value *github,
                                       const wf_promisor *promisor, bool history, wf_error *err);

/* repo_info.h: the HEAD, branches and remotes of the user's repository. */
#pragma once

#include "base/value.h"

/* The made-up branch of work that is on none. */
#define WF_DETACHED_REF "refs/heads/detached-HEAD"

/* Finds the top of the working tree that holds `folder`, or gives NULL. */
const char *wf_git_find_root(wf_arena *arena, const char *folder);

/* Describes `revision`, or HEAD if that is NULL. Keys that cannot be known are absent:
 * commit, tree, ref, user, origin (without credentials), server_url, repository, default_branch,
 * default_commit, upstream (the commit of its branch on a remote, or else of the default branch) and
 * upstream_name. upstream_is_local is true if no remote is known to have either branch. It also has objects,
 * borrowed, shallow and partial as a snapshot does, but its objects must only be read. */
WF_MUST_USE int wf_git_repo_info(wf_value **out, wf_arena *arena, const char *root, const char *revision,
                                 wf_error *err);
/* Describes a revision with the keys of wf_git_repo_info. If `fetched`, a commit in a mirror, is not NULL,
 * that is what the revision means. */
WF_MUST_USE int wf_git_repo_info_as(wf_value **out, wf_arena *arena, const char *root, const char *revision,
                                    const wf_value *fetched, wf_error *err);
/* Gives the full name of a branch that has a description's commit: the default one, the current one or
 * another. Without one it gives WF_DETACHED_REF. */
const char *wf_git_containing_branch(wf_arena *arena, const char *root, const wf_value *info);
/* Sets a description's upstream to that of another branch. With NULL it is the default branch. */
void wf_git_describe_upstream(wf_value *info, wf_arena *arena, const char *root, const char *branch);
/* Adds origin, server_url and repository, as far as the URL gives them. */
void wf_git_describe_remote(wf_value *info, wf_arena *arena, const char *url);
/* Gives the URL, with any credentials, of one of the repository's remotes, or of its main one if `name` is
 * NULL. NULL if there is none. */
const char *wf_git_remote_url(wf_arena *arena, const char *root, const char *name);
/* Gives the commit of a branch as the main remote has it, or else as the user has it; or NULL. */
const char *wf_git_branch_commit(wf_arena *arena, const char *root, const char *name);
/* Gives the commit that a full ref of the repository leads to, or NULL. If `since` is not NULL, the commit
 * must descend from that one. */
const char *wf_git_own_ref(wf_arena *arena, const char *root, const char *ref, const char *since);

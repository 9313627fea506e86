/* snapshot.h: a run's source, and the first header to read in this folder.
 *
 * core/git reads and writes git repositories, through libgit2. It never changes the user's.
 *
 *   Taking a snapshot   snapshot; scan, with scan_walk.c, scan_file.c and scan_tree.c (the working tree);
 *                       index_file (git's index); untracked_cache (the same for other files); quiet
 *                       (waiting for git); ignore (the rules of .gitignore); object_links (to the user's
 *                       objects)
 *   The commit under test
 *                       work_commit (of uncommitted work); pull_request (its base and merge); merge
 *   Using a snapshot    changes (against the user's commit); event_facts (for a payload); origin (the refs
 *                       that GitHub would have); runs_copy (a repository with those); pack (for
 *                       another machine)
 *   Comparing one       base (the merge base, and the changed lines)
 *   Checking one out    checkout, with checkout_ref.c, checkout_history.c, checkout_deepen.c,
 *                       dot_git.c and checkout_extras.c; sparse; tree_writer and file_writer; lfs (pointer
 * files) A checkout's objects checkout_objects.c, with object_list (which it needs), pack_cache and promisor
 *   For warm runs       manifest (updating a checkout); file_changes (against an earlier run's commit)
 *   After a checkout    edits (what a person changed); update (to another snapshot); dissociate (copies
 *                       what it borrows)
 *   The user's own      repo_info (HEAD and remote); tracked (which files git tracks)
 *   Watching it         work_tree (what a snapshot would look at); snapshot_diff (what has changed)
 *   Helpers             address, ref_name, config_text, history, tree_diff, libgit2 and allocator.c
 *   mirror/             copies of other repositories; see mirror/mirror.h
 *
 * A plain folder is one that is no repository. An object folder holds git objects that are ours.
 * A snapshot holds HEAD, the uncommitted changes, and the untracked files that are not ignored. It is a
 * value that can be stored:
 *
 *   root         the user's folder
 *   objects      our object folder, with links to (or copies of) the user's objects, so that `git gc`
 *                there loses nothing
 *   borrowed     the user's objects, for the history of other refs; absent for a plain folder
 *   commit, ref, origin, shallow
 *                as in the user's repository, where they exist
 *   partial      true if that is a partial clone
 *   tree         the user's files
 *   dirty        whether the tree differs from the commit's, here or in a submodule
 *   submodules   path -> snapshot
 *   left_out     the secret files that it does not hold
 *
 * These name the other commits of a run, where it has them:
 *
 *   tip          the commit that stands for the user's branch, if that is not `commit`. With `dirty`
 *                it is the work commit, which has the uncommitted work on top of `commit`
 *   base, merge  a pull request's base, and the merge of the tip into it
 *   sha          the commit under test, where that may be another than the tip
 *   tested_tree  its files, if they are not the tip's
 *   renamed      the former ids of commits that were made again -> their ids now */
#pragma once

#include "base/stop.h"
#include "base/value.h"
#include "git/promisor.h"

/* The keys of a snapshot that name commits. */
#define WF_SNAPSHOT_COMMITS "commit tip base merge sha"

/* What to take a snapshot of, and where to keep it. */
typedef struct wf_snapshot_options {
    const char *folder; /* where object folders are kept, one subfolder each */
    const char *root;
    bool is_repository;
    const char *revision;     /* take this commit instead of the working tree */
    const wf_value *excluded; /* absolute paths, as keys, that never enter */
    const char *home, *config_home, *search_path;
    const wf_value *fetched; /* the revision in a mirror (mirror/mirror.h), or NULL if it is the user's own */
    const wf_stop *stop;     /* ends a wait for git; may be NULL */
    wf_value **repo_info;    /* receives the description of its commit (repo_info.h); may be NULL */
} wf_snapshot_options;

/* Takes a snapshot, and writes nothing to the user's repository. Waits while git changes the working tree,
 * and starts again if git did so meanwhile; fails if that goes on. */
WF_MUST_USE int wf_snapshot_take(const wf_value **out, wf_arena *arena, const wf_snapshot_options *options,
                                 wf_error *err);
/* Reads one of the files under test, by its path from the root. WF_ENOTFOUND if the snapshot has no plain
 * file there. */
WF_MUST_USE int wf_snapshot_read(wf_buf *out, const wf_value *snapshot, const char *path, size_t limit,
                                 wf_error *err);
/* Gives the commit that stands for the user's branch. */
const char *wf_snapshot_tip(const wf_value *snapshot);
/* Gives the commit under test. */
const char *wf_snapshot_sha(const wf_value *snapshot);
/* Gives the tree of the files under test. */
const char *wf_snapshot_files(const wf_value *snapshot);
/* Gives a snapshot from which wf_snapshot_read takes the user's own files. */
const wf_value *wf_snapshot_own_files(wf_arena *arena, const wf_value *snapshot);
/* Whether `commit` is the work commit, or a pull request's merge of that. */
bool wf_snapshot_is_uncommitted(const wf_value *snapshot, const char *commit);
/* Gives the snapshot's object folder its own links to all that the user's repository has by now. */
WF_MUST_USE int wf_snapshot_keep_objects(const wf_value *snapshot, wf_error *err);
/* Gives a short name for the uncommitted changes, or NULL if there are none. */
const char *wf_snapshot_changes(wf_arena *arena, const wf_value *snapshot);
/* Whether two snapshots have the same files: the user's, and those under test. */
bool wf_snapshot_is_same(const wf_value *a, const wf_value *b);
/* Adds the names of the object folders that a snapshot needs, as keys. */
void wf_snapshot_stores(wf_arena *arena, wf_value *names, const wf_value *snapshot);
/* Fetches what a partial clone lacks of the files under test. */
WF_MUST_USE int wf_snapshot_complete(const wf_value *snapshot, const wf_promisor *promisor, wf_error *err);

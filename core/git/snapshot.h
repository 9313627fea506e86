/* snapshot.h: a run's source: HEAD, the uncommitted changes, and the untracked files that are not ignored.
 *
 * A snapshot is a value that can be stored:
 *   root        the user's folder
 *   objects     our git objects, with links to (or copies of) the user's, so that `git gc` there loses
 * nothing borrowed    the user's objects, for the history of other refs; absent for a plain folder commit,
 * ref, origin, shallow    as in the user's repository, where they exist tree        the files; `dirty` if it
 * differs from the commit's, here or in a submodule submodules  path -> snapshot left_out    the secret files
 * that it does not hold */
#pragma once

#include "base/stop.h"
#include "base/value.h"

typedef struct wf_snapshot_options {
    const char *folder; /* where object stores are kept, one subfolder each */
    const char *root;
    bool is_repository;
    const char *revision;     /* take this commit instead of the working tree */
    const wf_value *excluded; /* absolute paths, as keys, that never enter */
    const char *home, *config_home, *search_path;
    const wf_value *fetched; /* the revision in a mirror (mirror.h), or NULL if it is the repository's own */
    const wf_stop *stop;     /* ends a wait for git; may be NULL */
    wf_value **repo_info;    /* receives those of the snapshot's commit (facts.h); may be NULL */
} wf_snapshot_options;

/* Writes nothing to the user's repository. Waits while git changes the working tree, and starts again if git
 * did so meanwhile; fails if that goes on. */
WF_MUST_USE int wf_snapshot_take(const wf_value **out, wf_arena *arena, const wf_snapshot_options *options,
                                 wf_error *err);
/* Reads one file, by its path from the root. WF_ENOTFOUND if the snapshot has no plain file there. */
WF_MUST_USE int wf_snapshot_read(wf_buf *out, const wf_value *snapshot, const char *path, size_t limit,
                                 wf_error *err);
/* A short name for the uncommitted changes, or NULL if there are none. */
const char *wf_snapshot_changes(wf_arena *arena, const wf_value *snapshot);
/* Whether they have the same files. */
bool wf_snapshot_is_same(const wf_value *a, const wf_value *b);
/* Adds the names of the object stores that a snapshot needs, as keys. */
void wf_snapshot_stores(wf_arena *arena, wf_value *names, const wf_value *snapshot);

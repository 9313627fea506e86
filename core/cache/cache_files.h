/* cache_files.h: saves a job's files in the cache, and restores them.
 *
 * Two kinds of entry can have the same version. One that wfrun packed has `paths` in its label, and each name
 * in its archive starts with the number of a path, so that it fits wherever a job has its workspace and home.
 * One that a client uploaded is stored as it came; @actions/cache names its files from the workspace. Each is
 * converted when the other side restores it. */
#pragma once

#include "cache/cache.h"

/* What to restore or save. */
typedef struct wf_cache_request {
    wf_glob glob; /* its settings; not yet compiled */
    const char *paths;
    bool has_secret;         /* in its paths, which are then not stored, so that no client can restore it */
    const char *work_folder; /* the job's; it differs from place to place, so it is no part of a version */
    const char *workspace;
    const char *key;
    const wf_value *restore_keys;
    bool lookup_only;
    /* For a restore over what an earlier run has left; else 0. Files that differ are written with no later
     * time than this, so that they count as older than the checkout, as they would in a new workspace. */
    int64_t restore_before;
    /* The SHA-256 of the entry that those files came from or were saved as, or NULL. Restoring another one
     * over them fails. A restore or save sets this to its own entry. */
    const char *entry;
} wf_cache_request;

/* Unpacks the entry that wf_cache_find finds. */
WF_MUST_USE int wf_cache_restore(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                                 wf_cache_request *request, wf_error *err);
/* Saves the paths under the key. A key that is taken, paths that match nothing and a full disk are no errors.
 */
WF_MUST_USE int wf_cache_save(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                              wf_cache_request *request, wf_error *err);

/* A client that is to download an entry. */
typedef struct wf_cache_client {
    wf_arena *arena;
    wf_glob glob;                  /* its job's workspace as `base`, its home, and the stop */
    const wf_draft_folder *drafts; /* takes a converted archive */

    /* Set by wf_cache_read_for_client. */
    const char *file;   /* what to send */
    const char *sha256; /* what the sender must check that against, or NULL */
} wf_cache_client;

/* The `read` of a wf_cache_query whose `user` is a wf_cache_client. */
WF_MUST_USE int wf_cache_read_for_client(void *client, const char *path, const wf_value *label,
                                         wf_error *err);

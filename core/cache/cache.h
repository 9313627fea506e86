/* cache.h: files kept between runs under a key, and the first header to read in this folder.
 *
 * core/cache keeps caches and artifacts, on this machine and in object stores (net/object_store.h).
 *
 *   cache.h           restores and saves by key
 *   tiers.h           the shared caches behind the local one
 *   artifact.h        a run's artifacts
 *   published.h       artifacts in an object store. job/sharing.h decides whether a job may put them there
 *   stored_archive.h  a cache entry or an artifact on this machine
 *   remote_entry.h    a cache entry or an artifact in an object store
 *   archive.h         tar with zstd: pack.c, unpack.c and checked.c, whose threads use block_queue.h
 *   toolchains.h      the toolchains of the tool cache, which tree_copy.h copies
 *   packages.h        what apt has downloaded
 *   lru.h             chooses what goes when those pass their size
 *
 * An entry is what is saved under one key and list of paths. It never changes once saved. A label is the JSON
 * object that describes an archive. A tier is a shared cache. A stem is the start of the names of a remote
 * entry's objects. An entry is clean if committed source made it, so that it may go to the tiers. */
#pragma once

#include "cache/stored_archive.h"
#include "cache/tiers.h"

/* One repository's cache, as a job sees it. */
typedef struct wf_cache {
    const char *folder; /* this repository's entries */
    const char *repository;
    const char
        *work_folder; /* the job's; it differs from place to place, so it is no part of an entry's identity */
    const char *commit;
    const char *changes; /* names the uncommitted changes; NULL if there are none */
    const char *server;  /* the repository's */
    wf_tiers tiers;      /* its `messages` also get the local cache's warnings */
} wf_cache;

/* What to restore or save. */
typedef struct wf_cache_request {
    wf_glob glob; /* its settings; not yet compiled */
    const char *paths;
    const char *key;
    const wf_value *restore_keys;
    bool lookup_only;
} wf_cache_request;

/* What was restored or saved. */
typedef struct wf_cache_result {
    const char *key; /* that matched or was saved; NULL if none was */
    uint64_t size;
    bool existed; /* the key was taken, so nothing was saved */
    bool grew;    /* the local cache has a new entry */
} wf_cache_result;

/* Tries the key, then it and each restore key as a prefix, newest first, in every tier. A damaged entry is
 * dropped. */
WF_MUST_USE int wf_cache_restore(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                                 wf_cache_request *request, wf_error *err);
/* Saves the paths under the key, and shares the entry with the tiers. A key that is taken, paths that match
 * nothing and a full disk are no errors. */
WF_MUST_USE int wf_cache_save(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                              wf_cache_request *request, wf_error *err);

/* Lists the labels of all entries in a repository's folder. */
wf_value *wf_cache_list(wf_arena *arena, const char *folder);
/* Keeps the entries of all repositories under `root` that fit into `limit` bytes, the last used first.
 * Returns the bytes freed, and adds the number of removed entries to *removed. */
uint64_t wf_cache_trim(const char *root, uint64_t limit, size_t *removed);

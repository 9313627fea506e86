/* cache.h: files kept between runs under a key. An entry never changes once saved. */
#pragma once

#include "cache/stored_archive.h"
#include "cache/tiers.h"

typedef struct wf_cache {
    const char *folder; /* this repository's entries */
    const char *repository;
    const char *job_folder; /* differs from job to job, so it is no part of an entry's identity */
    const char *commit;
    const char *changes; /* names the uncommitted changes; NULL if there are none */
    const char *server;  /* the repository's */
    wf_tiers tiers;      /* its voice also hears the local cache's warnings */
} wf_cache;

typedef struct wf_cache_request {
    wf_glob glob; /* its settings; not yet compiled */
    const char *paths;
    const char *key;
    const wf_value *restore_keys;
    bool lookup_only;
} wf_cache_request;

typedef struct wf_cache_result {
    const char *key; /* that matched or was saved; NULL if none was */
    uint64_t size;
    bool existed; /* so nothing was saved */
    bool grew;    /* the local cache did */
} wf_cache_result;

/* Tries the key, then it and each restore key as a prefix, newest first, in every tier. A damaged entry is
 * dropped. */
WF_MUST_USE int wf_cache_restore(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                                 wf_cache_request *request, wf_error *err);
/* A key that is taken, paths that match nothing and a full disk are no errors. */
WF_MUST_USE int wf_cache_save(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                              wf_cache_request *request, wf_error *err);

/* The labels of all entries in a repository's folder. */
wf_value *wf_cache_list(wf_arena *arena, const char *folder);
/* Keeps the entries of all repositories under `root` that fit into `limit` bytes, the last used first.
 * Returns the bytes freed, and adds the number of removed entries to *removed. */
uint64_t wf_cache_trim(const char *root, uint64_t limit, size_t *removed);

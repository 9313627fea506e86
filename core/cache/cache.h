/* cache.h: files kept between runs under a key, and the first header to read in this folder.
 *
 * core/cache keeps caches and artifacts, on this machine and in object stores (net/object_store.h).
 *
 *   cache.h           finds and adds entries by scope, version and key
 *   cache_files.h     a job's files as an entry, and the entries of GitHub's cache client
 *   tiers.h           the shared caches behind the local one
 *   artifact.h        a run's artifacts
 *   published.h       artifacts in an object store. job/sharing.h decides whether a job may put them there
 *   stored_archive.h  a cache entry or an artifact on this machine
 *   remote_entry.h    a cache entry or an artifact in an object store
 *   archive.h         tar with zstd: pack.c, unpack.c, checked.c, repack.c and contents.c
 *   existing_file.h   compares an entry with the file in its place
 *   archive_reader.h  reads tar and zip archives for those. Their threads use block_queue.h
 *   toolchains.h      the toolchains of the tool cache, which tree_copy.h copies
 *   packages.h        what apt has downloaded
 *   lasting.h         the caches of compilers and package managers that a job has again in its next run
 *   lru.h             chooses what goes when those pass their size
 *
 * An entry is what is saved under one scope, version and key. It never changes once saved. A scope is the
 * ref whose runs may save it, and a version is a hash of its list of paths, both as on GitHub. A label is the
 * JSON object that describes an archive. A tier is a shared cache. A stem is the start of the names of a
 * remote entry's objects. An entry is clean if committed source made it: only such a one serves a commit, or
 * goes to the tiers. A client is a program that uses GitHub's services, such as @actions/cache. It names
 * files from the workspace, also those outside that, and unpacks them unchecked. So its entry serves only
 * jobs with the same layout, which is where a job has its workspace and home. */
#pragma once

#include "cache/stored_archive.h"
#include "cache/tiers.h"

/* The `changes` of all uncommitted work. */
#define WF_UNCOMMITTED "uncommitted"

/* One repository's cache, as a job sees it. */
typedef struct wf_cache {
    const char *folder; /* this repository's entries */
    const char *repository;
    const char *server;     /* the repository's */
    const wf_value *scopes; /* the names of those to search, in order. The job saves in the first */
    /* "" if the job has a commit's files. Else WF_UNCOMMITTED, or a name for edits that no other run has,
     * or one for all warm runs. */
    const char *changes;
    wf_tiers tiers; /* its `messages` also get the local cache's warnings */
} wf_cache;

/* An entry to find or add. */
typedef struct wf_cache_query {
    const char *version;
    const char *key;
    const wf_value *restore_keys;
    const char *unscoped; /* the name of the folder in which 0.1.0 kept such entries, or NULL */
    bool is_clients;      /* an entry that is added fits only the job's layout */
    const wf_stop *stop;
    /* Reads the stored archive that was found; NULL to only look. It gives WF_ENOTFOUND if that is gone,
     * WF_EINVAL if its digest is wrong, and WF_EDAMAGED if it is whole but of no use to this reader. */
    int (*read)(void *user, const char *path, const wf_value *label, wf_error *err);
    /* Makes the stored archive, or gives WF_EEXISTS; NULL to only learn whether the key is taken. */
    int (*write)(void *user, const char *path, wf_value *label, wf_error *err);
    void *user;
} wf_cache_query;

/* What was found or added. */
typedef struct wf_cache_result {
    const char *key; /* that matched or was saved; NULL if none was */
    uint64_t size;
    bool existed; /* the key was taken, so nothing was saved */
    bool grew;    /* the local cache has a new entry */
} wf_cache_result;

WF_MUST_USE int wf_cache_check_key(const char *key, wf_error *err);
/* Searches scope by scope, and last the entries of 0.1.0. In each it tries the key and then each restore key,
 * first exactly and then as a prefix, newest first, in every tier. A damaged entry is dropped. */
WF_MUST_USE int wf_cache_find(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                              const wf_cache_query *query, wf_error *err);
/* Adds an entry to the job's own scope, and shares it with the tiers. A key that is taken is no error. */
WF_MUST_USE int wf_cache_add(wf_cache_result *out, wf_arena *arena, const wf_cache *cache,
                             const wf_cache_query *query, wf_error *err);
/* Makes a draft folder beside the entries in a repository's folder. */
WF_MUST_USE int wf_cache_open_draft(wf_draft_folder *draft, wf_arena *arena, const char *folder,
                                    wf_error *err);

/* Gives a number that stands for the entry at `path`, as GitHub's ids do. */
double wf_cache_entry_id(wf_arena *arena, const char *path);
/* Lists the labels of all entries in a repository's folder. */
wf_value *wf_cache_list(wf_arena *arena, const char *folder);
/* Keeps the entries of all repositories under `root` that fit into `limit` bytes, the last used first.
 * Returns the bytes freed, and adds the number of removed entries to *removed. */
uint64_t wf_cache_trim(const char *root, uint64_t limit, size_t *removed);

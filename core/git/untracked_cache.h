/* untracked_cache.h: remembers the blobs of untracked files, so that a scan reads only those that changed.
 *
 * It is a file in the snapshot's object folder, in the format of git's index. A blob's id also depends on how
 * git converts the file, so in the checksum's place stands a digest of the attributes and settings that
 * decide that. A cache that is missing, damaged or cannot be written only costs time. */
#pragma once

#include "git/index_file.h"

/* A zeroed cache is empty and ready to be opened. */
typedef struct wf_untracked_cache {
    wf_index_file known; /* what the last scan left; any thread may look at it */

    /* Private. */
    wf_arena arena;
    const char *path;
    git_oid conversions;
    wf_buf next; /* of git_index_entry: what this scan leaves */
    size_t kept; /* how many of those are from `known` */
    uint64_t bytes;
} wf_untracked_cache;

/* Reads the cache of the working folder `root`. */
void wf_untracked_cache_open(wf_untracked_cache *cache, const char *objects, const char *root);
/* Returns whether `known` was made under the conversions that hold now. `attribute_files` has the sorted
 * paths, from the root, of the working folder's .gitattributes files. Call it before any file is converted.
 */
bool wf_untracked_cache_check(wf_untracked_cache *cache, git_repository *repository, wf_index_range tracked,
                              const wf_value *attribute_files);
/* Keeps an entry of `known` for the next scan. Files must be kept and added in the order of their paths. */
void wf_untracked_cache_keep(wf_untracked_cache *cache, const git_index_entry *entry);
/* Adds a file that was stored after `info` was read, which was not before `since`. */
void wf_untracked_cache_add(wf_untracked_cache *cache, git_index_entry entry, const struct stat *info,
                            time_t since);
/* Writes what was kept and added. The object folder must have all of those blobs by now. */
void wf_untracked_cache_save(wf_untracked_cache *cache);
void wf_untracked_cache_free(wf_untracked_cache *cache);
#define WF_AUTO_UNTRACKED_CACHE __attribute__((cleanup(wf_untracked_cache_free)))

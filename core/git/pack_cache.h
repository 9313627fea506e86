/* pack_cache.h: keeps the packs that were made for checkouts, so that the next job only copies one.
 *
 * They are in the object folder that they were made from, as checkouts/KEY/, and go with it. A cache that
 * cannot be written only costs time. Any thread, and any number of processes. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

/* A place in the cache. */
typedef struct wf_cached_pack {
    const char *objects; /* the object folder */
    const char *key;     /* a digest of what decides the pack's content */
} wf_cached_pack;

/* Copies the pack and its index into the empty `folder`. Returns false, and leaves that empty, if the cache
 * has no whole one. */
bool wf_pack_cache_get(const wf_cached_pack *pack, const char *folder);
/* Waits until nobody else is making a pack from this object folder. The caller closes *out, which stays -1 if
 * there can be no lock. */
WF_MUST_USE int wf_pack_cache_lock(int *out, const wf_cached_pack *pack, const wf_stop *stop, wf_error *err);
/* Stores a copy of the pack and index in `folder`, and removes the least recently used others that are past
 * the bounds. Needs the lock. */
void wf_pack_cache_put(const wf_cached_pack *pack, const char *folder);

/* Copies a file of git objects to a new, read-only `name` in the folder `at`. The two share their blocks
 * where the file system can do that, but never their inode, since a job may write to its copy. One that
 * exists already is left as it is. */
WF_MUST_USE int wf_copy_object_file(const char *from, int at, const char *name, wf_error *err);

/* lasting.h: the caches of compilers and package managers that a job has again in its next run.
 *
 * A store has one job's caches, as lasting/HASH/NAME. They are moved into the job's folder before it starts,
 * and back when its processes have ended. So the tools find plain folders that no other job is using, a job
 * that is killed leaves nothing half written, and a collection has nothing to remove from under a job.
 *
 *   lasting.c           the store
 *   lasting_checks.h    removes what could make a later run wrong, before a cache goes back
 */
#pragma once

#include "cache/lasting_checks.h"

/* What lasts of one tool's cache folder. */
typedef struct wf_lasting_cache {
    const char *name;        /* of its folder in a store */
    const char *entries[4];  /* patterns for the folder's entries that last, up to a NULL */
    wf_lasting_check *check; /* or NULL */
} wf_lasting_cache;

/* Gives the store of an owner, which any text can name. It may not exist yet. */
const char *wf_lasting_store(wf_arena *arena, const char *parent, const char *owner);
/* Makes a store if it is missing, and locks it against other jobs and wf_lasting_trim. Gives WF_EEXISTS if
 * another has the lock. */
WF_MUST_USE int wf_lasting_hold(int *lock, const char *store, wf_error *err);
/* Unlocks a store, and removes it if it is empty. */
void wf_lasting_release(int *lock, const char *store);

/* The rest of a store's functions are for the one who holds it. */

bool wf_lasting_has(const char *store, const wf_lasting_cache *cache);
/* Moves a cache's entries out of the store, into `folder`. An entry that is there already stays as it is. */
WF_MUST_USE int wf_lasting_take(const char *store, const wf_lasting_cache *cache, int folder, wf_error *err);
/* Checks the cache in `folder`, which nothing else may be changing, and moves what lasts into the store. */
WF_MUST_USE int wf_lasting_keep(const char *store, const wf_lasting_cache *cache, int folder, wf_error *err);

/* Removes stored caches until the rest fit in `limit` bytes, and returns the bytes freed. */
uint64_t wf_lasting_trim(const char *parent, uint64_t limit);

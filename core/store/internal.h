/* internal.h: what store.c, record.c and recover.c share. */
#pragma once

#include "store/store.h"

/* In the state folder: locked during a collection. */
#define WF_GC_LOCK "gc.lock"

/* Reads a file that holds one number. Gives WF_EINVAL if it holds anything else. */
WF_MUST_USE int wf_read_count(uint64_t *out, const char *path, wf_error *err);
/* Replaces a file by one that holds a number. */
WF_MUST_USE int wf_write_count(wf_arena *arena, const char *path, uint64_t count, wf_error *err);
/* Takes the lock under which runs get their ids and marks. The caller closes *out. */
WF_MUST_USE int wf_store_lock(int *out, wf_arena *arena, const wf_store *store, wf_error *err);

/* Clears up after runs that were killed. The caller holds the store's lock, so no run is between making its
 * mark and locking it. */
void wf_store_recover_locked(const wf_store *store);
/* Removes the scripts, which may hold secrets, from the job folders below `work`. Returns whether none is
 * left. */
bool wf_remove_job_scripts(wf_arena *arena, const char *work);

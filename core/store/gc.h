/* gc.h: keeps the store within its bounds. It is safe beside running wfrun processes. */
#pragma once

#include "store/store.h"

/* The settings keep-days, keep-size, cache-size and history-size. */
typedef struct wf_bounds {
    double days;
    uint64_t run_bytes; /* records, logs, artifacts and kept job folders */
    uint64_t cache_bytes;
    uint64_t history_bytes; /* which history/history.h keeps to by itself */
} wf_bounds;

/* What one collection is to remove, and what it has removed. */
typedef struct wf_collection {
    wf_bounds bounds;
    bool job_folders; /* remove the kept ones too */
    uint64_t spared;  /* a run that stays whatever its size, or 0 */

    /* Results. */
    size_t runs, folders, cache_entries;
    uint64_t freed;
} wf_collection;

/* Removes what is past the bounds. Goes on past what it cannot remove, and fails with the causes. */
WF_MUST_USE int wf_collect(const wf_store *store, wf_collection *collection, wf_error *err);
/* Adds a run's size to the total in tally.json, and collects if that is past the bound or a day has
 * gone by. */
WF_MUST_USE int wf_collect_if_due(const wf_store *store, const wf_bounds *bounds, uint64_t run,
                                  uint64_t bytes, wf_error *err);

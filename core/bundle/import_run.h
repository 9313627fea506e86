/* import_run.h: stores a run that took place elsewhere, so that it can be repeated here. */
#pragma once

#include "store/stored_run.h"

/* Makes a new folder under `sources`, which is collected once no run's snapshot has it as its `objects`. */
WF_MUST_USE int wf_new_source(const char **out, wf_arena *arena, const wf_store *store, const char *kind,
                              wf_error *err);

/* A run from elsewhere, ready to be stored. */
typedef struct wf_run_import {
    const wf_store *store;
    const char *root;      /* the repository or folder whose run it becomes */
    const wf_value *about; /* as in its "run.start" event */
    const wf_value *snapshot, *github;
    const wf_value *base;     /* as wf_base_for_export gave it, or NULL */
    const wf_value *imported; /* becomes its WF_IMPORTED */
    const char *result;
    /* A folder on the store's file system, with a journal and any of logs, artifacts, replaced, timings
     * and files. Nothing in it is believed about this machine. */
    const char *draft;
} wf_run_import;

/* Moves the draft's parts into a new run. */
WF_MUST_USE int wf_import_run(uint64_t *id, wf_arena *arena, const wf_run_import *import, wf_error *err);

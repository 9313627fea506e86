/* store.h: the state folder and the runs in it. docs/storage.md gives the layout. */
#pragma once

#include "base/file.h"

enum { WF_STORE_FORMAT = 1 };

/* Inside a job's folder: its scripts and command files, which may hold secrets. */
#define WF_COMMANDS_FOLDER "_work/_temp/_runner_file_commands"

/* After the name of a job's folder: the folder of what its sandbox or containers have changed. */
#define WF_LAYERS_SUFFIX ".layers"
/* In that folder: a kept job's state, and the lock of whoever uses the job again. */
#define WF_KEPT_STATE "state.json"
#define WF_KEPT_LOCK "lock"

typedef struct wf_store {
    const char *state;
    const char *cache;
} wf_store;

/* Chooses the folders from the environment, without making them. */
WF_MUST_USE int wf_store_locate(wf_store *out, wf_arena *arena, const wf_value *environment, const char *cwd,
                                wf_error *err);
/* Refuses a folder that is not wfrun's or has a newer format. With `create`, makes what is missing. */
WF_MUST_USE int wf_store_open(const wf_store *store, bool create, wf_error *err);
/* `kind` is "runs", "work" or "active". */
const char *wf_store_path(wf_arena *arena, const wf_store *store, const char *kind, uint64_t run);
/* Where the cache entries of a repository are; its clones share them. */
const char *wf_store_cache(wf_arena *arena, const wf_store *store, const char *origin, const char *root);

/* A run that is being written. */
typedef struct wf_record {
    uint64_t id;
    uint64_t number; /* among the runs of its repository */
    const char *folder;
    const char *work;
    int lock;
} wf_record;

/* Takes the next id, and clears up after runs that were killed. Release `out->lock` even after a failure. */
WF_MUST_USE int wf_record_begin(wf_record *out, wf_arena *arena, const wf_store *store, const char *root,
                                wf_error *err);
/* Writes run.json. The first call makes this the repository's latest run. */
WF_MUST_USE int wf_record_save(const wf_record *record, const wf_store *store, const wf_value *description,
                               wf_error *err);
/* Reads back what wf_record_save has written. */
WF_MUST_USE int wf_record_load(const wf_value **out, wf_arena *arena, const wf_record *record, wf_error *err);
/* Marks the run as no longer active. */
void wf_record_end(wf_record *record, const wf_store *store);
/* Clears up after runs that were killed. */
void wf_store_recover(const wf_store *store);
/* Has the same done for a kept job's folder that the caller has locked, once that lock is gone. */
WF_MUST_USE int wf_store_reopen(const wf_store *store, const char *job_folder, wf_error *err);

/* A stored run's run.json. Its `result` is "running" or "interrupted" if it has not ended. */
WF_MUST_USE int wf_store_read_run(const wf_value **out, wf_arena *arena, const wf_store *store, uint64_t id,
                                  wf_error *err);
/* The ids of all stored runs, as numbers, newest first. */
const wf_value *wf_store_run_ids(wf_arena *arena, const wf_store *store);
/* The run that a user's word means. NULL and "latest" are the repository's latest. */
WF_MUST_USE int wf_store_find_run(uint64_t *out, const wf_store *store, const char *root, const char *named,
                                  wf_error *err);
/* WF_ENOTFOUND if the repository has had no run. */
WF_MUST_USE int wf_store_latest(uint64_t *out, const wf_store *store, const char *root, wf_error *err);

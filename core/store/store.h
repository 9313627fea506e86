/* store.h: core/store keeps the state folder, in which runs are stored. docs/storage.md gives the layout.
 *
 *   store.c          where the state folder and the cache are, and whether they may be used
 *   record.c         a run's id and record: writes, reads and finds them
 *   recover.c        clears up after runs that were killed, and removes the scripts of jobs
 *   journal.h        a run's events
 *   stored_run.h     a stored run, read back in order to repeat it
 *   kept_job.h       a failed job whose folder was kept
 *   warm_record.h    a cell's last warm run, and its machine
 *   stable_folder.h  where a job on the host has its folder while it runs
 *   gc.h             removes what is past the bounds
 *   ownership.h      tells wfrun's files from the user's
 *   concurrency.h    who runs, waits or is cancelled in a concurrency group
 *   folder_pool.h    makes and removes job folders on a thread
 *
 * Terms:
 *   store    the state folder and the cache folder, which may be the same
 *   record   a run's run.json
 *   journal  a run's events.jsonl
 *   mark     the file active/ID, which a run keeps locked. One that is not locked asks for clearing up
 *   source   a folder of git objects under `sources`, which snapshots refer to
 *   draft    a temporary file that is renamed once it is whole */
#pragma once

#include "base/file.h"

enum { WF_STORE_FORMAT = 1 };

/* Inside a job's folder: its work folder, named as on a self-hosted runner for a job on the host, and as on a
 * hosted runner for one in a sandbox or container. */
#define WF_HOST_WORK_FOLDER "_work"
#define WF_BOX_WORK_FOLDER "work"
/* Inside the work folder: the job's scripts and command files, which may hold secrets. */
#define WF_COMMANDS_FOLDER "_temp/_runner_file_commands"

/* After the name of a job's folder: the folder of what its sandbox or containers have changed. */
#define WF_LAYERS_SUFFIX ".layers"
/* In that folder: a kept job's state, and the lock of whoever uses the job again. */
#define WF_KEPT_STATE "state.json"
#define WF_KEPT_LOCK "lock"
/* There too: the folder of a job's Docker engine. In that, a file that marks it as holding secrets. */
#define WF_ENGINE_LAYER "job/engine"
#define WF_ENGINE_SECRETS_MARK "holds-secrets"

/* In a run's folder: the repository that stands for GitHub's, once a job has asked for it. */
#define WF_RUNS_COPY "origin.git"
/* In a run's folder: the assets of the releases that were held, each under its SHA-256. */
#define WF_ASSETS_FOLDER "assets"

/* The absolute paths of the store's folders. */
typedef struct wf_store {
    const char *state;
    const char *cache;
} wf_store;

/* Chooses the folders from the environment, without making them. */
WF_MUST_USE int wf_store_locate(wf_store *out, wf_arena *arena, const wf_value *environment, const char *cwd,
                                wf_error *err);
/* Refuses a folder that is not wfrun's or has a newer format. With `create`, makes what is missing. */
WF_MUST_USE int wf_store_open(const wf_store *store, bool create, wf_error *err);
/* Gives the path of a run's entry in the state folder. `kind` is "runs", "work" or "active". */
const char *wf_store_path(wf_arena *arena, const wf_store *store, const char *kind, uint64_t run);
/* Gives the folder of a repository's cache entries. Clones of one origin share it. */
const char *wf_store_cache(wf_arena *arena, const wf_store *store, const char *origin, const char *root);

/* A run that is being written. */
typedef struct wf_record {
    uint64_t id;
    uint64_t number;    /* among the runs of its repository */
    const char *folder; /* of its record, journal, logs and artifacts */
    const char *work;   /* of its job folders */
    int lock;           /* on its mark, or -1 */
} wf_record;

/* Takes the next id, and clears up after runs that were killed. Release `out->lock` even after a failure. */
WF_MUST_USE int wf_record_begin(wf_record *out, wf_arena *arena, const wf_store *store, const char *root,
                                wf_error *err);
/* Writes run.json. The first call makes this the repository's latest run, unless it is a bisect's. */
WF_MUST_USE int wf_record_save(const wf_record *record, const wf_store *store, const wf_value *description,
                               wf_error *err);
/* Reads back what wf_record_save has written. */
WF_MUST_USE int wf_record_load(const wf_value **out, wf_arena *arena, const wf_record *record, wf_error *err);
/* Marks the run as no longer active. */
void wf_record_end(wf_record *record, const wf_store *store);
/* Clears up after runs that were killed. */
void wf_store_recover(const wf_store *store);
/* Marks the run of a kept job's folder that the caller has locked, so that the folder is cleared up once that
 * lock is gone. */
WF_MUST_USE int wf_store_reopen(const wf_store *store, const char *job_folder, wf_error *err);
/* Removes the folder of a job's engine from the job's `layers`, if it is marked as holding secrets. */
WF_MUST_USE int wf_remove_engine_with_secrets(const char *layers, wf_error *err);

/* Reads a stored run's record. Its `result` is "running" or "interrupted" if it has not ended. Gives
 * WF_EEXISTS if a newer wfrun has stored it. */
WF_MUST_USE int wf_store_read_run(const wf_value **out, wf_arena *arena, const wf_store *store, uint64_t id,
                                  wf_error *err);
/* Lists the ids of all stored runs, as numbers, newest first. */
const wf_value *wf_store_run_ids(wf_arena *arena, const wf_store *store);
/* Finds the run that a user's word means. NULL and "latest" are the repository's latest. */
WF_MUST_USE int wf_store_find_run(uint64_t *out, const wf_store *store, const char *root, const char *named,
                                  wf_error *err);
/* Finds a repository's latest run. Gives WF_ENOTFOUND if it has had none. */
WF_MUST_USE int wf_store_latest(uint64_t *out, const wf_store *store, const char *root, wf_error *err);

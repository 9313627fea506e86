/* internal.h: the inside of a session, for the files of this folder. */
#pragma once

#include "session/session.h"

typedef struct wf_timings {
    pthread_mutex_t lock;
    wf_arena arena;
    struct wf_timing_set *sets;
    bool are_inherited; /* from an earlier run */
} wf_timings;

/* The thread that writes the history, and what waits for it. */
typedef struct wf_recorder {
    const wf_value *record; /* of the run, while jobs run; NULL on a cluster's node */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    struct wf_pending_result *first, **end;
    bool has_thread, is_ending;
} wf_recorder;

struct wf_session {
    const wf_run_config *config;
    wf_events *events;
    wf_masker *masker;

    wf_alarm cancel, hurry;
    _Atomic(const char *) cancel_cause;
    atomic_uint flags;
    atomic_uint last_artifact_id;
    atomic_uint tier_failures;
    pthread_mutex_t seen_lock;
    wf_arena seen_arena;
    wf_value *seen; /* the keys of wf_session_is_first, and the jobs' gaps */

    wf_builtin_cache builtins;
    wf_user_files_cache user_files;
    wf_warm_cache warm;
    wf_source source;
    wf_timings timings;
    wf_recorder recorder;
    wf_inventory devices;
    wf_supervisors supervisors;
    wf_acceptor acceptor;
    wf_folder_pool *folder_pool;
    struct wf_remotes *remotes;
    struct wf_submitter_link *submitter; /* NULL but on a cluster's node */
};

/* session.h: what all the jobs of a run share. The values are fixed before the first job starts. */
#pragma once

#include "events/events.h"
#include "job/breakpoints.h"
#include "job/places/devices.h"
#include "model/action.h"
#include "net/http.h"
#include "process/place.h"
#include "rerun/rerun.h"
#include "schedule/stub.h"
#include "session/source.h"
#include "session/timings.h"
#include "store/folder_pool.h"
#include "store/gc.h"

typedef struct wf_setup wf_setup;
typedef struct wf_step_run wf_step_run;
/* A script's state, in which a job's functions run. */
typedef struct wf_script wf_script;

typedef struct wf_script_call {
    enum { WF_CALL_STEP, WF_CALL_CONDITION, WF_CALL_DEFERRED } kind;
    const wf_value *function; /* NULL for a deferred one */
    wf_step_run *step;        /* NULL for a job's condition */
    const wf_scope *scope;
    const wf_stop *stop;

    /* Results. */
    bool answer;
    int exit_code;
} wf_script_call;

/* All that the engine knows of Lua. */
typedef struct wf_scripting {
    /* Makes *script on first use; gives it up, and sets it to NULL, if the function cannot be stopped. */
    int (*call)(wf_script **script, wf_setup *setup, wf_script_call *call, wf_error *err);
    /* Makes the latest deferred function the one to call. False if none is left, or `script` is NULL. */
    bool (*take_deferred)(wf_script *script);
    void (*close)(wf_script *script);
    /* The document of a built-in action; NULL, without a fault, if `name` is none. */
    const wf_value *(*builtin)(wf_setup *setup, wf_diagnostics *diagnostics, const char *name);
} wf_scripting;

struct wf_setup {
    const wf_scripting *scripting;
    const struct wf_extension *extensions;
    const char *root;
    wf_store store;
    wf_bounds bounds;
    const wf_value *snapshot;
    const char *stale_ref; /* the --ref that could not be fetched, so that the snapshot may be old; or NULL */
    const char *refusal;   /* why GitHub would not start the workflow, or NULL */
    wf_schedule_input input;
    const wf_value *machine_env; /* what steps inherit */
    const wf_value *given_env;   /* from --env and its files */
    const wf_value *outside_env; /* both, for code that runs outside a job */
    const wf_value *folders;     /* for remote actions: OWNER/REPO@REF -> folder */
    wf_stubs stubs;
    const wf_value *junit;     /* job id -> patterns */
    const wf_value *runners;   /* label or group -> a request for devices */
    const char *isolation;     /* overrides the jobs' own, or NULL */
    const char *engine;        /* NULL chooses one for each job */
    const wf_value *platforms; /* runner label -> image, or "" for this machine */
    const wf_value *mounts;    /* absolute folders that jobs may write to */
    bool allow_docker;
    wf_net net;
    const char *github_server;   /* where OWNER/REPO is */
    const wf_value *cache_tiers; /* as the settings list them */
    bool publish, no_publish;    /* as the options say */
    unsigned parallel;
    bool strict;
    double monitor_seconds; /* 0 for no samples */
    wf_rerun *rerun;        /* NULL unless it repeats a run */
    wf_debugger debugger;
    wf_record record;
    const char *cache_folder;
    const char *tools_parent;   /* the folder that has RUNNER_TOOL_CACHE, as `tools` */
    const char *carried_images; /* an image store that came in a bundle, or NULL */
    struct wf_cluster *cluster; /* sends jobs to a cluster; NULL runs them here */
    struct wf_submitter_link
        *submitter;       /* on a cluster's node: the way to the wfrun that has the run; else NULL */
    const char *commands; /* there: a private folder for the job's scripts and command files */

    /* These change, and any thread may use them. */
    wf_events events;
    wf_masker *masker; /* only read once jobs run */
    wf_source source;
    struct wf_remotes *remotes;
    wf_timings timings;
    wf_inventory devices;
    wf_supervisors supervisors;
    wf_folder_pool folder_pool;
    wf_alarm cancel, hurry;
    _Atomic(const char *) canceller; /* "by SIGINT", or NULL if the host did not say */
    atomic_uint artifacts;
    atomic_uint tier_failures; /* see wf_tiers */
    atomic_bool cache_grew, left_out, builtin_works;
    atomic_bool script_starved; /* a script has run out of memory, which it can tell only as any error */
    pthread_mutex_t builtins_lock;
    wf_arena builtins_arena;
    struct wf_builtin *builtins;
};

/* For work that the scheduler waits for: the next cancel must end it. */
static inline wf_stop wf_next_cancel(const wf_setup *setup)
{
    return (wf_stop){NULL, WF_CANCELLED, wf_alarm_is_due(&setup->cancel) ? &setup->hurry : &setup->cancel, 0};
}
unsigned wf_next_artifact_id(wf_setup *setup, int job);

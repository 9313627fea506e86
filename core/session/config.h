/* config.h: a run's configuration: what its options, the settings and its source have decided.
 *
 * core/api fills it in before the first job starts. All other code has it as const. A cluster's node is sent
 * the fields that cluster/job_spec.c lists, so a new field that a job reads belongs in that list too. */
#pragma once

#include "net/http.h"
#include "schedule/stub.h"
#include "session/hooks.h"
#include "store/gc.h"

/* The variables by which shells, cron and systemd tell one start from another. */
#define WF_NEW_AT_EACH_START                                                                                 \
    "_ OLDPWD SHLVL XDG_SESSION_ID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID TRIGGER_TIMER_REALTIME_USEC TRIGGER_TIMER_MONOTONIC_USEC"

typedef struct wf_run_config {
    /* What runs. */
    const char *root;         /* of the repository, or else the current folder */
    const wf_value *snapshot; /* git/snapshot.h */
    const wf_value *base;     /* git/base.h; NULL in the rerun of a run that has stored none */
    const char *given_ref;    /* the --ref that the snapshot was taken at, also in an earlier run; or NULL */
    const char *stale_ref; /* the --ref that could not be fetched, so that the snapshot may be old; or NULL */
    const char *refusal;   /* why GitHub would not start the workflow, or NULL */
    wf_schedule_input input;    /* the workflow, its contexts and secrets, and the selected jobs */
    const char *unread_secrets; /* the way to .secrets from the user's folder, if the run has not read it */
    const wf_value *only_tests; /* the names of --test; an empty list runs all tests */
    wf_stubs stubs;
    const wf_value *folders; /* for remote actions: OWNER/REPO@REF -> folder */
    uint64_t bisect_of;      /* the run whose failure this one helps to trace to a commit, or 0 */
    /* In such a run, what its bisect looks for; else NULL. `id` tells that bisect from all others, `job` (a
     * local id) and `step` (a name) have failed, and `tests` has the failed tests' names as keys. */
    const wf_value *search;
    const wf_value *reuse; /* job id -> false for one that a warm run must not reuse */
    bool is_rerun;
    bool warm; /* jobs go on in their machines, or are reused (job/warm/warm.h); never on a cluster's node */
    bool is_repeated; /* by `rerun --repeat` or --until-failure, so no job may be reused */

    /* Environment variables. */
    const wf_value *machine_env; /* what steps inherit */
    const wf_value *given_env;   /* from --env and its files */
    const wf_value *outside_env; /* both, for code that runs outside a job */

    /* Where jobs run. */
    const char *isolation;     /* overrides the jobs' own, or NULL */
    const char *engine;        /* NULL chooses one for each job */
    const wf_value *platforms; /* runner label -> image, or "" for this machine */
    const wf_value *runners;   /* label or group -> a request for devices */
    bool allow_docker;
    bool lasting_caches; /* for YAML jobs (job/places/lasting_caches.h); never on a cluster's node */
    bool has_cluster;    /* jobs may be submitted to one */
    unsigned parallel;

    /* What the user grants isolated jobs. */
    const wf_value *mounts;       /* absolute paths that they may write to */
    const wf_value *shares;       /* absolute paths that they may read */
    const wf_value *host_ports;   /* numbers of ports on this machine's loopback */
    const wf_value *repositories; /* OWNER/REPO patterns and URLs that get the user's git credentials */

    /* What jobs may reach outside this machine. */
    wf_net net;
    const char *github_server;   /* where OWNER/REPO is */
    const wf_value *cache_tiers; /* as the settings list them */
    bool publish, no_publish;    /* as the options say */

    /* How jobs are watched and judged. */
    const wf_value *junit;  /* job id -> patterns */
    double monitor_seconds; /* 0 for no samples */
    bool strict;

    /* Where things are stored. */
    wf_store store;
    wf_bounds bounds;
    wf_record record;           /* this run's id and folders */
    const char *cache_folder;   /* of this repository's cache entries */
    const char *tools_parent;   /* of the stored toolchains and packages */
    const char *carried_images; /* an image store that came in a bundle, or NULL */
    const char *commands;       /* on a cluster's node: a private folder for scripts and command files */

    /* Code that jobs call. */
    const wf_scripting *scripting;
    const struct wf_extension *extensions; /* the host's actions and primitives */
    wf_debugger debugger;
} wf_run_config;

/* api.h: what core/api gives the command line beyond wfrun.h. None of it is promised to other programs.
 *
 * core/api implements wfrun.h. An engine is one repository as one user sees it: its root, the settings, the
 * state folder and the environment. A request is one set of options on its way to a run, a plan or a check:
 * it takes the snapshot, loads the workflow and makes the contexts. internal.h has the inside of both.
 *
 *   engine.c           wf_engine_new, and what an engine knows
 *   settings.c         config.yml and .wfrun.yml, and what a repository may not set
 *   slurm_settings.c   the setting `slurm`
 *   tier_settings.c    the setting `cache-tiers`
 *   extensions.c       the host's own actions and primitives
 *
 *   request.c          checks the options, and makes a run's configuration from them
 *   run_values.c       reads --job, --action, --platform, --device and the like
 *   grants.c           reads --share, --mount, --host-port and the settings that grant such things
 *   given_values.c     reads --input, --env, --var, --secret, their files, and --payload
 *   inherited_env.c    which of the user's variables steps inherit
 *   secrets.c          asks the host for secrets
 *   snapshot.c         takes the snapshot, of the working tree or of --ref
 *   pull_request.c     has the snapshot test a pull request's merge, or the default branch
 *   load.c             loads the workflow
 *   event_workflows.c  loads the workflows of a folder that push or pull_request starts
 *   job_names.c        what --job means among those
 *   trigger.c          chooses the event, and makes the `github` and `inputs` contexts
 *   base.c             chooses what the source is compared with
 *   missing.c          refuses a run that lacks a called workflow or, with --offline, anything else
 *   listener.c         delivers events to the host
 *
 *   run.c              a run's handle: wf_run_new, _start, _dispatch, _cancel and _free
 *   prepare.c          the order of all that comes before the first job
 *   record.c           what a new run's record and "run.start" event say
 *   result.c           wf_run_result and wf_run_extract
 *   rerun.c            a rerun's source and the number of its attempt
 *   rerun_options.c    which settings and options a rerun takes over
 *   only_tests.c       which jobs --test leaves to run
 *   probe.c            the source of a run that `wfrun bisect` makes
 *   guard.c            what a run from a bundle or from GitHub is kept from
 *   cluster.c          opens the executor of --executor
 *   cluster_worker.c   runs one job on a cluster's node
 *
 *   check_plan_eval.c  wf_check, wf_plan and wf_eval
 *   fetch.c            `wfrun fetch`
 *   if_changed.c       whether --if-changed may skip a run
 *   run_inputs.c       what a run reads of the user's files, for `wfrun watch`
 *   value.c            wf_value_type and wf_value_json */
#pragma once

#include "api/probe.h"
#include "api/settings.h"
#include "git/mirror/mirror.h"
#include "rerun/rerun.h"

/* engine.c */

const char *wf_engine_cwd(const wf_engine *engine);
/* Gives the repository's root, or else the current folder. */
const char *wf_engine_root(const wf_engine *engine);
bool wf_engine_is_repository(const wf_engine *engine);
/* Gives the user's environment, in which HOME and PATH are always set. */
const wf_value *wf_engine_environment(const wf_engine *engine);
const char *wf_engine_login(const wf_engine *engine);
/* Gives XDG_CONFIG_HOME, or its default. */
const char *wf_engine_config_home(const wf_engine *engine);
/* Gives the path of the wfrun program, or NULL if the host has named none. */
const char *wf_engine_program(const wf_engine *engine);
const wf_store *wf_engine_store(const wf_engine *engine);
const wf_settings *wf_engine_settings(const wf_engine *engine);
/* A guarded engine runs someone else's code, which gets no value file that the user has not named. */
bool wf_engine_is_guarded(const wf_engine *engine);
void wf_engine_set_guarded(wf_engine *engine, bool is_guarded);

/* Tells whether an event (may be NULL) runs all the workflows of a folder that it starts, rather than one. */
bool wf_event_starts_all(const char *event);

/* Requests, for commands that load a workflow without running it. */

typedef struct wf_request wf_request;

/* Reads the options. Free the request also after a failure; *out may then be NULL. */
WF_MUST_USE int wf_request_new(wf_request **out, const wf_engine *engine, const wf_options *options,
                               wf_error *err);
/* Lets the request use the network, unless it is offline. Until then it reads only what the mirrors hold. */
void wf_request_connect(wf_request *request);
/* Takes the snapshot, from which files are read from then on. */
WF_MUST_USE int wf_request_snapshot(wf_request *request, wf_error *err);
/* Has wf_request_load pass over the Lua workflows that YAML calls, since loading Lua runs it. */
void wf_request_skip_lua(wf_request *request);
/* Loads the workflow and emits its diagnostics; with `lint`, also those about its doubtful parts. */
WF_MUST_USE int wf_request_load(wf_request *request, const char *path, bool lint, wf_error *err);
/* Give the workflow and the snapshot, or NULL before they are there. */
const wf_workflow *wf_request_workflow(const wf_request *request);
const wf_value *wf_request_get_snapshot(const wf_request *request);
/* Delivers the waiting events, and gives the result of work that has ended in `status`. It masks the message,
 * the one thing that leaves the library other than as an event. Accepts NULL. */
WF_MUST_USE int wf_request_finish(wf_request *request, int status, wf_error *err);
/* Delivers the events that are left, and frees the request. Accepts NULL. */
void wf_request_free(wf_request *request);

/* Requests, for `wfrun repro`, which learns the commit only after it has made the request. */

wf_mirrors *wf_request_mirrors(wf_request *request);
/* Gives the JSON of --payload, or NULL. */
const wf_value *wf_request_payload(const wf_request *request);
/* Has wf_request_snapshot take this commit. `fetched` describes it in a mirror, or is NULL. The workflow is
 * then loaded as someone else's if the engine is guarded. */
void wf_request_use_commit(wf_request *request, const char *commit, const wf_value *fetched);
/* Gives the request a commit's snapshot, in place of wf_request_snapshot. */
void wf_request_use_snapshot(wf_request *request, const wf_value *snapshot);
/* Has refs mean the commits that these "remote" events give. */
void wf_request_pin(wf_request *request, const wf_value *events);
/* Delivers no further event. */
void wf_request_mute(wf_request *request);

/* run.c */

/* What a run can be given beyond wf_options: to repeat an earlier one, or to stop for a person. */
typedef struct wf_private_options {
    const wf_rerun_options *rerun; /* or NULL; it must last as long as the run */
    wf_debugger debugger;
    bool is_nightly;        /* --cron */
    const char *last_green; /* the commit of the last green night, or NULL */
    const wf_probe *probe;  /* or NULL */
    const wf_value *flags;  /* words for the run's record, of the options that only the command line obeys */
    /* A real push of the commit that `ref` names, or NULL: {ref, before, repository, base}. `ref` and
     * `before` are the remote's. For a new ref, `base` is where its new commits start; it is absent if all
     * are new. */
    const wf_value *push;
    /* Called just before the run is stored. From then on only a cancel leaves its record whole. May
     * be NULL. */
    void (*before_storing)(wf_run *run);
    /* The cells to start with, as a list of {id, name}, or NULL. It must last as long as the run. */
    const wf_value *failed_before;
    /* From wf_preview_source, in place of a new snapshot; or NULL. It must last as long as the run. */
    const wf_value *source;
    /* Called with `user` once the run has its snapshot, and before it loads anything. May be NULL. */
    void (*after_snapshot)(void *user, wf_run *run);
    void *user;
} wf_private_options;

/* Call it between wf_run_new and wf_run_start. */
void wf_run_set_private_options(wf_run *run, const wf_private_options *private_options);

/* rerun_options.c: what a rerun takes over from the earlier run, before it has a request. */

/* Gives *engine the settings and value files of the earlier run's repository, wherever the user is now. It
 * may replace *engine and free the old one, also if it fails. */
WF_MUST_USE int wf_engine_enter_run(wf_engine **engine, const wf_rerun_options *options, wf_error *err);
/* Adds the earlier run's stored options to `flags`, a map of flag -> list of arguments, with "" for a switch.
 * Those that are there already win. Fails if a value that was not stored cannot be had again. */
WF_MUST_USE int wf_add_stored_flags(wf_value *flags, wf_arena *arena, const wf_engine *engine,
                                    const wf_rerun_options *options, wf_error *err);

/* if_changed.c */

/* What the events of a run that has ended say about its dependencies. */
typedef struct wf_ended_run {
    uint64_t id;
    const wf_value *jobs;    /* each with its "container" events as `containers` */
    const wf_value *remotes; /* its "remote" events */
    bool inherits_env;       /* --inherit-env */
} wf_ended_run;

/* Gives what a run depended on beside its commit and flags; NULL if that cannot be compared later. */
const wf_value *wf_run_dependencies(wf_arena *arena, const wf_engine *engine, const wf_ended_run *run);
/* Tells whether a run with these options would have the commit and the dependencies of `green`, which is
 * {commit, dirty, used}. Any doubt is a change, and is left for the run itself to report. */
bool wf_is_unchanged(const wf_engine *engine, const char *path, const wf_options *options,
                     const wf_value *green);

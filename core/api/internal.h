/* internal.h: the inside of an engine, a request and a run, for the files of this folder. */
#pragma once

#include "api/api.h"
#include "api/listener.h"
#include "api/run_values.h"
#include "cluster/submit.h"
#include "model/loader.h"
#include "model/schema.h"
#include "remote/remote.h"

#include <stdatomic.h>

struct wf_engine {
    wf_arena arena;
    const char *cwd;
    const char *root; /* of the repository, or else the current folder */
    bool is_repository;
    bool is_guarded; /* it runs someone else's code, which gets no value file that was not named */
    const wf_value *environment; /* HOME and PATH are always set */
    const char *login;
    const char *config_home;
    const char *program; /* the wfrun command, or NULL */
    wf_store store;
    wf_settings settings;
    const wf_value *info; /* for wf_engine_info */
    atomic_uint users;    /* the host, and each of its runs */
    _Atomic(struct wf_extension *) extensions;
};

struct wf_request {
    wf_arena arena;
    const wf_engine *engine;
    wf_listener listener;
    wf_stop cancel; /* for the work before the jobs */

    /* From the options. */
    const char *event, *ref, *executor; /* or NULL */
    bool is_nightly;                    /* the event is `schedule` unless the workflow lacks that trigger */
    const char *text;                   /* of the workflow, or NULL to read its file */
    bool is_for_folder;                 /* it runs the workflows of a folder that the event starts */
    bool ignores_filters;
    unsigned parallel;      /* 0 if not given */
    const char *last_green; /* as in wf_private_options */
    const wf_value *push;   /* as in wf_private_options */
    const wf_value *source; /* as in wf_private_options */
    const wf_probe *probe;  /* as in wf_private_options */
    wf_run_values given;

    /* Made on the way to the run. */
    wf_run_config config;
    wf_session *session;
    wf_diagnostics diagnostics;
    wf_loader loader;
    wf_filter filter;          /* --matrix */
    wf_value *github;          /* the context, or NULL until the event is chosen */
    const wf_value *workflows; /* of the folder, as "run.start" lists them; or NULL */
    const char *range_text;    /* what their filters looked at, in words; or NULL */
    wf_remotes *remotes;
    const wf_rerun_options *rerun_options; /* NULL unless it repeats a run */
    wf_rerun *rerun;
    wf_cluster *cluster;     /* NULL runs all jobs on this machine */
    const wf_value *fetched; /* what `ref` means in a mirror, or NULL */
    wf_value *repo_info;     /* of the commit that runs (git/repo_info.h), or NULL until it is read */
    wf_value *range;         /* of a push or pull request (git/event_facts.h), or NULL */
};

typedef enum wf_run_state {
    WF_RUN_NEW,
    WF_RUN_REFUSED,  /* wf_run_start has failed */
    WF_RUN_PREPARED, /* wf_run_start has succeeded. The jobs start at the first wf_run_dispatch */
    WF_RUN_STARTED,  /* the run's thread has not been joined yet */
    WF_RUN_ENDED
} wf_run_state;

enum { WF_MAX_CAUSE = 200 };

struct wf_run {
    wf_engine *engine;
    wf_request *request;
    const char *path; /* of the workflow */
    wf_private_options private_options;
    wf_value *description; /* the record so far */
    wf_value *result;      /* owned; gathered from the events */
    pthread_t thread;
    wf_run_state state;
    atomic_int verdict;
    atomic_bool is_busy; /* inside a call that may call the host */
    bool free_pending;   /* the host has freed it during that call */
    atomic_flag has_cause;
    char cause[WF_MAX_CAUSE]; /* the first that the host gave for a cancel */
};

/* The engine and its settings. */

/* Adds a user of the engine, who ends with wf_engine_free. */
wf_engine *wf_engine_keep(wf_engine *engine);
/* Reads the user's settings, and then the repository's over them. */
WF_MUST_USE int wf_settings_read(wf_engine *engine, wf_error *err);

extern const wf_schema wf_slurm_schema;
/* Gives `base` with one file's `slurm` over it, and checks the latter. Only the user's own file
 * is `trusted`. */
const wf_value *wf_slurm_settings_read(wf_diagnostics *diagnostics, const wf_value *base,
                                       const wf_value *written, bool trusted);

/* Making a request. */

/* Refuses options of a version that this library does not know. Accepts NULL. */
WF_MUST_USE int wf_check_options_version(const wf_options *options, wf_error *err);
/* Makes a request as wf_request_new does, for the workflow or the folder of workflows at `path`. */
WF_MUST_USE int wf_request_new_for(wf_request **out, const wf_engine *engine, const char *path,
                                   const wf_options *options, wf_error *err);
/* Makes the loader that reads the request's workflow and all that it uses. */
wf_loader wf_request_loader(wf_request *request);
/* Makes the context for fetching before the jobs. Its progress goes to the host at once, and its warnings
 * into the run. */
wf_fetch_context wf_request_fetch_context(wf_request *request, wf_error *err);

/* Gives the remote of a snapshot that is of a partial clone. */
wf_promisor wf_request_promisor(wf_request *request);
/* Makes a snapshot the request's source, and fetches what a partial clone lacks of its files. */
WF_MUST_USE int wf_request_set_snapshot(wf_request *request, const wf_value *snapshot, wf_error *err);
/* Sets `repo_info`, unless a snapshot has done so or the root is no repository. */
WF_MUST_USE int wf_request_read_repository(wf_request *request, wf_error *err);

/* The stages of a request, in the order in which wf_run_prepare takes them. api.h has those for taking
 * the snapshot and loading the workflow. */

/* Takes the earlier run's source, and the commits that its refs meant, in place of wf_request_snapshot. */
WF_MUST_USE int wf_request_use_earlier_source(wf_request *request, wf_error *err);
/* Makes the request a probe's, and takes its source in place of wf_request_snapshot. */
WF_MUST_USE int wf_request_use_probe(wf_request *request, const wf_probe *probe, wf_error *err);
/* Keeps an imported run from the user's tokens, caches and tools. Does nothing if `imported` is NULL. */
WF_MUST_USE int wf_request_guard(wf_request *request, const wf_value *imported, wf_error *err);
/* Gives the absolute path under which the workflow is loaded, with the links in its folder's
 * path resolved. */
const char *wf_request_workflow_path(wf_request *request, const char *path);
/* Loads the workflow as wf_request_load does, from the commit that its event tests. */
WF_MUST_USE int wf_request_load_for_event(wf_request *request, const char *path, wf_error *err);
/* Loads, as the request's workflow, those of a folder that the event starts. */
WF_MUST_USE int wf_request_load_folder(wf_request *request, const char *path, wf_error *err);
/* Loads the set that another request has chosen. `listed` is its `workflows`. */
WF_MUST_USE int wf_request_load_listed(wf_request *request, const char *folder, const wf_value *listed,
                                       wf_error *err);
/* Says which commit a pull request's run tests, if that has other files than the user. */
void wf_request_explain_commit(wf_request *request, const char *path);
/* Emits the diagnostics of a load. Fails if the load was cut short, but not for what they say. */
WF_MUST_USE int wf_request_emit_diagnostics(wf_request *request, wf_diagnostics *diagnostics, wf_error *err);
/* Fails because the workflow at `path` has these errors. */
WF_MUST_USE int wf_request_fail_invalid(wf_request *request, const wf_diagnostics *diagnostics,
                                        const char *path, wf_error *err);
/* Gives the event that is asked for, or else the one for the loaded workflow. */
const char *wf_request_event(const wf_request *request);
/* For an event on a pull request, has the snapshot test the merge or the default branch. Does nothing if that
 * is decided already. */
WF_MUST_USE int wf_request_choose_commit(wf_request *request, const char *event, wf_error *err);
/* Adds the secrets that the loaded workflow names and the host has. */
WF_MUST_USE int wf_request_ask_secrets(wf_request *request, wf_error *err);
/* Chooses the event and makes `github`, unless the request has that already. */
WF_MUST_USE int wf_request_make_github(wf_request *request, wf_error *err);
/* Gives each member of a set those of the given inputs that it has. */
WF_MUST_USE int wf_request_give_inputs(wf_request *request, wf_error *err);
/* Chooses the event and makes the contexts. Without `need_inputs`, required inputs may be missing if none at
 * all was given. */
WF_MUST_USE int wf_request_trigger(wf_request *request, bool need_inputs, wf_error *err);
/* Sets the configuration's `base`, and on a night WFRUN_LAST_GREEN. Call it after wf_request_trigger. */
void wf_request_choose_base(wf_request *request);
/* Sets *reason to NULL if the event in `github` would start a workflow with these triggers, or else to a
 * sentence that names the filter. Uncommitted work counts only if the request has a snapshot. */
WF_MUST_USE int wf_request_filter(const char **reason, wf_request *request, const wf_value *triggers,
                                  wf_error *err);
/* Describes what is pushed, as in "3 commits since origin/main, 12 files". NULL for an event without commits.
 */
const char *wf_request_describe_range(wf_request *request);
/* Fails, after a diagnostic for each, if a called workflow is not to be had or, offline, if anything that the
 * run needs is missing. With `lenient` these are only warnings. */
WF_MUST_USE int wf_request_check_needs(wf_request *request, const char *path, bool lenient, wf_error *err);
/* Lists the selected jobs and their cells, as far as they are known before any has run. */
WF_MUST_USE int wf_request_plan(const wf_value **jobs, wf_request *request, wf_error *err);
/* Opens the executor that the options name. Does nothing unless that is a cluster's. */
WF_MUST_USE int wf_request_open_executor(wf_request *request, wf_error *err);
/* Gives a rerun the earlier run's github.run_id and run_number, as GitHub does, and the next attempt. */
void wf_request_number_attempt(wf_request *request);

/* A run. */

/* Tells whether the run only opens a shell in a failed job of an earlier run. */
bool wf_run_reopens_job(const wf_run *run);
/* Does all that comes before the first job. */
WF_MUST_USE int wf_run_prepare(wf_run *run, wf_error *err);
/* Gives the run its id and folder, stores its record and emits "run.start". */
WF_MUST_USE int wf_run_begin_record(wf_run *run, const wf_value *plan, wf_error *err);
/* Keeps what wf_run_result needs of an event. */
void wf_run_add_to_result(wf_run *run, const wf_value *event);

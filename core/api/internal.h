/* internal.h: the inside of an engine, a request and a run, for the files of this folder. */
#pragma once

#include "api/listener.h"
#include "api/private.h"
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
    const char *program;
    wf_store store;
    wf_settings settings;
    const wf_value *info;
    atomic_uint users;
    _Atomic(struct wf_extension *) extensions;
};

/* Adds a user, who ends with wf_engine_free. */
wf_engine *wf_engine_keep(wf_engine *engine);

/* Reads the user's settings, and then the repository's over them. */
WF_MUST_USE int wf_settings_read(wf_engine *engine, wf_error *err);

struct wf_request {
    wf_arena arena;
    const wf_engine *engine;
    wf_listener listener;
    wf_stop cancel; /* for the work before the jobs */
    const char *event, *ref, *executor;
    bool is_night;     /* the event is `schedule` unless the workflow lacks that trigger */
    const char *text;  /* of the workflow, or NULL */
    unsigned parallel; /* as the options say */
    wf_run_values given;
    wf_run_config config;
    wf_session *session;
    wf_diagnostics diagnostics;
    wf_loader loader;
    wf_filter filter;
    wf_value *github;
    wf_remotes *remotes;
    const wf_rerun_options *rerun_options; /* NULL unless it repeats a run */
    wf_rerun *rerun;
    wf_cluster *cluster;     /* NULL runs all jobs on this machine */
    const wf_value *fetched; /* what `ref` means in a mirror, or NULL */
    wf_value *facts;         /* of the commit that runs (git/facts.h), or NULL until they are read */
};

WF_MUST_USE int wf_check_options_version(const wf_options *options, wf_error *err);
/* For work before the jobs. Its progress goes to the host at once, and its warnings into the run. */
wf_fetch_context wf_request_fetch_context(wf_request *request, wf_error *err);
/* Chooses the event and makes the contexts. */
WF_MUST_USE int wf_request_trigger(wf_request *request, bool need_inputs, wf_error *err);
WF_MUST_USE int wf_request_plan(const wf_value **jobs, wf_request *request, wf_error *err);
/* For a loaded workflow: adds the secrets that it names and the host has. */
WF_MUST_USE int wf_request_ask_secrets(wf_request *request, wf_error *err);

/* fetch.c */

/* For a request that has its event. Fails, after a fault for each, if a called workflow is not to be had or,
 * offline, if anything that the run needs is missing. With `lenient` these are only warnings. */
WF_MUST_USE int wf_request_check_needs(wf_request *request, const char *path, bool lenient, wf_error *err);

/* rerun.c */

/* For prepare.c, in place of wf_request_snapshot: takes the earlier run's source, and the commits that its
 * refs meant. */
WF_MUST_USE int wf_request_use_earlier_source(wf_request *request, wf_error *err);
/* Once the run has its source: keeps an imported one from what is the user's. `imported` may be NULL. */
WF_MUST_USE int wf_request_guard(wf_request *request, const wf_value *imported, wf_error *err);
/* Gives the run the earlier one's github.run_id and run_number, as GitHub does, and the next attempt. */
void wf_request_number_attempt(wf_request *request);

/* cluster.c */

/* For a loaded workflow. Does nothing unless the options name a cluster. */
WF_MUST_USE int wf_request_open_executor(wf_request *request, const char *path, wf_error *err);

/* slurm_settings.c */

extern const wf_schema wf_slurm_schema;
/* `earlier` with a file's checked `slurm` over it. Only the user's own file is `trusted`. */
const wf_value *wf_slurm_settings_read(wf_diagnostics *diagnostics, const wf_value *earlier,
                                       const wf_value *written, bool trusted);

enum { WF_MAX_CAUSE = 200 };

struct wf_run {
    wf_engine *engine;
    wf_request *request;
    const char *path;
    wf_private_options private_options;
    wf_value *description; /* the record so far */
    wf_value *result;      /* owned; gathered from the events */
    pthread_t thread;
    enum { WF_RUN_NEW, WF_RUN_REFUSED, WF_RUN_PREPARED, WF_RUN_STARTED, WF_RUN_ENDED } state;
    atomic_int verdict;
    atomic_bool is_busy; /* inside a call that may call the host */
    bool is_doomed;      /* the host has freed it meanwhile */
    atomic_flag has_cause;
    char cause[WF_MAX_CAUSE];
};

bool wf_run_reopens_job(const wf_run *run);
/* prepare.c: all that comes before the first job. */
WF_MUST_USE int wf_run_prepare(wf_run *run, wf_error *err);
/* result.c: keeps what wf_run_result needs of an event. */
void wf_run_note(wf_run *run, const wf_value *event);

/* request.h: the steps from options to a run, which check, plan and eval also take part of. */
#pragma once

#include "api/listener.h"
#include "api/run_values.h"
#include "cluster/submit.h"
#include "model/loader.h"
#include "remote/remote.h"
#include "rerun/rerun.h"

typedef struct wf_request {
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
} wf_request;

WF_MUST_USE int wf_check_options_version(const wf_options *options, wf_error *err);
/* Reads the options. Free the request also after a failure; *out may then be NULL. */
WF_MUST_USE int wf_request_new(wf_request **out, const wf_engine *engine, const wf_options *options,
                               wf_error *err);
/* Lets the request use the network, unless it is offline. Until then it reads only what the mirrors hold. */
void wf_request_connect(wf_request *request);
/* For work before the jobs. Its progress goes to the host at once, and its warnings into the run. */
wf_fetch_context wf_request_fetch_context(wf_request *request, wf_error *err);
/* From here on, files are read from the snapshot. */
WF_MUST_USE int wf_request_snapshot(wf_request *request, wf_error *err);
/* Loads setup.input.workflow and reports its faults; with `lint`, the doubtful parts too. */
WF_MUST_USE int wf_request_load(wf_request *request, const char *path, bool lint, wf_error *err);
/* Chooses the event and makes the contexts. */
WF_MUST_USE int wf_request_trigger(wf_request *request, bool need_inputs, wf_error *err);
WF_MUST_USE int wf_request_plan(const wf_value **jobs, wf_request *request, wf_error *err);
/* For a loaded workflow: adds the secrets that it names and the host has. */
WF_MUST_USE int wf_request_ask_secrets(wf_request *request, wf_error *err);
/* Delivers the waiting events, and gives the result of work that has ended in `status`. It masks the message,
 * the one thing that leaves the library other than as an event. Accepts NULL. */
WF_MUST_USE int wf_request_finish(wf_request *request, int status, wf_error *err);
/* Delivers the events that are left. Accepts NULL. */
void wf_request_free(wf_request *request);

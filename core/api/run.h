/* run.h: the inside of a run's handle. */
#pragma once

#include "api/rerun.h"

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

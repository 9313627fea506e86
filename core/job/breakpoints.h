/* breakpoints.h: stops a job so that a person can look around in it. */
#pragma once

#include "job/exec.h"
#include "session/hooks.h"

/* A paused job, as the debugger sees it. */
typedef struct wf_pause {
    enum { WF_AT_BREAK, WF_AT_FAILURE, WF_ON_REOPEN } kind;
    const char *job, *step;       /* their names, masked */
    wf_exec_context exec_context; /* its stop holds once the job or the run is cancelled */
    const char *shell;            /* an interactive one that the place has */
    const char *command;          /* a program that does what the step does, also in $WFRUN_STEP; or NULL */
    int wake;                     /* an event descriptor that ends the wait in wf_run_dispatch */
} wf_pause;

struct wf_workflow;

/* Fails if a break names no step of the workflow or of those that it calls. */
WF_MUST_USE int wf_debugger_check(const wf_debugger *debugger, const struct wf_workflow *workflow,
                                  wf_error *err);

/* breakpoints.h: stops a job so that a person can look around in it. */
#pragma once

#include "job/exec.h"
#include "session/hooks.h"

typedef struct wf_pause {
    enum { WF_AT_BREAK, WF_AT_FAILURE, WF_ON_REOPEN } kind;
    const char *job, *step;       /* masked */
    wf_exec_context exec_context; /* its stop holds once the job or the run is cancelled */
    const char *shell;            /* an interactive one that the place has */
    const char
        *command; /* a program that does what the step does, also in $WFRUN_STEP; NULL if there is none */
    int wake;     /* an event descriptor that ends the wait in wf_run_dispatch */
} wf_pause;

struct wf_frame;
struct wf_step_run;

/* Fails if a break names no step of the workflow or of those that it calls. */
struct wf_workflow;
WF_MUST_USE int wf_debugger_check(const wf_debugger *debugger, const struct wf_workflow *workflow,
                                  wf_error *err);
void wf_pause_before(struct wf_step_run *run);
/* For a step that has its conclusion. Returns whether to try it again. */
bool wf_pause_after(struct wf_step_run *run);
/* In a kept job, at the scene of its failure. */
WF_MUST_USE int wf_pause_in_kept_job(struct wf_frame *frame, wf_error *err);

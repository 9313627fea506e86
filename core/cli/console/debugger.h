/* debugger.h: --break, --shell-on-failure and `wfrun shell`. A job that pauses waits for the main thread. */
#pragma once

#include "cli/cli.h"
#include "job/breakpoints.h"

typedef struct debugger {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const wf_pause *waiting; /* the one whose turn it is */
    bool answered;
    wf_debug_action choice;

    wf_debugger hooks;

    bool is_visit;
    const char *const *command; /* for a visit; NULL for a shell */
    int status;                 /* of a visit; negative until there is one */
} debugger;

/* Reads the flags; those that stop a run need a terminal. `again` may be NULL. */
WF_MUST_USE int debugger_init(debugger *d, cli *c, const struct wf_rerun_options *rerun, wf_error *err);
bool debugger_is_wanted(debugger *d);
/* Hands the terminal to the job that waits, until the person is done. */
void debugger_serve(debugger *d);

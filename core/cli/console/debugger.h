/* debugger.h: --break, --shell-on-failure and `wfrun shell`. A job that pauses waits for the main thread. */
#pragma once

#include "cli/cli.h"
#include "job/breakpoints.h"

/* Where the threads of paused jobs meet the main thread, one job at a time. */
typedef struct debugger {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const wf_pause *waiting; /* the pause whose turn it is */
    bool answered;
    wf_debug_action action; /* the answer */

    wf_debugger hooks; /* for the run */

    /* For `wfrun shell`, which reopens a failed job. */
    bool is_reopening;
    const char *const *command; /* NULL for an interactive shell */
    int status;                 /* the command's exit status; negative until there is one */
} debugger;

/* Reads the flags; those that stop a run need a terminal. `rerun` may be NULL. */
WF_MUST_USE int debugger_init(debugger *debug, cli *c, const struct wf_rerun_options *rerun, wf_error *err);
/* Tells whether a job has paused and waits for debugger_serve. */
bool debugger_is_wanted(debugger *debug);
/* Hands the terminal to the job that waits, until the user is done. */
void debugger_serve(debugger *debug);

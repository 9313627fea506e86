/* debugger.h: --break, --shell-on-failure and `wfrun shell`. A job that pauses waits for the main thread. */
#pragma once

#include "cli/cli.h"
#include "run/pause.h"

typedef struct debugger {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const wf_pause *waiting; /* the one whose turn it is */
    bool answered;
    wf_choice_made choice;

    const char *const *command; /* for a visit; NULL for a shell */
    int status;                 /* of a visit; negative until there is one */
} debugger;

/* Fills in `hooks` from the flags. Those that stop a run need a terminal. */
WF_MUST_USE int debugger_init(debugger *d, wf_debugger *hooks, const cli *c, wf_error *err);
bool debugger_is_wanted(debugger *d);
/* Hands the terminal to the job that waits, until the person is done. */
void debugger_serve(debugger *d);

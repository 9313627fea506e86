/* hooks.h: how a job calls up into the folders above it: into Lua, and to a person at a breakpoint. */
#pragma once

#include "model/action.h"

typedef struct wf_session wf_session;
typedef struct wf_step_run wf_step_run;
typedef struct wf_api_call wf_api_call; /* job/github/api.h */

/* A Lua state, in which a job's functions run. */
typedef struct wf_script wf_script;

/* One call of a Lua function of the workflow. */
typedef struct wf_script_call {
    enum { WF_CALL_STEP, WF_CALL_CONDITION, WF_CALL_DEFERRED } kind;
    const wf_value *function; /* NULL for a deferred one */
    wf_step_run *step;        /* NULL for a job's condition */
    const wf_scope *scope;
    const wf_stop *stop;

    /* Results. */
    bool answer;
    int exit_code;
} wf_script_call;

/* All that the folders below lua/ know of Lua. lua/scripting.c implements it. */
typedef struct wf_scripting {
    /* Makes a call. Creates *script on first use, and sets it to NULL if the function cannot be stopped. */
    int (*call)(wf_script **script, wf_session *session, wf_script_call *call, wf_error *err);
    /* Makes the latest deferred function the one to call. False if none is left, or `script` is NULL. */
    bool (*take_deferred)(wf_script *script);
    /* Sets the answer of a call to GitHub's API. Creates *script, which serves nothing else, on first use. */
    int (*answer)(wf_script **script, wf_session *session, wf_api_call *call, wf_error *err);
    void (*close)(wf_script *script);
    /* Gives the document of a built-in action; NULL, without a diagnostic, if there is none of that name. */
    const wf_value *(*builtin)(wf_session *session, wf_diagnostics *diagnostics, const char *name);
} wf_scripting;

/* What the user wants a paused job to do next. */
typedef enum wf_debug_action { WF_CONTINUE, WF_RETRY, WF_ABORT } wf_debug_action;

struct wf_pause; /* job/breakpoints.h */

/* Where jobs pause, for --break, --shell-on-failure and `wfrun shell`, and who takes over then. */
typedef struct wf_debugger {
    /* Called on the job's thread, by several at once if need be. */
    wf_debug_action (*pause)(void *user, const struct wf_pause *pause);
    void *user;
    bool on_failure;
    const wf_value *breaks; /* steps, as wf_step_index takes them */
} wf_debugger;

/* extension.h: the actions and primitives that the host has added, and the calls to them. */
#pragma once

#include "job/exec.h"
#include "session/hooks.h"

/* An action or primitive of the host's. It never changes, and the list only grows at its head. */
typedef struct wf_extension {
    struct wf_extension *next;
    bool is_action;
    wf_call_cb callback;
    void *user;
    char name[];
} wf_extension;

/* Finds an action or a primitive by name; NULL if there is none. As in `uses`, an action's name may have any
 * case. */
const wf_extension *wf_extension_find(const wf_extension *list, const char *name, bool is_action);

/* One call of an extension, which wfrun.h lets the host read and answer. */
struct wf_call {
    const wf_extension *extension;
    wf_arena *arena;
    const wf_value *input, *contexts;
    const wf_stop *stop;
    wf_stream output;

    /* Results. */
    wf_value *outputs;
    const wf_value *returned;
};

/* Prepares a call. Copies all that it will read of the step, so that a pool's worker can let go
 * of the step. */
wf_call wf_call_prepare(const wf_extension *extension, const wf_value *input, wf_step_run *run,
                        const wf_exec_context *exec_context, wf_arena *arena);
/* Calls the host. */
WF_MUST_USE int wf_call_make(wf_call *call, wf_error *err);
/* Gives a step the outputs that the host has set in a call. */
void wf_call_set_outputs(const wf_call *call, wf_step_run *run);

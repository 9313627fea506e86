/* action.h: an action's manifest. */
#pragma once

#include "model/workflow.h"

typedef enum wf_action_kind {
    WF_ACTION_COMPOSITE,
    WF_ACTION_JAVASCRIPT,
    WF_ACTION_DOCKER,
    WF_ACTION_BUILTIN,
    WF_ACTION_HOST /* registered by the program that embeds the library */
} wf_action_kind;

/* When a part of an action runs: before the job's steps, as its step, or after the job's steps. */
typedef enum wf_stage { WF_PRE, WF_MAIN, WF_POST } wf_stage;

typedef struct wf_action {
    wf_action_kind kind;
    const char *folder;
    const wf_value *inputs;  /* name -> {default, deprecationMessage} */
    const wf_value *outputs; /* name -> {value} */
    wf_steps steps;
    const wf_value *entry[3];  /* by stage: a script's path, an entrypoint, or a built-in action's function */
    wf_condition condition[3]; /* of pre and post */
    bool takes_any_input;
    const struct wf_extension *extension; /* of a WF_ACTION_HOST */
    const wf_value *runs;                 /* of a container action: its image, args and env */
} wf_action;

/* Builds an action from a manifest's document, or from a built-in action's table. Returns NULL after an
 * error. */
wf_action *wf_action_build(wf_diagnostics *diagnostics, const wf_value *document, wf_dialect dialect);

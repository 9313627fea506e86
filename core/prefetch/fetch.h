/* fetch.h: a survey under way. remote_survey.c finds what is needed, and remote_needs.c sees to it. */
#pragma once

#include "prefetch/walk.h"

typedef struct wf_prefetch {
    wf_fetch_context *fetch;
    wf_prefetch_goal goal;
    wf_stubs stubs;
    wf_value *needs; /* by kind and name, and all else that tells two apart */
    size_t visits;
    size_t inner_steps; /* of the composite actions inside the job's step that is being surveyed */
} wf_prefetch;

/* A job's cell, or an action inside it, as far as it is known before the run. A context that is absent is
 * not. */
typedef struct wf_planned_job {
    wf_cell cell;
    const char *root;       /* what $/ means */
    const wf_value *image;  /* the job's container, or NULL */
    bool on_host;           /* neither in an image nor in the sandbox */
    bool *tools_may_change; /* an earlier step, or the job's env, may have put other tools on the PATH */
    int depth;
} wf_planned_job;

/* Enters what `status` and the errand's error say. The first entry for a key stands. */
wf_value *wf_need_settle(wf_prefetch *s, const char *kind, const char *name, const char *key, wf_pos pos,
                         int status);
void wf_need_unknown(wf_prefetch *s, const char *kind, const char *name, wf_pos pos, const char *why);
/* A tree's value, or NULL if only the run can tell. */
const wf_value *wf_planned_job_value(wf_arena *arena, const wf_planned_job *at, const wf_value *tree);

/* Gives the root from which the repository can be read, or NULL. */
const char *wf_need_repository(wf_prefetch *s, const char *kind, const wf_value *uses,
                               const wf_reference *reference);
/* `container` is an image's name or {image, credentials}, with expressions. Gives its value, or NULL for
 * none. */
const wf_value *wf_need_image(wf_prefetch *s, const wf_planned_job *at, const wf_value *container);
void wf_need_checkout(wf_prefetch *s, const wf_planned_job *at, const wf_step *step);
void wf_need_toolchain(wf_prefetch *s, const wf_planned_job *at, const wf_step *step,
                       const wf_action *action);

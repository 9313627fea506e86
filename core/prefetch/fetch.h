/* fetch.h: gets or looks for each requirement that walk.c finds, and lists it with its state. */
#pragma once

#include "prefetch/walk.h"

/* One walk over a workflow. */
typedef struct wf_prefetch {
    wf_fetch_context *fetch;
    const wf_run_config *config;
    wf_prefetch_goal goal;
    wf_stubs stubs;
    wf_value *requirements; /* by kind and name, and all else that tells two apart */
    size_t walked;          /* cells and steps so far */
    size_t inner_steps;     /* of the composite actions inside the job's step that is being walked */
} wf_prefetch;

/* A job's cell, or an action inside it, as far as it is known before the run. A context that the cell lacks
 * is not known yet. */
typedef struct wf_planned_job {
    wf_cell cell;
    const char *root;       /* what $/ means */
    const wf_value *image;  /* the job's container, or NULL */
    bool on_host;           /* neither in an image nor in the sandbox */
    bool *tools_may_change; /* an earlier step, or the job's env, may have put other tools on the PATH */
    int depth;
} wf_planned_job;

/* Lists a requirement as ready or, if `status` is an error, as missing with the fetch context's message. The
 * first entry for a key stands. */
wf_value *wf_prefetch_add(wf_prefetch *prefetch, const char *kind, const char *name, const char *key,
                          wf_pos pos, int status);
/* Lists a requirement of which only the run can tell, with the reason. */
void wf_prefetch_add_unknown(wf_prefetch *prefetch, const char *kind, const char *name, wf_pos pos,
                             const char *why);
/* Evaluates a tree. Gives NULL if only the run can tell its value. */
const wf_value *wf_planned_job_value(wf_arena *arena, const wf_planned_job *planned, const wf_value *tree);

/* Gets the repository of an action or a workflow. Gives the root from which it can be read, or NULL. */
const char *wf_prefetch_repository(wf_prefetch *prefetch, const char *kind, const wf_value *uses,
                                   const wf_reference *reference);
/* Gets an image. `container` is its name or {image, credentials}, with expressions. Gives the name, as
 * written if only the run can tell it; or NULL for no image. */
const wf_value *wf_prefetch_image(wf_prefetch *prefetch, const wf_planned_job *planned,
                                  const wf_value *container);
/* Gets the repositories that a step's actions/checkout reads. */
void wf_prefetch_checkout(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step);
/* Looks for the version that a step's setup action, such as actions/setup-python, asks for. */
void wf_prefetch_toolchain(wf_prefetch *prefetch, const wf_planned_job *planned, const wf_step *step,
                           const wf_action *action);

/* walk.h: core/prefetch finds, before a run, all that its jobs take from elsewhere, and gets that or checks
 * that it is stored. It serves `wfrun fetch` and --offline, and gets the called workflows of any run.
 *
 * A requirement is one such thing: a workflow, an action, a repository, an image or a toolchain. A planned
 * job is a cell as far as it is known before the run.
 *
 *   walk.c   goes over the jobs, steps and nested actions that a run would start
 *   fetch.h  gets each requirement, and lists it */
#pragma once

#include "remote/remote.h"

typedef enum wf_prefetch_goal {
    WF_PREFETCH_CALLS,   /* only the called workflows */
    WF_PREFETCH_NEEDED,  /* what the run cannot do without */
    WF_PREFETCH_POSSIBLE /* also what stands behind a condition that is false now */
} wf_prefetch_goal;

/* Gives the requirements as a list of {kind, name, state, detail}, each at the position of what first needs
 * it. `kind` is workflow, action, repository, image, toolchain or step, and `state` is ready, missing or
 * unknown. A toolchain that the real action may have to install also has `job`, a job that would do so, and
 * `on_host`. */
WF_MUST_USE int wf_prefetch_walk(const wf_value **out, wf_fetch_context *fetch, wf_prefetch_goal goal);

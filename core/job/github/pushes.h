/* pushes.h: what follows when a job has pushed to the run's copy. Each ref that changed is stored as a write,
 * and under --publish goes on to GitHub. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

/* One push. Nothing else may push to the run's copy from its beginning to its end. */
typedef struct wf_push_context {
    struct wf_job_run *job;
    wf_arena *arena;
    const wf_stop *stop;
    const char *repository; /* the run's copy */
    bool is_sent;           /* it has reached the user's remote already */

    const wf_value *before; /* private: ref -> id */
} wf_push_context;

WF_MUST_USE int wf_push_begin(wf_push_context *push, wf_error *err);
/* If GitHub refuses what is sent to it, this fails, and the refs are set back. */
WF_MUST_USE int wf_push_end(const wf_push_context *push, wf_error *err);

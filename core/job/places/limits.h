/* limits.h: holds a container to its --memory and --cpus. */
#pragma once

#include "process/cgroup.h"
#include "process/memory_guard.h"
#include "process/oom.h"

struct wf_container;
struct wf_job_run;

/* What enforces one container's limits. Zeroed, nothing does. */
typedef struct wf_limiter {
    struct wf_job_run *job;
    wf_cgroup cgroup;
    wf_oom_counter kills;  /* in that cgroup */
    wf_memory_guard guard; /* where no cgroup of ours limits the memory */
    atomic_bool is_reported;
} wf_limiter;

/* Applies the limits of a container whose box is open and has run no command. */
WF_MUST_USE int wf_limits_start(struct wf_container *container, struct wf_job_run *job, wf_error *err);
/* Fails if one of the job's containers was measured above its limit, once for each. Any thread. */
WF_MUST_USE int wf_limits_check(struct wf_job_run *job, wf_error *err);
/* Undoes wf_limits_start once the container's processes have ended, and then checks that container as
 * wf_limits_check does. It may be called again. */
int wf_limits_end(struct wf_container *container, wf_error *err);

/* tool_cache.h: what a job sees as RUNNER_TOOL_CACHE. */
#pragma once

#include "container/box.h"
#include "session/config.h"

struct wf_job_run;

/* Gives the tool cache's folder on this machine. */
const char *wf_tool_cache_folder(wf_arena *arena, const wf_run_config *config);
/* Adds the tool cache to the mounts of a sandbox or container. The spec's runtime and user must be set. */
WF_MUST_USE int wf_tool_cache_mount(wf_box_spec *spec, struct wf_job_run *job, wf_error *err);

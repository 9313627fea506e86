/* tool_cache.h: a job's RUNNER_TOOL_CACHE. It shows the toolchains of cache/toolchains.h, and takes what the
 * job writes, so that nothing of that reaches them.
 *
 * Where it can be, it is an overlay. On the host, under --allow docker, Docker and podman, and for an image's
 * user who is not root, it is a folder of the job's with a link to each toolchain. A link is replaced by a
 * copy when the job is about to use it.
 *
 * tool_cache.c makes the tool cache. tool_downloads.c stores the toolchains that actions put there. */
#pragma once

#include "container/box.h"
#include "job/step_api.h"

#define WF_TOOL_CACHE "/opt/hostedtoolcache"

struct wf_job_run;

/* A job's tool cache. Zero it at first. */
typedef struct wf_tool_cache {
    const char *path;       /* as the job sees it; NULL unless it is open */
    const char *store;      /* that takes its downloads */
    int hold;               /* on the store, if that is set */
    bool has_machine_paths; /* as on the host and under --allow docker; its path is then the job's alone */

    pthread_mutex_t lock; /* for the rest */
    wf_arena arena;
    wf_value *links; /* toolchain -> {source: its folder on this machine, target: its link's} */
    wf_value *seen;  /* as keys, the toolchains that are not, or no longer, to be stored */
} wf_tool_cache;

/* tool_cache.c */

/* Gives this machine's folder of the toolchains that the user has put there. It may be missing. */
const char *wf_tool_cache_folder(wf_arena *arena, const wf_run_config *config);
/* Names the run's repository, for what its jobs may not share with another's: by the folder where the user
 * has it, and by its origin, since a folder may be used again. */
const char *wf_repository_identity(wf_arena *arena, const wf_run_config *config);
/* Makes `folder` a tool cache of links, with what a job on the host, or else in a sandbox, would find. */
WF_MUST_USE int wf_tool_cache_preview(const char *folder, const wf_run_config *config, bool on_host,
                                      wf_error *err);
/* Adds the tool cache to the mounts of the box in which a job's steps run. The spec's runtime, image and user
 * must be set. */
WF_MUST_USE int wf_tool_cache_mount(wf_box_spec *spec, struct wf_job_run *job, wf_error *err);
/* Makes the tool cache of a job on the host, and names any job's in its contexts and variables. The job's
 * place must be open. */
WF_MUST_USE int wf_tool_cache_open(struct wf_job_run *job, wf_error *err);
void wf_tool_cache_close(wf_tool_cache *tools);
/* Readies the toolchain that `path` is in, if there is one, to be used and written to. Any thread. */
void wf_tool_cache_use(wf_step_run *run, wf_span path);

/* tool_downloads.c. Any thread. */

/* Notes what the tool cache has before an action runs. */
void wf_tool_cache_before_action(wf_step_run *run);
/* Stores the toolchains that have become complete since, if the action, or one of its steps, has `passed`. */
void wf_tool_cache_after_action(wf_step_run *run, bool passed);

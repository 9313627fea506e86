/* paths.h: where a job's files are on this machine, and where its steps see them. */
#pragma once

#include "base/arena.h"

struct wf_job_run;

/* What a job's steps see of its folder. On the host, `source` and `target` are both that folder. */
typedef struct wf_job_view {
    const char *source; /* on this machine: the job's folder, or its work folder */
    const char *target; /* where the steps see that */
    const char *work;   /* as they see it: the folder with the workspace, _temp and _actions */
} wf_job_view;

/* Says whether the job's isolation is "host". */
bool wf_job_is_trusted(const struct wf_job_run *job);
/* Sets the job's view, workspace and folder for commands. It must have its `folder`. */
void wf_job_choose_paths(struct wf_job_run *job);
/* Gives this machine's path for one that the job's steps see. One outside the view is given as it is. Any
 * part of the result below the view's source may be a link that a step has made. */
const char *wf_job_host_path(wf_arena *arena, const struct wf_job_run *job, const char *path);
/* Gives the job's path for one that a step has printed, which may be a container's own, such as one in
 * /github/workspace. */
const char *wf_job_printed_path(wf_arena *arena, const struct wf_job_run *job, const char *path);
/* Gives a path of the job's from the root of the innermost checkout of the run's source that holds it, or
 * NULL if none does. Any thread. */
const char *wf_job_path_in_checkout(wf_arena *arena, struct wf_job_run *job, const char *path);

/* stable_path.h: gives a job on the host the same path in every run, so that cached files which hold that
 * path still work. */
#pragma once

#include "store/stable_folder.h"

struct wf_cell;
struct wf_job_run;

/* A job's stable path. Zeroed, the job has none and wants none. */
typedef struct wf_job_stable_path {
    wf_stable_folder folder;
    const char *name;     /* if it has had the path; a kept job's state stores this */
    const char *obstacle; /* why it could not have it, or NULL */
} wf_job_stable_path;

/* Gives the names of the calls that a cell is part of, which tell the cells of a caller's matrix apart. */
const char *wf_cell_caller_names(wf_arena *arena, const struct wf_cell *cell);
/* Claims the stable path of a job whose paths are chosen, and changes them to it. Where that fails, they
 * stay, and wf_job_enter_stable_path reports why. */
void wf_job_claim_stable_path(struct wf_job_run *job);
/* Moves the job's folder to the claimed path, if there is one. Fails if a kept job cannot have the path that
 * it had. */
WF_MUST_USE int wf_job_enter_stable_path(struct wf_job_run *job, wf_error *err);
/* Keeps the path from other jobs until the processes of the job's place are gone, even if wfrun is killed. */
void wf_job_pin_stable_path(struct wf_job_run *job);
/* Moves the job's folder back to its run's, once its processes have ended. */
void wf_job_leave_stable_path(struct wf_job_run *job);

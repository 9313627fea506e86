/* repositories.h: gets other repositories from inside a job, and writes them into its folder. */
#pragma once

#include "remote/remote.h"

struct wf_job_run;
struct wf_step_sequence;

/* The job and step that an errand's lines belong to. */
typedef struct wf_fetch_log {
    struct wf_job_run *job;
    int step;
} wf_fetch_log;

wf_fetch_context wf_job_fetch_context(wf_fetch_log *log, wf_arena *arena, const wf_stop *stop, wf_error *err);
/* Opens a folder inside the job's, making it if need be, and names a scratch folder to go with it. Follows no
 * link.
 */
WF_MUST_USE int wf_job_open_folder(int *out, const char **scratch, wf_arena *arena, struct wf_job_run *job,
                                   const char *path, wf_error *err);
/* Gives the job a copy of its own of an action's repository, or of the run's if `reference` is NULL. */
WF_MUST_USE int wf_job_copy_repository(const char **out, struct wf_step_sequence *sequence,
                                       const wf_reference *reference, int step, const wf_stop *stop,
                                       wf_error *err);

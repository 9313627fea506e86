/* job.h: runs one cell, from nothing but the run's setup and the cell's values. */
#pragma once

#include "device/lease.h"
#include "session/session.h"
#include "store/kept_job.h"

typedef struct wf_job_outcome {
    wf_arena arena; /* the caller frees it */
    wf_result result;
    const wf_value *outputs;
    const char *reason;
    const char *kept; /* the workspace, if it was kept */
} wf_job_outcome;

/* Blocks until the job's cleanup is done and its processes are gone. The job's timeout sets `cancel` too.
 * `resumed` is a kept job to go on in, or NULL. */
void wf_run_job(wf_job_outcome *out, wf_session *session, const wf_cell *cell, const wf_lease *lease,
                const wf_kept_job *resumed, wf_alarm *cancel);
/* Opens a kept job's place again and pauses there, for `wfrun shell`. No step runs, and nothing is stored. */
void wf_pause_kept_job(wf_job_outcome *out, wf_session *session, const wf_cell *cell, const wf_lease *lease,
                       const wf_kept_job *kept);

/* resume.h: takes a kept job over before the run starts, for --from-step or `wfrun shell`. */
#pragma once

#include "session/session.h"
#include "store/kept_job.h"
#include "store/stored_run.h"

/* Locks the folder of `kept->stored` and reads its state. */
WF_MUST_USE int wf_kept_job_open(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config,
                                 const wf_stored_run *earlier_run, wf_error *err);
/* Sets the step from which the job goes on, or fails with the reason why it cannot. */
WF_MUST_USE int wf_kept_job_choose(wf_kept_job *kept, wf_arena *arena, const wf_run_config *config,
                                   const char *step, wf_error *err);

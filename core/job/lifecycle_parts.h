/* lifecycle_parts.h: running a step from start to end, on the job's thread or in the background. */
#pragma once

#include "job/internal.h"

/* step_lifecycle.c */

/* Evaluates the step's condition and runs it, or starts it in the background. Returns false if the condition
 * itself failed. */
bool wf_run_step(wf_frame *frame, const wf_step *step, wf_stage stage, wf_action_run *action_run);
/* Runs the deferred functions of the frame's sequence, each as a step. */
void wf_run_deferred(wf_frame *frame);
/* Numbers and names a step, and builds its contexts. A failure is left in run->error. */
void wf_step_begin(wf_step_run *run, wf_frame *frame, const wf_step *step, wf_stage stage,
                   wf_action_run *action_run);
/* Runs a step whose condition has held, with its retries, and emits its events. */
void wf_step_execute(wf_step_run *run);
/* Enters a step's result in a frame's `steps` context. */
void wf_step_publish(const wf_step_run *run, wf_frame *frame);
/* Closes what a sequence holds, and frees its arena. */
void wf_step_sequence_free(wf_step_sequence *sequence);

/* background.c */

/* Starts a copy of a step whose condition has held, on a thread of its own. */
WF_MUST_USE int wf_background_start(const wf_step_run *run, wf_error *err);
/* Does what a `wait`, `wait-all` or `cancel` step says. */
void wf_step_perform_control(wf_step_run *run);
/* Waits for the background steps that nothing has waited for. */
void wf_background_wait_all(wf_frame *frame);
/* Runs the functions that background steps have deferred. */
void wf_background_run_deferred(wf_job_run *job);
/* Says whether there is a background step that nothing has waited for. */
bool wf_background_is_busy(const wf_job_run *job);
void wf_background_free(wf_job_run *job);

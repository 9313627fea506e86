/* debug_parts.h: what lets a person look into a job, and a later run go on in it: checkpoints, breakpoints
 * and edits. Only on the job's own thread, unless a function says otherwise. */
#pragma once

#include "job/internal.h"

#include <time.h>

/* checkpoints.c */

/* Takes a checkpoint before one of the job's own steps. */
void wf_checkpoints_take(wf_frame *frame, const wf_step *step);
/* Notes the result of any step, and takes the failure state if it is the first to fail. */
void wf_checkpoints_note_result(wf_step_run *run);
/* Notes that `folder` holds the run's own source. Only a plain checkout can be updated. Any thread. */
void wf_checkpoints_add_checkout(wf_job_run *job, const char *folder, bool is_plain);
/* Stores the checkpoints and the failure state beside the folder of a job that is kept. */
WF_MUST_USE int wf_checkpoints_save(wf_frame *frame, wf_error *err);
/* Gives the stored state of the kept job that this one goes on in, or NULL if there is none. */
const wf_value *wf_checkpoints_kept_state(const wf_job_run *job);
/* Replaces the stored state of a kept job. */
WF_MUST_USE int wf_checkpoints_write_state(wf_job_run *job, const wf_value *state, wf_error *err);

/* checkpoints_restore.c */

/* Starts the job's checkpoints, and brings a kept job's folder up to date. Call it before the places open. */
WF_MUST_USE int wf_checkpoints_begin(wf_job_run *job, wf_error *err);
/* Gives the job what the steps before `resumed->first_step` left, and reports those as reused. */
void wf_checkpoints_restore(wf_frame *frame);

/* breakpoints.c */

/* Pauses before a step if --break names it. */
void wf_pause_before(wf_step_run *run);
/* Pauses after a step that has failed, under --shell-on-failure. Returns whether to try the step again. */
bool wf_pause_after(wf_step_run *run);
/* Pauses in a kept job, in its failure state. */
WF_MUST_USE int wf_pause_in_kept_job(wf_frame *frame, wf_error *err);

/* edits.c */

/* Gives the moment, by the clock of the job's file system, after which a change counts as an edit. */
WF_MUST_USE int wf_edits_begin(struct timespec *since, wf_job_run *job, wf_error *err);
/* Adds the files that have changed after `since` to the job's edits, and writes the patch of them all. */
WF_MUST_USE int wf_edits_collect(wf_job_run *job, struct timespec since, wf_error *err);
/* Saves the edits so far as a patch of their own, before newer files replace those of `snapshot`. */
WF_MUST_USE int wf_edits_back_up(wf_job_run *job, const wf_value *snapshot, struct timespec since,
                                 wf_error *err);

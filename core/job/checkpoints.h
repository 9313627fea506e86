/* checkpoints.h: saves a job's state before each of its steps, and at its failure, so that a shell or a later
 * run can go on in its folder. Only on the job's own thread, unless a function says otherwise. */
#pragma once

#include "model/workflow.h"
#include "store/kept_job.h"

#include <stdatomic.h>

struct wf_frame;
struct wf_job_run;
struct wf_step_run;

typedef struct wf_checkpoints {
    const wf_kept_job *resumed; /* or NULL */
    const wf_value *first_env;  /* the env context before any step */
    wf_value *points;
    const wf_value *failure_state;
    wf_value *edited; /* the files that a person has changed (edits.h), as keys */
    wf_value *later;  /* the names of the steps that ran after the failure */
    wf_buf checkouts; /* lines of "0 FOLDER" or, for one that cannot be updated, "1 FOLDER"; under the places'
                         lock */
    const void *own_leases; /* those that the job had before any step */
    atomic_bool has_deferred, has_masked;
    atomic_bool is_altered; /* it works on edits, or on what was made from other source */
    bool is_settled;        /* the scene is that of the job's failure */
    bool is_newer;          /* than the source that the kept folder had */
} wf_checkpoints;

/* Of the step as it is written, but for the bodies of functions. */
const char *wf_step_digest(wf_arena *arena, const wf_step *step);
/* Before the job's places are opened: readies a folder that is taken over. */
WF_MUST_USE int wf_checkpoints_begin(struct wf_job_run *job, wf_error *err);
/* Gives the job what the steps before `resumed->first_step` left, and reports those as reused. */
void wf_checkpoints_restore(struct wf_frame *frame);
/* Before each of the job's own steps, and after any step. */
void wf_checkpoints_take(struct wf_frame *frame, const wf_step *step);
void wf_checkpoints_note_result(struct wf_step_run *run);
/* Says that `folder` holds the run's own source. Any thread. */
void wf_checkpoints_add_checkout(struct wf_job_run *job, const char *folder, bool is_plain);
WF_MUST_USE int wf_checkpoints_save(struct wf_frame *frame, wf_error *err);

/* context_parts.h: what a job's and a step's expressions see, and the variables that their commands get. */
#pragma once

#include "job/internal.h"

/* job_settings.c */

/* Chooses the job's secrets, makes its contexts, and evaluates its `env`, `defaults` and timeouts. Leaves
 * *timeout_minutes alone if the job names none. */
WF_MUST_USE int wf_job_read_settings(double *timeout_minutes, wf_frame *frame, wf_error *err);

/* contexts.c */

/* Makes the job's contexts and variables. */
void wf_job_describe(wf_job_run *job, wf_arena *arena);
/* Gives a scope without a status or files, whose reads are the job's. */
wf_scope wf_job_scope(wf_job_run *job, const wf_value *contexts);
/* Gives the scope that follows the frame's latest step. */
wf_scope wf_frame_scope(wf_frame *frame, wf_arena *arena);
/* Makes the step's contexts, and evaluates its env. */
WF_MUST_USE int wf_step_describe(wf_step_run *run, wf_error *err);
/* Sets github.action_repository and action_ref to what `step` (may be NULL) uses. As on GitHub, a step's
 * `env` and `if` still see its caller's. */
void wf_step_name_action(wf_step_run *run, const wf_step *step);
/* Gives the step's scope as it would be once the job is cancelled. */
wf_scope wf_step_scope_if_cancelled(wf_step_run *run);

/* environment.c */

/* Gives the exec context of the step's commands, with their whole environment. */
wf_exec_context wf_step_exec_context(wf_step_run *run, wf_arena *arena);
/* Gives the exec context of the step's commands in a container other than the job's. */
wf_exec_context wf_step_exec_context_in(wf_step_run *run, wf_arena *arena, const wf_container *container);
/* Gives the PATH in which the runner's own programs, such as shells, are looked for. */
const char *wf_step_tool_path(const wf_step_run *run, wf_arena *arena);

/* explain.c */

/* Records how the step's condition came out, and takes the trace out of its scope. */
void wf_step_explain(wf_step_run *run, const wf_condition *condition, bool holds);
/* Warns of a suspect read, once in a job. The on_suspect_read of a scope whose user is a job. Any thread. */
void wf_job_on_suspect_read(const wf_scope *scope, const char *message);

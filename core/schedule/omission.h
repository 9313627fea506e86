/* omission.h: the jobs that GitHub would run and wfrun does not: those for another system, those that are
 * held back because they deploy, and those that need one of these. */
#pragma once

#include "model/workflow.h"

typedef enum wf_omission {
    WF_NOT_OMITTED,
    WF_FOREIGN, /* it is for another system or processor */
    WF_HELD,    /* it has an `environment` that the user has not asked for */
    WF_BLOCKED  /* it would have run, had a foreign or held job passed */
} wf_omission;

/* The deployments that the user has asked for. */
typedef struct wf_approval {
    bool all;
    const wf_value *environments; /* names */
    const wf_value *jobs;         /* ids with their callers */
} wf_approval;

/* Sets *label to the runner label that asks for Windows, macOS or another processor, or to NULL. */
WF_MUST_USE int wf_foreign_label(const char **label, wf_arena *arena, const wf_job *job,
                                 const wf_scope *scope, wf_error *err);
/* Says why a job with a label from wf_foreign_label is not run. */
const char *wf_foreign_reason(wf_arena *arena, const char *label);
/* Tells whether every cell of the job, or every job that it calls, is sure to be for another system. */
bool wf_is_all_foreign(const wf_job *job, const wf_scope *scope);

/* Sets *environment to the name for which the cell with this id is held back, or to NULL if it may run.
 * The name is "" if it came out empty for want of a value. */
WF_MUST_USE int wf_held_environment(const char **environment, wf_arena *arena, const wf_approval *approval,
                                    const char *id, const wf_job *job, const wf_scope *scope, wf_error *err);
/* Says why a job with an environment from wf_held_environment is held back. */
const char *wf_held_reason(wf_arena *arena, const char *environment);
/* Gives, as keys, the environments for which the cells of a job that was not reached would be held back, as
 * far as they are known yet. */
const wf_value *wf_held_environments(wf_arena *arena, const wf_approval *approval, const char *id,
                                     const wf_job *job, const wf_scope *scope);

/* inputs.h: a workflow's inputs, from the command line or from a calling job. */
#pragma once

#include "model/workflow.h"

/* Reports defaults and choices that do not fit their types. */
void wf_inputs_check_definitions(wf_diagnostics *diagnostics, const wf_workflow *workflow);
/* Reports the inputs and secrets that a job gives wrongly, or fails to give, to job->called. */
void wf_inputs_check_call(wf_diagnostics *diagnostics, const wf_workflow *workflow, const wf_job *job);

/* Builds the `inputs` context of a run. `given` holds text, which is read as each input's type. */
WF_MUST_USE int wf_inputs_from_text(const wf_value **out, wf_arena *arena, const wf_workflow *workflow,
                                    const char *event, const wf_value *given, const wf_scope *scope,
                                    wf_error *err);
/* Builds the `inputs` context of the workflow that a job calls. */
WF_MUST_USE int wf_inputs_from_call(const wf_value **out, wf_arena *arena, const wf_job *job,
                                    const wf_scope *scope, wf_error *err);

/* artifacts.h: the run's artifacts as one job uses them, through a built-in step or the artifact service. Any
 * thread. */
#pragma once

#include "cache/artifact.h"
#include "job/step_api.h"

const char *wf_job_artifacts_folder(wf_arena *arena, const wf_job_run *job);
/* Gives the `workflow` whose artifacts in that folder the job sees (cache/artifact.h). */
const char *wf_job_artifacts_owner(const wf_job_run *job);
/* Lists the labels of the run's artifacts, oldest first. */
const wf_value *wf_job_artifacts(wf_arena *arena, const wf_job_run *job);
/* Completes an upload that has its name: gives it an id and its job, masks what is stored of it, and cuts its
 * retention to github.retention_days. */
void wf_job_identify_upload(wf_upload *upload, wf_arena *arena, const wf_job_run *job);
/* Emits the event for a new artifact, and gives that event's own keys. */
const wf_value *wf_job_report_artifact(wf_arena *arena, const wf_job_run *job, const wf_value *label);
/* Deletes a listed artifact, and emits the event for that. */
WF_MUST_USE int wf_job_delete_artifact(const wf_job_run *job, const wf_value *label, wf_error *err);

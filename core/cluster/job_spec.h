/* job_spec.h: all that one job is a function of, as a value that travels to a node. It holds the secrets, so
 * it is never stored. The two ends are the same version of wfrun, and nothing else reads it. */
#pragma once

#include "session/session.h"
#include "store/kept_job.h"

/* The first argument with which the program serves an executor on a node. */
#define WF_NODE_COMMAND "--on-node"

/* Both ends name these before anything else. Raise the number with any change to a spec or a message. */
#define WF_NODE_VERSION WF_VERSION " (protocol 1)"

/* Adds the configuration, and what the session has now. The spec refers to their values. Any thread. */
void wf_job_spec_add_session(wf_value *spec, wf_arena *arena, wf_session *session);
/* Adds the cell, and the kept job (may be NULL) that it goes on in. */
void wf_job_spec_add_cell(wf_value *spec, wf_arena *arena, const wf_cell *cell, const wf_kept_job *resumed);

/* Fills in the configuration and the session on a node, before the workflow is loaded. The spec must outlive
 * both. */
WF_MUST_USE int wf_job_spec_read_session(wf_run_config *config, wf_session *session, wf_arena *arena,
                                         const wf_value *spec, wf_error *err);
/* Reads the cell on a node, once the workflow is loaded. Fails if the job has other steps here than where the
 * run was planned, and sets *differs if only their text does. resumed->folder is NULL for a job that starts
 * anew. */
WF_MUST_USE int wf_job_spec_read_cell(wf_cell *cell, wf_kept_job *resumed, bool *differs, wf_arena *arena,
                                      const wf_run_config *config, const wf_value *spec, wf_error *err);

/* Gives what a job has changed in a node's session that matters to the whole run. */
const wf_value *wf_job_spec_session_changes(wf_arena *arena, wf_session *session);
/* Makes the changes that wf_job_spec_session_changes gave in the submitter's session. */
void wf_job_spec_apply_changes(wf_session *session, const wf_value *changes);

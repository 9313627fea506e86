/* step.h: a step without a process, for the targets that feed it commands. */
#pragma once

#include "job/command_parts.h"
#include "tests/fuzz/fuzz.h"

/* A step, and the least of a job and a session that it needs. */
typedef struct fuzz_step {
    wf_run_config config;
    wf_session *session;
    wf_cell cell;
    wf_place place;
    wf_job_run job;
    wf_action_run action_run;
    wf_step_run run;
} fuzz_step;

/* Makes a step. With `permissive`, debug logging and the insecure commands are on. */
fuzz_step *fuzz_step_begin(wf_arena *arena, bool permissive);
/* Frees a step, and gives all that it did: {outputs, env, state, paths, error, log, events}. */
const wf_value *fuzz_step_end(wf_arena *arena, fuzz_step *step);

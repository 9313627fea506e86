/* runner.h: drives a run: gives each ready cell a thread, watches for cancels, and keeps the record. */
#pragma once

#include "cluster/submit.h"
#include "rerun/rerun.h"

typedef struct wf_runner_input {
    wf_session *session;
    wf_rerun *rerun;       /* NULL unless it repeats a run */
    wf_cluster *cluster;   /* NULL runs all jobs on this machine */
    wf_value *description; /* the run's record so far */
    wf_arena *arena;       /* that `description` lives in */
} wf_runner_input;

/* Blocks until the run has ended, and emits "run.end" last. */
wf_verdict wf_runner_run(const wf_runner_input *input);

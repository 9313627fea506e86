/* runner.h: drives a run: gives each ready cell a thread, watches for cancels, and keeps the record. */
#pragma once

#include "session/session.h"

/* Blocks until the run has ended, and emits "run.end" last. `description` is the record so far, and `arena`
 * is the one it lives in. */
wf_verdict wf_runner_run(wf_setup *setup, wf_arena *arena, wf_value *description);
/* Instead, for a run that only visits a kept job. */
wf_verdict wf_reopen_job(wf_setup *setup, wf_arena *arena);

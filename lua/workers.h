/* workers.h: a pool's threads, which share one Lua state and one step.
 *
 * One worker at a time runs Lua. It lets the others run only while a primitive waits, between wfl_pause and
 * wfl_rejoin. Outside a pool all of this does nothing. */
#pragma once

#include "lua/state.h"

/* Takes (count, body) and calls body(1) to body(count), each on a thread. Raises the first error once all
 * have ended. */
int wfl_run_workers(lua_State *L);

/* Says whether this thread is a pool's worker. */
bool wfl_is_worker(void);
/* Takes the step for this worker alone, until wfl_leave_step. Calls may nest. */
void wfl_take_step(void);
void wfl_leave_step(void);

/* Lets the other workers run. The primitive may then use only what any thread may, and `output` (may be
 * NULL), which this makes safe. */
void wfl_pause(wf_stream *output);
/* Waits for this worker's turn after a pause. Returns false if the state has been abandoned meanwhile; the
 * invocation is then no longer acquired. */
bool wfl_rejoin(wf_script *script);

/* Gives this worker's commands further variables, and its lines a label. Both must last as long as the step.
 * With NULL for `env`, it keeps those that it has. */
void wfl_bind_worker(const wf_value *env, const char *label);
/* Gives the variables that wfl_bind_worker has set, or NULL. */
const wf_value *wfl_worker_env(void);
/* Gives the label that wfl_bind_worker has set, or NULL. */
const char *wfl_worker_label(void);

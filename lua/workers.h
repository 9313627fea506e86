/* workers.h: a pool's threads, which share one Lua state.
 *
 * One worker at a time runs Lua. It lets the others run only while a primitive waits, between wfl_pause and
 * wfl_rejoin. Outside a pool all of this does nothing. */
#pragma once

#include "lua/state.h"

/* (count, body): calls body(1) to body(count), each on a thread, and raises the first error once all have
 * ended. */
int wfl_run_workers(lua_State *L);

bool wfl_is_worker(void);
/* The step is one worker's at a time. Calls may nest. */
void wfl_take_step(void);
void wfl_leave_step(void);

/* Afterwards the primitive may use only what any thread may, and `output` (may be NULL), which is made safe.
 */
void wfl_pause(wf_stream *output);
/* Returns false if the state has been abandoned meanwhile; the visit is then not borrowed. */
bool wfl_rejoin(wf_script *script);

/* Gives this worker's commands further variables, and its lines a label. Both must last as long as the step.
 */
void wfl_bind_worker(const wf_value *env, const char *label);
const wf_value *wfl_worker_env(void);
const char *wfl_worker_label(void);

/* digest.h: a digest of all that a Lua function is made of, by which a warm run sees that it has changed. */
#pragma once

#include "lua/state.h"

/* Gives the digest of the function at `index`: of its code, and of all that it can reach through upvalues and
 * globals. Functions that may differ get different digests, and sometimes equal ones do too. It raises only
 * for want of memory. */
const char *wfl_function_digest(lua_State *L, int index, wf_arena *arena);

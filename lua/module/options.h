/* options.h: a Lua table of options as wfrun.h's two structs. */
#pragma once

#include "wfrun.h"

#include <lauxlib.h>

/* All that a table of options can set. */
typedef struct module_options {
    wf_engine_options engine;
    wf_options run;
} module_options;

/* Reads the table, or nil, at the absolute `index`, and raises on a wrong key or type. Pushes a table that
 * owns all that *out points to. */
void module_read_options(module_options *out, lua_State *L, int index);
/* Gives the string at `index`, which must hold no NUL. `what` names it in the error. */
const char *module_check_text(lua_State *L, int index, const char *what);

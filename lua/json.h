/* json.h: the C side of wfrun.json. Unlike a primitive's, its values keep null, the case of their keys and
 * all of an integer's digits. */
#pragma once

#include "lua/state.h"

/* Adds `json_decode` and `json_encode` to the table on top of the stack. */
void wfl_add_json_functions(lua_State *L);

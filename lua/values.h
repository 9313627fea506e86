/* values.h: converts between Lua's values and ours. Both directions may raise, but only for
 * want of memory. */
#pragma once

#include "lua/state.h"

/* How Lua values are being read, and how much has been read so far. */
typedef struct wfl_reading {
    wf_diagnostics *diagnostics;
    /* The file whose document this is. Its functions are then entered in the table at `functions`, by where
     * they stand. With NULL, a function is an error. */
    const char *module;
    int functions;
    bool is_json; /* the value is for wf_json_write with WF_JSON_LOSSLESS */
    bool digests; /* each function gets its `digest` */
    /* Is told the `__path` in the metatable of each table that is read. May be NULL. */
    void (*on_view)(void *user, const char *path);
    void *user;
    size_t values, bytes;
} wfl_reading;

/* Copies a Lua value, and diagnoses what cannot be copied. A table's keys are sorted, unless its metatable
 * lists them as `__order`; `__target` names a table to read in its place. `pos` is for what no constructor
 * has marked. */
const wf_value *wfl_read_value(lua_State *L, int index, wfl_reading *reading, wf_pos pos);
/* Pushes a copy of a value. Whole numbers become integers and null becomes nil. */
void wfl_push_value(lua_State *L, const wf_value *value);
/* Pushes a copy that wfl_read_value reads back as the same JSON. Null becomes the light userdata NULL, and an
 * object has `__object` in its metatable. */
void wfl_push_json(lua_State *L, const wf_value *value);
/* Marks the table on top of the stack with its position in the user's file. */
void wfl_mark_position(lua_State *L, wf_pos pos);

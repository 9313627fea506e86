/* bindings.h: the primitives, as Lua sees them.
 *
 * A primitive never touches Lua: it gets checked values and gives values back, so no Lua error can jump past
 * its cleanup. One that fails raises, with the caller's file and line. */
#pragma once

#include "lua/state.h"

enum { WFL_MAX_VALUES = 3 };

typedef struct wfl_call {
    wf_script *script;
    wfl_invocation *invocation;
    wf_step_run *step;
    wf_arena *arena; /* freed when the call returns */
    wf_pos pos;      /* of the caller */
    wf_error *err;
    const char *name;                     /* of the primitive */
    const wf_value *args[WFL_MAX_VALUES]; /* NULL for nil; a table's known keys are spelt with `-` */
    const wf_value *results[WFL_MAX_VALUES];
} wfl_call;

enum {
    WFL_METHOD = 1,  /* public, on ctx; the others are the stdlib's own */
    WFL_ANYWHERE = 2 /* needs no step */
};

typedef struct wfl_primitive {
    const char *name;
    int (*run)(wfl_call *call);
    unsigned flags;
    wf_field parameters[WFL_MAX_VALUES];
} wfl_primitive;

/* Each list ends in an empty entry. */
extern const wfl_primitive wfl_command_primitives[], wfl_step_primitives[], wfl_cache_primitives[],
    wfl_artifact_primitives[], wfl_checkout_primitives[], wfl_system_primitives[], wfl_pool_primitives[],
    wfl_net_primitives[], wfl_container_primitives[];

/* One string or a list of them. */
extern const wf_schema wfl_lines_schema;

extern const wf_schema wfl_command_schema, wfl_sh_options_schema;
/* ctx:sh, in `box` unless that is NULL. */
int wfl_sh(wfl_call *call, const wf_container *box);

/* What each of the host's primitives runs. */
int wfl_call_host(wfl_call *call);

/* Logs a line of ours for the step. */
#define wfl_say(call, ...) wf_log_line(wf_step_log((call)->step), wf_step_number((call)->step), __VA_ARGS__)

/* (setup): makes the module wfrun.private.core. */
int wfl_open_core(lua_State *L);
/* Adds the functions that make file handles to the table on top of the stack. */
void wfl_add_file_functions(lua_State *L);
/* Raises if the running code is being stopped; otherwise returns its arguments. */
int wfl_checkpoint(lua_State *L);

/* bindings.h: lua/bind has the primitives: the C functions that ctx and the stdlib are built on.
 *
 * A primitive never touches Lua: it gets checked values and gives values back, so no Lua error can jump past
 * its cleanup. One that fails raises, with the caller's file and line. It reaches its job through
 * job/step_api.h.
 *
 *   bindings.c   calls a primitive from Lua, and makes the module that has them all
 *   step.c       outputs, variables, masks, contexts, expressions, globs, shards and deferred functions
 *   command.c    ctx:sh and os.execute
 *   system.c     the rest of `os`, and the files that `require` reads
 *   container.c  ctx:container
 *   pool.c       ctx:devices and ctx:each
 *   checkout.c   ctx:checkout
 *   setup.c      what the built-in setup actions need
 *   cache.c      ctx:cache_restore and ctx:cache_save
 *   artifact.c   ctx:upload and ctx:download
 *   net.c        ctx:fetch and ctx:http
 *   transfers.c  what the last three have in common
 *   history.c    ctx:base, ctx:changed_lines, ctx:metric and ctx:base_metric
 *   github.c     what the stand-in for GitHub's API needs
 *   host.c       the primitives that the host has added */
#pragma once

#include "job/warm/warm.h"
#include "lua/state.h"

enum { WFL_MAX_VALUES = 3 };

/* One call of a primitive, with its arguments and results. */
typedef struct wfl_call {
    wf_script *script;
    wfl_invocation *invocation;
    wf_step_run *step; /* NULL outside a step */
    wf_arena *arena;   /* freed when the call returns */
    wf_pos pos;        /* of the caller */
    wf_error *err;
    const char *name;                     /* of the primitive */
    const wf_value *args[WFL_MAX_VALUES]; /* NULL for nil; a table's known keys are spelt with `-` */
    const wf_value *results[WFL_MAX_VALUES];
} wfl_call;

/* The flags of a primitive. */
enum {
    WFL_METHOD = 1,   /* public, on ctx; the others are the stdlib's own */
    WFL_ANYWHERE = 2, /* needs no step */
    WFL_API = 4 /* only for answering a call to GitHub's API; its values are any JSON, and have no schemas */
};

/* A primitive, with the schemas that its arguments are checked against. */
typedef struct wfl_primitive {
    const char *name;
    int (*run)(wfl_call *call);
    unsigned flags;
    wf_field parameters[WFL_MAX_VALUES];
} wfl_primitive;

/* The primitives of each file. Each list ends in an empty entry. */
extern const wfl_primitive wfl_command_primitives[], wfl_step_primitives[], wfl_cache_primitives[],
    wfl_artifact_primitives[], wfl_checkout_primitives[], wfl_system_primitives[], wfl_pool_primitives[],
    wfl_net_primitives[], wfl_container_primitives[], wfl_setup_primitives[], wfl_github_primitives[],
    wfl_history_primitives[];

/* The schema of one string or a list of them. */
extern const wf_schema wfl_lines_schema;
/* The schemas of the two arguments of ctx:sh. */
extern const wf_schema wfl_command_schema, wfl_sh_options_schema;

/* Does ctx:sh, in `container` unless that is NULL. */
int wfl_sh(wfl_call *call, const wf_container *container);
/* Calls the host's primitive that has the call's name. */
int wfl_call_host(wfl_call *call);

/* Notes for a warm run that the function of a wfl_call has read a part of its contexts. */
void wfl_note_read(void *call, const char *path);

/* Logs a line of ours for the call's step. */
#define wfl_log(call, ...) wf_log_line(wf_step_log((call)->step), wf_step_number((call)->step), __VA_ARGS__)

/* Makes the module wfrun.private.core. Its argument is the session, as light userdata. */
int wfl_open_core(lua_State *L);
/* Adds the functions that make file handles to the table on top of the stack. */
void wfl_add_file_functions(lua_State *L);

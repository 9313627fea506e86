/* state.h: a Lua state, and the way into it.
 *
 * Lua code always runs on a thread of its own, so that a function stuck inside a C call can be left behind.
 * That thread may touch the caller's memory, the wfl_invocation, only between wfl_acquire and wfl_release,
 * and it is never abandoned in between. */
#pragma once

#include "lua/invocation.h"

#include <lauxlib.h>
#include <lua.h>

/* A Lua state, and how its current invocation stands. */
struct wf_script {
    lua_State *lua;
    pthread_mutex_t lock;
    wfl_invocation *invocation; /* NULL once abandoned */
    int acquired;               /* how many wfl_acquire calls have not been released */
    atomic_bool interrupted;
    atomic_bool out_of_memory;
    bool exiting; /* by os.exit, which unwinds as an interruption does */
    int exit_code;
    size_t deferred; /* how many deferred functions are still to run */
    int done;        /* readable when the thread has finished */
    lua_CFunction body;
    bool closing;
    wf_error error;
};

wf_script *wfl_script_of(lua_State *L);
/* Gives the script's invocation, and keeps the script from being abandoned until wfl_release. NULL if it has
 * been abandoned already; there is then nothing to release. */
wfl_invocation *wfl_acquire(wf_script *script);
void wfl_release(wf_script *script);

/* Runs `body` in *script, which is made if it is NULL, with the invocation acquired. Returns an error that
 * `body` raises. If the invocation's stop holds and the code cannot be interrupted, *script is abandoned and
 * set to NULL. */
WF_MUST_USE int wfl_enter(wf_script **script, wfl_invocation *invocation, lua_CFunction body, wf_error *err);
/* Calls a function of the stdlib's runtime on the top `count` values, and leaves two results. Only for a
 * body. */
void wfl_call_runtime(lua_State *L, const char *name, int count);
/* Closes a state, which runs its finalisers. Accepts NULL. */
void wfl_close(wf_script *script);

/* Gives the innermost position on the stack that is in the user's code. The file's name lives in Lua's
 * memory. */
wf_pos wfl_user_position(lua_State *L);
/* Raises if the running code is being stopped; otherwise returns its arguments. */
int wfl_raise_if_stopping(lua_State *L);

/* A file of the stdlib. */
typedef struct wfl_module {
    const char *name, *file;
    const unsigned char *text;
    size_t size;
} wfl_module;

/* The stdlib, embedded by the build. The list ends in an empty entry. */
extern const wfl_module wfl_stdlib[];

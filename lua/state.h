/* state.h: a Lua state, and the way into it.
 *
 * Lua code always runs on a thread of its own, so that a function stuck inside a C call can be left behind.
 * That thread may touch the caller's memory, the wfl_invocation, only between wfl_acquire and wfl_release,
 * and it is never abandoned in between. */
#pragma once

#include "job/step.h"

#include <lauxlib.h>
#include <lua.h>

/* One call into a state. */
typedef struct wfl_invocation {
    wf_session *session;   /* NULL while the state is being closed */
    wf_step_run *step;     /* NULL outside a step */
    const wf_scope *scope; /* NULL while loading */
    const wf_stop *stop;
    wf_diagnostics *diagnostics; /* while a workflow file is being run */
    bool quiet;                  /* drop what is printed outside a step */
    void *user;

    /* Made as needed. */
    wf_place *place;
    wf_log log;
    wf_stream output;
} wfl_invocation;

struct wf_script {
    lua_State *lua;
    pthread_mutex_t lock;
    wfl_invocation *invocation; /* NULL once abandoned */
    int acquired;
    atomic_bool interrupted, starved;
    bool exiting; /* by os.exit, which unwinds as an interruption does */
    int exit_code;
    size_t deferred;
    int done; /* readable when the thread has finished */
    lua_CFunction body;
    bool closing;
    wf_error error;
};

wf_script *wfl_script_of(lua_State *L);
/* NULL if the state has been abandoned; there is then nothing to give back. */
wfl_invocation *wfl_acquire(wf_script *script);
void wfl_release(wf_script *script);

/* Runs `body` in *script, which is made if it is NULL, with the visit borrowed. An error that `body` raises
 * is returned. If the visit's stop holds and the code cannot be interrupted, *script is abandoned. */
WF_MUST_USE int wfl_enter(wf_script **script, wfl_invocation *invocation, lua_CFunction body, wf_error *err);
/* For a body: calls a function of the stdlib's runtime on the top `count` values, and leaves two results. */
void wfl_call_runtime(lua_State *L, const char *name, int count);
void wfl_close(wf_script *script);

/* Where the visit's commands run and its relative paths start: the step's, or else the repository's root. */
WF_MUST_USE int wfl_exec_context(wf_exec_context *out, wfl_invocation *invocation, wf_arena *arena,
                                 wf_error *err);
/* Gives the exec context of a step's function, with what a pool's worker adds. `container` may be NULL. */
wf_exec_context wfl_step_exec_context(wf_step_run *step, const wf_container *container, wf_arena *arena);
/* Gives the invocation's step; NULL outside one, and while a workflow file is loaded again for one. */
wf_step_run *wfl_running_step(const wfl_invocation *invocation);
/* Outside a step, relative paths lead into the user's checkout, which is never written. In a sandbox or
 * container, only the job's folder and its mounts may be used. Sets errno. */
bool wfl_may_use(const wfl_invocation *invocation, const char *path, bool writes);
/* Sends bytes to the log, as a command's stdout would. */
void wfl_print(wfl_invocation *invocation, wf_span text);
/* Ends a line that was printed in part. */
void wfl_flush(wfl_invocation *invocation);
/* The innermost place on the stack that is in the user's code. The file's name lives in Lua's memory. */
wf_pos wfl_user_position(lua_State *L);

/* The stdlib, embedded by the build; the list ends in an empty entry. */
typedef struct wfl_module {
    const char *name, *file;
    const unsigned char *text;
    size_t size;
} wfl_module;

extern const wfl_module wfl_stdlib[];

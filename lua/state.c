#include "lua/state.h"

#include "lua/bind/bindings.h"
#include "lua/workers.h"

#include <errno.h>
#include <lualib.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum { HOOK_INSTRUCTIONS = 1000, GRACE_MS = 7500, HURRIED_GRACE_MS = 200, CLOSE_LIMIT_MS = 10000 };

#define RUNTIME "wfrun.private.runtime"

wf_script *wfl_script_of(lua_State *L)
{
    return *(wf_script **)lua_getextraspace(L);
}

wfl_invocation *wfl_acquire(wf_script *script)
{
    pthread_mutex_lock(&script->lock);
    wfl_invocation *invocation = script->invocation;
    script->acquired += invocation != NULL;
    pthread_mutex_unlock(&script->lock);
    if (invocation)
        wfl_take_step();
    return invocation;
}

void wfl_release(wf_script *script)
{
    wfl_leave_step();
    pthread_mutex_lock(&script->lock);
    script->acquired--;
    pthread_mutex_unlock(&script->lock);
}

int wfl_checkpoint(lua_State *L)
{
    const wf_script *script = wfl_script_of(L);
    if (!atomic_load(&script->interrupted) && !script->exiting)
        return lua_gettop(L);
    lua_pushliteral(L, "interrupted");
    return lua_error(L);
}

/* The stdlib's own code is left to finish: it has no endless loops, and it tidies up after the user's. */
static void hook(lua_State *L, lua_Debug *where)
{
    if (atomic_load_explicit(&wfl_script_of(L)->interrupted, memory_order_relaxed) &&
        lua_getinfo(L, "S", where) && !wf_starts_with(where->source, "@stdlib/"))
        wfl_checkpoint(L);
}

wf_pos wfl_user_position(lua_State *L)
{
    lua_Debug frame;
    for (int level = 0; lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame); level++)
        if (frame.currentline > 0 && frame.source[0] == '@' && !wf_starts_with(frame.source, "@stdlib/"))
            return (wf_pos){frame.source + 1, frame.currentline, 0};
    return (wf_pos){0};
}

static int load_module(lua_State *L)
{
    const wfl_module *module = lua_touserdata(L, lua_upvalueindex(1));
    if (luaL_loadbufferx(L, (const char *)module->text, module->size, module->file, "t") != LUA_OK)
        return lua_error(L);
    lua_call(L, 0, 1);
    return 1;
}

static void open_libraries(lua_State *L)
{
    lua_pushboolean(L, true); /* LUA_PATH would make a terminal's run differ from cron's */
    lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
    luaL_openlibs(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    for (const wfl_module *module = wfl_stdlib; module->name; module++) {
        lua_pushlightuserdata(L, (void *)module);
        lua_pushcclosure(L, load_module, 1);
        lua_setfield(L, -2, module->name);
    }
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_pushcfunction(L, wfl_open_core);
    lua_pushlightuserdata(L, wfl_script_of(L)->invocation->session);
    lua_call(L, 1, 1);
    lua_setfield(L, -2, "wfrun.private.core");
    lua_getglobal(L, "require");
    lua_pushliteral(L, RUNTIME);
    lua_call(L, 1, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, RUNTIME);
    lua_settop(L, 0);
    lua_sethook(L, hook, LUA_MASKCOUNT, HOOK_INSTRUCTIONS);
}

void wfl_call_runtime(lua_State *L, const char *name, int count)
{
    wf_script *script = wfl_script_of(L);
    lua_getfield(L, LUA_REGISTRYINDEX, RUNTIME);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
    lua_insert(L, -count - 1);
    wfl_release(script);
    int status = lua_pcall(L, count, 2, 0);
    if (!wfl_acquire(script))
        luaL_error(L, "abandoned");
    if (status != LUA_OK)
        lua_error(L);
}

static int start_body(lua_State *L)
{
    if (lua_getfield(L, LUA_REGISTRYINDEX, RUNTIME) == LUA_TNIL)
        open_libraries(L);
    lua_settop(L, 0);
    return wfl_script_of(L)->body(L);
}

static void free_script(wf_script *script)
{
    if (!script)
        return;
    if (script->lua)
        lua_close(script->lua);
    wf_close(&script->done);
    pthread_mutex_destroy(&script->lock);
    free(script);
}

static void *run_body(void *argument)
{
    wf_script *script = argument;
    lua_State *L = script->lua;
    if (script->closing) {
        wfl_release(script);
        lua_close(L); /* runs the user's finalisers */
        script->lua = NULL;
    } else {
        lua_pushcfunction(L, start_body);
        int status = lua_pcall(L, 0, 0, 0);
        if (status != LUA_OK)
            wf_error_set(&script->error, status == LUA_ERRMEM ? WF_ENOMEM : WF_EINVAL, "%s",
                         lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "a Lua error");
        lua_settop(L, 0);
    }
    pthread_mutex_lock(&script->lock);
    bool abandoned = !script->invocation;
    script->acquired = 1;
    eventfd_write(script->done, 1);
    pthread_mutex_unlock(&script->lock);
    if (abandoned)
        free_script(script);
    return NULL;
}

static void *allocate(void *script, void *block, size_t old_size, size_t size)
{
    (void)old_size;
    if (!size) {
        free(block);
        return NULL;
    }
    if (!(block = realloc(block, size)))
        atomic_store(&((wf_script *)script)->starved, true);
    return block;
}

static int make_script(wf_script **out, wf_error *err)
{
    wf_script *script = malloc(sizeof *script);
    if (!script)
        return wf_fail_memory(err);
    *script = (wf_script){luaL_newstate(), PTHREAD_MUTEX_INITIALIZER,
                          .done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!script->lua || script->done < 0) {
        int status = script->lua ? wf_fail_errno(err, "make a Lua state") : wf_fail_memory(err);
        free_script(script);
        return status;
    }
    *(wf_script **)lua_getextraspace(script->lua) = script;
    lua_setallocf(script->lua, allocate, script);
    *out = script;
    return WF_OK;
}

/* Returns false if the thread had to be abandoned. */
static bool await(wf_script *script, const wf_stop *stop)
{
    eventfd_t ignored;
    for (int64_t since = WF_NEVER; eventfd_read(script->done, &ignored) < 0;) {
        wf_stop_reason reason = wf_stop_check(stop);
        if (reason) {
            atomic_store(&script->interrupted, true);
            pthread_mutex_lock(&script->lock);
            /* A primitive ends by itself; the grace is for the code that it returns to. */
            since = script->acquired || since == WF_NEVER ? wf_now() : since;
            bool give_up = wf_now() - since > (reason == WF_KILLED ? HURRIED_GRACE_MS : GRACE_MS);
            if (give_up) /* otherwise a borrower may be reading it */
                script->invocation = NULL;
            pthread_mutex_unlock(&script->lock);
            if (give_up)
                return false;
        }
        wf_stop_poll(stop, reason, &(struct pollfd){script->done, POLLIN, 0}, 1,
                     reason ? wf_now() + 50 : WF_NEVER);
    }
    return true;
}

static void end_invocation(wfl_invocation *invocation)
{
    wf_error ignored;
    wfl_flush(invocation);
    if (invocation->place)
        invocation->place->close(invocation->place, &ignored);
    if (invocation->log.masker && wf_log_close(&invocation->log, &ignored) == 0)
        invocation->log.masker = NULL;
    invocation->place = NULL;
}

int wfl_enter(wf_script **handle, wfl_invocation *invocation, lua_CFunction body, wf_error *err)
{
    if (!*handle)
        WF_TRY(make_script(handle, err));
    wf_script *script = *handle;
    script->invocation = invocation;
    script->acquired = 1;
    script->body = body;
    script->exiting = false;
    script->exit_code = 0;
    script->error.code = WF_OK;
    atomic_store(&script->interrupted, false);
    pthread_t thread;
    WF_TRY(wf_thread_start(&thread, run_body, script, err));
    bool ended = await(script, invocation->stop);
    end_invocation(invocation);
    if (!ended) {
        pthread_detach(thread);
        *handle = NULL;
        if (invocation->step)
            wf_step_warn(
                invocation->step,
                "the function of '%s' was stuck in a C call and was left behind, with any functions deferred until then",
                wf_step_name(invocation->step));
        return wf_stop_fail(invocation->stop, err);
    }
    pthread_join(thread, NULL);
    script->invocation = NULL;
    /* Also if the code has ended by itself: what it read from a stopped command was not whole. */
    WF_TRY(wf_stop_fail(invocation->stop, err));
    *err = script->error;
    return script->error.code;
}

void wfl_close(wf_script *script)
{
    if (!script)
        return;
    wfl_invocation invocation = {.stop = &(wf_stop){NULL, WF_KILLED, NULL, wf_now() + CLOSE_LIMIT_MS}};
    wf_error ignored;
    script->closing = true;
    if (wfl_enter(&script, &invocation, NULL, &ignored) < 0 && !script)
        return; /* abandoned: its thread frees it */
    free_script(script);
}

wf_step_run *wfl_running_step(const wfl_invocation *invocation)
{
    return invocation->diagnostics ? NULL : invocation->step;
}

/* Gives the stream that takes what the invocation prints: its step's, or else one into a log of its own. */
static wf_stream output_for(wfl_invocation *invocation)
{
    wf_step_run *step = wfl_running_step(invocation);
    if (step) {
        wf_stream stream = wf_step_output_stream(step);
        stream.label = wfl_worker_label();
        return stream;
    }
    wf_error never;
    if (!invocation->log.masker &&
        wf_log_open(&invocation->log, NULL, wf_session_masker(invocation->session), 0, NULL, &never) < 0)
        invocation->log.error = never;
    bool drops_output = invocation->diagnostics && invocation->quiet;
    invocation->log.events = drops_output ? NULL : wf_session_events(invocation->session);
    return (wf_stream){.log = &invocation->log};
}

wf_exec_context wfl_step_exec_context(wf_step_run *step, const wf_container *container, wf_arena *arena)
{
    wf_exec_context exec_context = wf_step_function_context(step, arena, container, wfl_worker_env());
    exec_context.output.label = wfl_worker_label();
    return exec_context;
}

int wfl_exec_context(wf_exec_context *out, wfl_invocation *invocation, wf_arena *arena, wf_error *err)
{
    if (!invocation->session)
        return wf_fail(err, WF_EINVAL, "the job has ended");
    wf_step_run *step = wfl_running_step(invocation);
    if (step) {
        *out = wfl_step_exec_context(step, NULL, arena);
        return wf_arena_check(arena, err);
    }
    if (!invocation->place)
        WF_TRY(wf_host_open(&invocation->place, wf_session_supervisors(invocation->session), err));
    const wf_run_config *config = wf_session_config(invocation->session);
    *out = (wf_exec_context){.place = invocation->place,
                             .env = config->outside_env,
                             .cwd = config->root,
                             .stop = invocation->stop,
                             .output = output_for(invocation)};
    return WF_OK;
}

bool wfl_may_use(const wfl_invocation *invocation, const char *path, bool writes)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *whole = wf_path_resolve(&arena, "/", path);
    const wf_step_run *step = wfl_running_step(invocation);
    if (step && !wf_step_may_use(step, whole, writes)) {
        errno = EACCES;
        return false;
    }
    if (!step && writes && wf_path_within(wf_session_config(invocation->session)->root, whole)) {
        errno = EROFS;
        return false;
    }
    return true;
}

void wfl_print(wfl_invocation *invocation, wf_span text)
{
    if (!invocation->session)
        return;
    if (!invocation->output.log)
        invocation->output = output_for(invocation);
    wf_stream_write(&invocation->output, text);
}

void wfl_flush(wfl_invocation *invocation)
{
    if (invocation->output.log)
        wf_stream_end(&invocation->output);
    invocation->output.log = NULL;
}

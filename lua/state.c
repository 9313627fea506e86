#include "lua/state.h"

#include "lua/bind/bindings.h"
#include "lua/json.h"
#include "lua/workers.h"

#include <lualib.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum { HOOK_INSTRUCTIONS = 1000, CLOSE_LIMIT_MS = 10000 };
/* How long code that is being stopped may go on before it is abandoned. */
enum { GRACE_MS = 7500, HURRIED_GRACE_MS = 200 };

#define RUNTIME "wfrun.private.runtime"

wf_script *wfl_script_of(lua_State *L)
{
    return *(wf_script **)lua_getextraspace(L);
}

wfl_invocation *wfl_acquire(wf_script *script)
{
    pthread_mutex_lock(&script->lock);
    wfl_invocation *invocation = script->invocation;
    if (invocation)
        script->acquired++;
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

int wfl_raise_if_stopping(lua_State *L)
{
    const wf_script *script = wfl_script_of(L);
    if (!atomic_load(&script->interrupted) && !script->exiting)
        return lua_gettop(L);
    lua_pushliteral(L, "interrupted");
    return lua_error(L);
}

/* Interrupts the user's code once it is being stopped. The stdlib's own is left to finish: it has no endless
 * loops, and it tidies up after the user's. */
static void hook(lua_State *L, lua_Debug *where)
{
    if (atomic_load_explicit(&wfl_script_of(L)->interrupted, memory_order_relaxed) &&
        lua_getinfo(L, "S", where) && !wf_starts_with(where->source, "@stdlib/"))
        wfl_raise_if_stopping(L);
}

wf_pos wfl_user_position(lua_State *L)
{
    lua_Debug frame;
    for (int level = 0; lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame); level++)
        if (frame.currentline > 0 && frame.source[0] == '@' && !wf_starts_with(frame.source, "@stdlib/"))
            return (wf_pos){.file = frame.source + 1, .line = frame.currentline};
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
    wfl_add_json_functions(L);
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

/* Runs one invocation, on its own thread. If the script is abandoned meanwhile, this thread frees it. */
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
        if (status != LUA_OK) {
            int code = status == LUA_ERRMEM ? WF_ENOMEM : WF_EINVAL;
            const char *message = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "a Lua error";
            wf_error_set(&script->error, code, "%s", message);
        }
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

/* Allocates for Lua, and notes when memory runs out. */
static void *allocate(void *script, void *block, size_t old_size, size_t size)
{
    (void)old_size;
    if (!size) {
        free(block);
        return NULL;
    }
    block = realloc(block, size);
    if (!block)
        atomic_store(&((wf_script *)script)->out_of_memory, true);
    return block;
}

static int make_script(wf_script **out, wf_error *err)
{
    wf_script *script = malloc(sizeof *script);
    if (!script)
        return wf_fail_memory(err);
    *script = (wf_script){.lua = luaL_newstate(),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (!script->lua || script->done < 0) {
        int status;
        if (script->lua)
            status = wf_fail_errno(err, "make a Lua state");
        else
            status = wf_fail_memory(err);
        free_script(script);
        return status;
    }
    *(wf_script **)lua_getextraspace(script->lua) = script;
    lua_setallocf(script->lua, allocate, script);
    *out = script;
    return WF_OK;
}

/* Interrupts a script that must stop, and abandons it once its grace is over. Returns whether it has done
 * that. *grace_began is WF_NEVER on the first call. */
static bool interrupt_or_abandon(wf_script *script, wf_stop_reason reason, int64_t *grace_began)
{
    atomic_store(&script->interrupted, true);
    pthread_mutex_lock(&script->lock);
    /* A primitive ends by itself; the grace is for the code that it returns to. */
    if (script->acquired || *grace_began == WF_NEVER)
        *grace_began = wf_now();
    int64_t grace = reason == WF_KILLED ? HURRIED_GRACE_MS : GRACE_MS;
    bool gives_up = wf_now() - *grace_began > grace;
    if (gives_up) /* otherwise whoever has acquired it may be reading it */
        script->invocation = NULL;
    pthread_mutex_unlock(&script->lock);
    return gives_up;
}

/* Waits for the script's thread. Returns false if that had to be abandoned. */
static bool await(wf_script *script, const wf_stop *stop)
{
    int64_t grace_began = WF_NEVER;
    eventfd_t ignored;
    while (eventfd_read(script->done, &ignored) < 0) {
        wf_stop_reason reason = wf_stop_check(stop);
        int64_t until = WF_NEVER;
        if (reason) {
            if (interrupt_or_abandon(script, reason, &grace_began))
                return false;
            until = wf_now() + 50;
        }
        wf_stop_poll(stop, reason, &(struct pollfd){script->done, POLLIN, 0}, 1, until);
    }
    return true;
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
    wfl_end_invocation(invocation);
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
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + CLOSE_LIMIT_MS};
    wfl_invocation invocation = {.stop = &limit};
    wf_error ignored;
    script->closing = true;
    if (wfl_enter(&script, &invocation, NULL, &ignored) < 0 && !script)
        return; /* abandoned: its thread frees it */
    free_script(script);
}

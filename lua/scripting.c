#include "lua/scripting.h"

#include "lua/values.h"
#include "model/loader.h"

enum { LOAD_LIMIT_MS = 60000 };

/* module -> place in its document -> function */
#define FUNCTIONS "wfrun.functions"

static wfl_invocation *invocation_of(lua_State *L)
{
    return wfl_script_of(L)->invocation;
}

static const char *field_text(lua_State *L, int table, const char *key)
{
    return lua_getfield(L, table, key) == LUA_TSTRING ? lua_tostring(L, -1) : "";
}

/* Runs a workflow file (an absolute path) or a built-in action (its name), and registers its functions. */
static const wf_value *run_module(lua_State *L, wf_diagnostics *diagnostics, const char *module)
{
    wfl_invocation *invocation = invocation_of(L);
    const wf_run_config *config = wf_session_config(invocation->session);
    wf_pos pos = {wf_strdup(diagnostics->arena, wf_label_for(config->root, module)), 1, 0};
    int top = lua_gettop(L);
    invocation->diagnostics = diagnostics;
    lua_pushstring(L, module);
    lua_pushstring(L, config->root);
    wfl_call_runtime(L, *module == '/' ? "load_workflow" : "load_action", 2);
    wfl_flush(invocation);
    invocation->diagnostics = NULL;

    const wf_value *document = NULL;
    int result = top + 2;
    if (!lua_toboolean(L, top + 1)) {
        const char *file = field_text(L, result, "file");
        lua_getfield(L, result, "line");
        pos = *file ? (wf_pos){wf_strdup(diagnostics->arena, file), (int)lua_tointeger(L, -1), 0} : pos;
        wf_diagnose(diagnostics, pos, "%s",
                    wf_stop_check(invocation->stop) ? "loading was stopped here, as it took too long"
                                                    : field_text(L, result, "cause"));
    } else if (!lua_isnil(L, result)) {
        luaL_getsubtable(L, LUA_REGISTRYINDEX, FUNCTIONS);
        luaL_getsubtable(L, -1, module);
        document = wfl_read_value(
            L, result, &(wfl_reading){diagnostics, wf_strdup(diagnostics->arena, module), lua_gettop(L)},
            pos);
    }
    lua_settop(L, top);
    return document;
}

typedef struct loading {
    wf_diagnostics *diagnostics;
    const char *module;
    const wf_value *document;
} loading;

static int load_body(lua_State *L)
{
    loading *request = invocation_of(L)->user;
    request->document = run_module(L, request->diagnostics, request->module);
    return 0;
}

const wf_value *wfl_load_workflow(wf_session *session, wf_diagnostics *diagnostics, const char *path,
                                  const wf_stop *stop)
{
    loading request = {diagnostics, path, NULL};
    wf_stop limit = {stop, WF_TIMED_OUT, NULL, wf_now() + LOAD_LIMIT_MS};
    wfl_invocation invocation = {session, .stop = &limit, .user = &request};
    wf_script *script = NULL;
    wf_error err;
    int status = wfl_enter(&script, &invocation, load_body, &err);
    if (status == WF_ENOMEM || (script && atomic_load(&script->starved)))
        wf_session_set_flag(session, WF_SCRIPT_OUT_OF_MEMORY);
    if (status < 0)
        wf_diagnose(diagnostics, (wf_pos){wf_label_for(wf_session_config(session)->root, path), 1, 0},
                    "loading failed: %s", err.message);
    wfl_close(script);
    return request.document;
}

static const wf_value *builtin(wf_session *session, wf_diagnostics *diagnostics, const char *name)
{
    return wfl_load_workflow(session, diagnostics, name, NULL);
}

typedef struct calling {
    wf_script_call *call;
    wf_arena scratch;
} calling;

static bool push_known_function(lua_State *L, const wf_value *function)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, FUNCTIONS);
    return lua_getfield(L, -1, function->code) == LUA_TTABLE &&
           lua_getfield(L, -1, function->text) == LUA_TFUNCTION;
}

/* The plan made at the start decides what runs: loading again only supplies the functions. */
static void push_function(lua_State *L, const wf_value *function, wf_arena *scratch)
{
    if (push_known_function(L, function))
        return;
    wf_diagnostics diagnostics = {scratch};
    wf_error err;
    run_module(L, &diagnostics, function->code);
    if (wf_diagnostics_check(&diagnostics, &err) < 0)
        luaL_error(L, "the workflow failed when it was loaded again for this job: %s", err.message);
    if (!push_known_function(L, function))
        luaL_error(
            L,
            "the workflow came out differently when it was loaded again for this job: it no longer has the function %s",
            function->text);
}

static int call_body(lua_State *L)
{
    wf_script *script = wfl_script_of(L);
    calling *request = script->invocation->user;
    wf_script_call *call = request->call;
    if (call->function)
        push_function(L, call->function, &request->scratch);
    wfl_call_runtime(L, call->function ? "call" : "call_deferred", call->function != NULL);
    if (lua_toboolean(L, -2) || script->exiting) {
        call->answer = !script->exiting && lua_toboolean(L, -1);
        call->exit_code = script->exit_code;
        return script->exiting && call->kind == WF_CALL_CONDITION
                   ? luaL_error(L, "a condition cannot call os.exit")
                   : 0;
    }
    int failure = lua_gettop(L);
    const char *traceback = field_text(L, failure, "traceback");
    wfl_flush(script->invocation);
    if (call->step && *traceback)
        wf_log_line(wf_step_log(call->step), wf_step_number(call->step), "%s", traceback);
    const char *message = field_text(L, failure, "message");
    if (call->step && strlen(message) >= sizeof script->error.message) /* the error itself will be cut */
        wf_log_line(wf_step_log(call->step), wf_step_number(call->step), "%s", message);
    return lua_error(L);
}

static int call(wf_script **script, wf_session *session, wf_script_call *request, wf_error *err)
{
    calling state = {.call = request};
    wfl_invocation invocation = {session,       request->step, request->scope,
                                 request->stop, .quiet = true, .user = &state};
    int status = wfl_enter(script, &invocation, call_body, err);
    wf_arena_free(&state.scratch);
    return status;
}

static bool take_deferred(wf_script *script)
{
    return script && script->deferred && script->deferred--;
}

const wf_scripting wfl_scripting = {call, take_deferred, wfl_close, builtin};

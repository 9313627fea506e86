#include "lua/scripting.h"

#include "job/github/api.h"
#include "lua/values.h"
#include "model/loader.h"

enum { LOAD_LIMIT_MS = 60000 };

/* The registry's table of the workflows' functions: module -> place in its document -> function. */
#define FUNCTIONS "wfrun.functions"

static wfl_invocation *invocation_of(lua_State *L)
{
    return wfl_script_of(L)->invocation;
}

/* Pushes a table's field, and gives its text; "" if it is no string. */
static const char *field_text(lua_State *L, int table, const char *key)
{
    return lua_getfield(L, table, key) == LUA_TSTRING ? lua_tostring(L, -1) : "";
}

/* Diagnoses the {file, line, cause} at index `failure` that loading gave. `pos` serves if that
 * has no file. */
static void diagnose_failure(lua_State *L, int failure, wf_diagnostics *diagnostics, wf_pos pos)
{
    const char *file = field_text(L, failure, "file");
    lua_getfield(L, failure, "line");
    if (*file)
        pos = (wf_pos){.file = wf_strdup(diagnostics->arena, file), .line = (int)lua_tointeger(L, -1)};
    if (wf_stop_check(invocation_of(L)->stop))
        wf_diagnose(diagnostics, pos, "loading was stopped here, as it took too long");
    else
        wf_diagnose(diagnostics, pos, "%s", field_text(L, failure, "cause"));
}

/* Runs a workflow file (an absolute path) or a built-in action (its name), and registers its functions. */
static const wf_value *run_module(lua_State *L, wf_diagnostics *diagnostics, const char *module)
{
    wfl_invocation *invocation = invocation_of(L);
    const wf_run_config *config = wf_session_config(invocation->session);
    wf_pos pos = {.file = wf_strdup(diagnostics->arena, wf_label_for(config->root, module)), .line = 1};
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
        diagnose_failure(L, result, diagnostics, pos);
    } else if (!lua_isnil(L, result)) {
        luaL_getsubtable(L, LUA_REGISTRYINDEX, FUNCTIONS);
        luaL_getsubtable(L, -1, module);
        wfl_reading reading = {.diagnostics = diagnostics,
                               .module = wf_strdup(diagnostics->arena, module),
                               .functions = lua_gettop(L),
                               .digests = config->warm && *module == '/' && !invocation->scope};
        document = wfl_read_value(L, result, &reading, pos);
    }
    lua_settop(L, top);
    return document;
}

typedef struct load_request {
    wf_diagnostics *diagnostics;
    const char *module;
    const wf_value *document;
} load_request;

static int load_body(lua_State *L)
{
    load_request *request = invocation_of(L)->user;
    request->document = run_module(L, request->diagnostics, request->module);
    return 0;
}

const wf_value *wfl_load_workflow(wf_session *session, wf_diagnostics *diagnostics, const char *path,
                                  const wf_stop *stop)
{
    load_request request = {.diagnostics = diagnostics, .module = path};
    wf_stop limit = {.outer = stop, .reason = WF_TIMED_OUT, .time = wf_now() + LOAD_LIMIT_MS};
    wfl_invocation invocation = {.session = session, .stop = &limit, .user = &request};
    wf_script *script = NULL;
    wf_error err;
    int status = wfl_enter(&script, &invocation, load_body, &err);
    if (status == WF_ENOMEM || (script && atomic_load(&script->out_of_memory)))
        wf_session_set_flag(session, WF_SCRIPT_OUT_OF_MEMORY);
    if (status < 0)
        wf_diagnose(diagnostics,
                    (wf_pos){.file = wf_label_for(wf_session_config(session)->root, path), .line = 1},
                    "loading failed: %s", err.message);
    wfl_close(script);
    return request.document;
}

static const wf_value *builtin(wf_session *session, wf_diagnostics *diagnostics, const char *name)
{
    return wfl_load_workflow(session, diagnostics, name, NULL);
}

typedef struct call_request {
    wf_script_call *call;
    wf_arena scratch;
} call_request;

static bool push_known_function(lua_State *L, const wf_value *function)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, FUNCTIONS);
    return lua_getfield(L, -1, function->code) == LUA_TTABLE &&
           lua_getfield(L, -1, function->text) == LUA_TFUNCTION;
}

/* Pushes a function of the workflow's, and loads its file in this state if need be. The plan made at the
 * start decides what runs: loading again only supplies the functions. */
static void push_function(lua_State *L, const wf_value *function, wf_arena *scratch)
{
    if (push_known_function(L, function))
        return;
    wf_diagnostics diagnostics = {.arena = scratch};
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

/* Raises the {message, traceback} on top of the stack as its message, after logging what that would lose. */
static int raise_failure(lua_State *L, const wf_step_run *step)
{
    wf_script *script = wfl_script_of(L);
    int failure = lua_gettop(L);
    const char *traceback = field_text(L, failure, "traceback");
    wfl_flush(script->invocation);
    if (step && *traceback)
        wf_log_line(wf_step_log(step), wf_step_number(step), "%s", traceback);
    const char *message = field_text(L, failure, "message");
    if (step && strlen(message) >= sizeof script->error.message) /* the error itself will be cut */
        wf_log_line(wf_step_log(step), wf_step_number(step), "%s", message);
    return lua_error(L);
}

static int call_body(lua_State *L)
{
    wf_script *script = wfl_script_of(L);
    call_request *request = script->invocation->user;
    wf_script_call *call = request->call;
    if (call->function) {
        push_function(L, call->function, &request->scratch);
        wfl_call_runtime(L, "call", 1);
    } else {
        wfl_call_runtime(L, "call_deferred", 0);
    }
    if (!lua_toboolean(L, -2) && !script->exiting)
        return raise_failure(L, call->step);
    call->answer = !script->exiting && lua_toboolean(L, -1);
    call->exit_code = script->exit_code;
    if (script->exiting && call->kind == WF_CALL_CONDITION)
        return luaL_error(L, "a condition cannot call os.exit");
    return 0;
}

static int call(wf_script **script, wf_session *session, wf_script_call *request, wf_error *err)
{
    call_request state = {.call = request};
    wfl_invocation invocation = {.session = session,
                                 .step = request->step,
                                 .scope = request->scope,
                                 .stop = request->stop,
                                 .quiet = true,
                                 .user = &state};
    int status = wfl_enter(script, &invocation, call_body, err);
    wf_arena_free(&state.scratch);
    return status;
}

static bool take_deferred(wf_script *script)
{
    if (!script || !script->deferred)
        return false;
    script->deferred--;
    return true;
}

static int answer_body(lua_State *L)
{
    wf_api_call *call = invocation_of(L)->api_call;
    wfl_push_json(L, call->question);
    wfl_call_runtime(L, "answer", 1);
    if (!lua_toboolean(L, -2))
        return raise_failure(L, NULL);
    wf_diagnostics diagnostics = {.arena = call->request->arena};
    wfl_reading reading = {.diagnostics = &diagnostics};
    call->answer = wfl_read_value(L, -1, &reading, (wf_pos){0});
    wf_error err;
    if (wf_diagnostics_check(&diagnostics, &err) < 0)
        return luaL_error(L, "the answer cannot be sent: %s", err.message);
    return 0;
}

static int answer(wf_script **script, wf_session *session, wf_api_call *call, wf_error *err)
{
    wfl_invocation invocation = {.session = session, .stop = call->request->stop, .api_call = call};
    return wfl_enter(script, &invocation, answer_body, err);
}

const wf_scripting wfl_scripting = {
    .call = call, .take_deferred = take_deferred, .answer = answer, .close = wfl_close, .builtin = builtin};

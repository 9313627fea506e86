/* What the built-in setup actions need. */
#include "base/json.h"
#include "job/actions/builtin.h"
#include "job/places/tool_cache.h"
#include "lua/bind/bindings.h"

static int action_pin(wfl_call *call)
{
    call->results[0] = wf_step_action_pin(call->arena, call->step);
    return WF_OK;
}

/* () -> true, or false and why the real action is not to be had */
static int fetch_real_action(wfl_call *call)
{
    int status = wf_step_fetch_real_action(call->arena, call->step, call->err);
    if (status == WF_ESTOPPED || status == WF_ENOMEM)
        return status;
    call->results[0] = wf_bool(status == 0);
    if (status < 0)
        call->results[1] = wf_string_copy(call->arena, wf_span_of(call->err->message));
    return WF_OK;
}

static int use_real_action(wfl_call *call)
{
    wf_step_use_real_action(call->step, call->args[0]);
    return WF_OK;
}

static int use_toolchain(wfl_call *call)
{
    wf_tool_cache_after_action(call->step, true); /* so that a new download is stored without what follows */
    wf_tool_cache_use(call->step, wf_value_span(call->args[0]));
    return WF_OK;
}

static int is_isolated(wfl_call *call)
{
    call->results[0] = wf_bool(wf_step_is_isolated(call->step));
    return WF_OK;
}

/* (name) -> a variable that wfrun was started with, which no workflow can set */
static int user_env(wfl_call *call)
{
    const wf_value *env = wf_session_config(call->invocation->session)->net.env;
    call->results[0] = wf_value_get(env, call->args[0]->text);
    return WF_OK;
}

static int add_path(wfl_call *call)
{
    wf_step_add_path(call->step, wf_value_span(call->args[0]));
    return WF_OK;
}

/* (argv) -> stdout, or nothing if the command fails. Outside a job it runs on this machine, and so without
 * the variables that a repository can set. */
static int capture(wfl_call *call)
{
    WF_AUTO_BUF wf_buf output = {0};
    wf_exec_context exec_context;
    wf_child ended;
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    if (!call->step)
        exec_context.env = wf_session_config(call->invocation->session)->machine_env;
    WF_TRY(wf_exec_run(&ended, &exec_context, wf_string_list(call->arena, call->args[0]), -1,
                       &(wf_captured){.streams[WF_STDOUT] = &output}, call->err));
    if (!ended.code)
        call->results[0] = wf_string_from(call->arena, &output);
    return wf_stop_fail(exec_context.stop, call->err);
}

static int add_matchers(wfl_call *call)
{
    return wf_step_add_matchers(call->step, call->args[0], call->err);
}

/* (text) -> its value, or nothing if it is not JSON */
static int from_json(wfl_call *call)
{
    const wf_value *value;
    if (wf_json_parse(&value, call->arena, wf_value_span(call->args[0]), WF_JSON_EXACT_KEYS, call->err) == 0)
        call->results[0] = value;
    return WF_OK;
}

const wfl_primitive wfl_setup_primitives[] = {
    {"action_pin", action_pin},
    {"fetch_real_action", fetch_real_action},
    {"use_real_action", use_real_action, 0, {{"inputs", WF_MAPPING_OF(&wf_text_schema)}}},
    {"use_toolchain", use_toolchain, 0, {{"folder", &wf_name_schema, WF_REQUIRED}}},
    {"is_isolated", is_isolated},
    {"user_env", user_env, WFL_ANYWHERE, {{"name", &wf_name_schema, WF_REQUIRED}}},
    {"add_path", add_path, 0, {{"folder", &wf_name_schema, WF_REQUIRED}}},
    {"add_matchers", add_matchers, 0, {{"matchers", &wf_any_schema, WF_REQUIRED}}},
    {"ask", capture, WFL_ANYWHERE, {{"command", WF_LIST_OF(&wf_text_schema), WF_REQUIRED}}},
    {"from_json",
     from_json,
     WFL_ANYWHERE,
     {{"text", WF_SCHEMA(.kinds = WF_IS_STRING, .is_binary = true), WF_REQUIRED}}},
    {0},
};

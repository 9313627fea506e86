/* The primitives that the host has added. */
#include "job/actions/extension.h"
#include "lua/bind/bindings.h"
#include "lua/workers.h"

int wfl_call_host(wfl_call *call)
{
    wf_exec_context exec_context;
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    wf_call made = wf_call_prepare(
        wf_extension_find(wf_session_config(call->invocation->session)->extensions, call->name, false),
        call->args[0], call->step, &exec_context, call->arena);
    wf_extend(call->arena, (wf_value *)wf_value_get(made.contexts, "env"), wfl_worker_env());
    wfl_pause(&made.output);
    int status = wf_call_make(&made, call->err);
    if (!wfl_rejoin(call->script)) {
        call->invocation = NULL;
        return wf_fail(call->err, WF_EINVAL, "abandoned");
    }
    wf_call_set_outputs(&made, call->step);
    call->results[0] = made.returned;
    return status;
}

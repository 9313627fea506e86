/* The primitives that the host has added. */
#include "job/actions/extension.h"
#include "lua/bind/bindings.h"
#include "lua/workers.h"

int wfl_call_host(wfl_call *call)
{
    wf_exec_context exec_context;
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    const wf_extension *extension =
        wf_extension_find(wf_step_config(call->step)->extensions, call->name, false);
    wf_call host_call = wf_call_prepare(extension, call->args[0], call->step, &exec_context, call->arena);
    wf_extend(call->arena, (wf_value *)wf_value_get(host_call.contexts, "env"), wfl_worker_env());
    wfl_pause(&host_call.output);
    int status = wf_call_make(&host_call, call->err);
    if (!wfl_rejoin(call->script)) {
        call->invocation = NULL;
        return wf_fail(call->err, WF_EINVAL, "abandoned");
    }
    wf_call_set_outputs(&host_call, call->step);
    call->results[0] = host_call.returned;
    return status;
}

/* What stdlib/wfrun/private/pool.lua builds ctx:devices and ctx:each from. */
#include "lua/bind/bindings.h"
#include "lua/workers.h"
#include "model/workflow_schema.h"
#include "session/timings.h"

/* (request, most) -> a lease, as wf_step_lease gives it */
static int lease(wfl_call *call)
{
    wf_lease_options options = {
        .request = call->args[0], .most = (size_t)wf_value_number(call->args[1]), .item = wfl_worker_label()};
    wfl_flush(call->invocation);
    wfl_pause(NULL);
    return wf_step_lease(&call->results[0], call->arena, call->step, &options, call->err);
}

static int release(wfl_call *call)
{
    wf_step_release(call->step, (size_t)wf_value_number(call->args[0]));
    return WF_OK;
}

static int timings(wfl_call *call)
{
    return wf_timings_get(&call->results[0], call->invocation->session, wf_step_cell(call->step), call->err);
}

/* (name, env) -> the time. Labels this worker's lines with an item, and gives its commands more variables. */
static int begin_item(wfl_call *call)
{
    wf_arena *step_arena = wf_step_arena(call->step);
    const wf_value *name = wf_mask_value(wf_step_masker(call->step), call->arena, call->args[0]);
    wfl_flush(call->invocation);
    wfl_bind_worker(wf_value_copy(step_arena, call->args[1]),
                    wf_format(step_arena, "[%s] ", wf_excerpt(call->arena, wf_value_span(name), 60)));
    call->results[0] = wf_number(call->arena, (double)wf_now());
    return WF_OK;
}

/* (began, item, failure). Logs how an item went, and records its time if `item` is given. */
static int end_item(wfl_call *call)
{
    double seconds = ((double)wf_now() - call->args[0]->number) / 1000;
    const char *label = wfl_worker_label();
    wfl_flush(call->invocation);
    if (call->args[2])
        wfl_log(call, "%sfailed: %s", label, call->args[2]->text);
    else
        wfl_log(call, "%spassed in %.1fs", label, seconds);
    if (call->args[1])
        wf_step_record_timing(call->step, call->args[1]->text, seconds);
    return WF_OK;
}

static int parallel(wfl_call *call)
{
    call->results[0] = wf_number(call->arena, wf_session_config(call->invocation->session)->parallel);
    return WF_OK;
}

const wfl_primitive wfl_pool_primitives[] = {
    {"lease",
     lease,
     0,
     {{"request", WF_RECORD({"kind", &wf_name_schema, WF_REQUIRED}, {"count", WF_DEVICE_COUNT}), WF_REQUIRED},
      {"most", &wf_number_schema}}},
    {"release", release, 0, {{"serial", &wf_number_schema, WF_REQUIRED}}},
    {"timings", timings},
    {"begin_item", begin_item, 0, {{"name", &wf_text_schema, WF_REQUIRED}, {"env", WF_VARIABLES(NULL)}}},
    {"end_item",
     end_item,
     0,
     {{"began", &wf_number_schema, WF_REQUIRED},
      {"item", &wf_text_schema},
      {"failure", WF_SCHEMA(.kinds = WF_IS_STRING, .is_binary = true)}}},
    {"parallel", parallel},
    {0},
};

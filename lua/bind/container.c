/* What stdlib/wfrun/private/container.lua builds ctx:container from. */
#include "lua/bind/bindings.h"
#include "lua/workers.h"
#include "model/workflow_schema.h"

/* (options, lease) -> the container's number */
static int start(wfl_call *call)
{
    wf_container *container;
    WF_TRY(wf_step_add_container(&container, call->step, call->args[0], call->args[1], call->err));
    wfl_flush(call->invocation);
    wfl_pause(NULL);
    int number;
    WF_TRY(wf_step_start_container(&number, call->step, container, call->err));
    call->results[0] = wf_number(call->arena, number);
    return WF_OK;
}

static int sh(wfl_call *call)
{
    wf_container *container;
    WF_TRY(wf_step_find_container(&container, call->step, call->args[2]->number, call->err));
    wfl_flush(call->invocation);
    return wfl_sh(call, container);
}

static int stop(wfl_call *call)
{
    wf_container *container;
    WF_TRY(wf_step_find_container(&container, call->step, call->args[0]->number, call->err));
    return wf_container_stop(container, call->err);
}

#define MOUNT                                                                                                \
    WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_MAPPING, .non_empty = true,                                      \
              .fields = WF_FIELDS({"source", &wf_name_schema, WF_REQUIRED}, {"target", &wf_name_schema},     \
                                  {"read-only", &wf_bool_schema}))

const wfl_primitive wfl_container_primitives[] = {
    {"start_container",
     start,
     0,
     {{"options",
       WF_RECORD({"image", &wf_name_schema, WF_REQUIRED}, {"mounts", WF_LIST_OF(MOUNT)},
                 {"env", WF_VARIABLES(NULL)}, {"workdir", &wf_name_schema}, {"user", &wf_text_schema},
                 {"network", WF_CHOICE("host none private")}, {"shm-size", &wf_text_schema},
                 {"devices", WF_LIST_OF(&wf_name_schema)}),
       WF_REQUIRED},
      {"lease", WF_RECORD({"kind", &wf_name_schema}, {"ids", WF_LIST_OF(&wf_text_schema)},
                          {"env", WF_VARIABLES(NULL)})}}},
    {"container_sh",
     sh,
     0,
     {{"command", &wfl_command_schema, WF_REQUIRED},
      {"options", &wfl_sh_options_schema},
      {"number", &wf_number_schema, WF_REQUIRED}}},
    {"stop_container", stop, 0, {{"number", &wf_number_schema, WF_REQUIRED}}},
    {0},
};

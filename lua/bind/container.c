/* What stdlib/wfrun/private/container.lua builds ctx:container from. */
#include "lua/bind/bindings.h"
#include "lua/workers.h"
#include "model/workflow_schema.h"

/* A source may be relative to the step's folder, and is its own target unless one is given. */
static int read_mount(wf_container_options *options, const wf_value *mount, const char *cwd, wf_error *err)
{
    wf_arena *arena = options->arena;
    bool is_table = wf_kind_of(mount) == WF_OBJECT;
    const char *text = is_table ? wf_text_at(mount, "source") : mount->text;
    size_t length = is_table ? strlen(text) : strcspn(text, ":");
    const char *source = wf_path_resolve(arena, cwd, wf_strndup(arena, text, length));
    if (!wf_exists(source))
        return wf_fail(err, WF_ENOTFOUND, "the mount's source %s does not exist", source);
    if (!is_table)
        return wf_container_options_add_volume(
            options,
            text[length] && !wf_streq(text + length, ":ro")
                ? wf_format(arena, "%s%s", source, text + length)
                : wf_format(arena, "%s:%s%s", source, source, text + length),
            err);
    const char *target = wf_get_text(mount, "target");
    if (target && *target != '/')
        return wf_fail(err, WF_EINVAL, "a mount's target must be an absolute path, not '%s'", target);
    wf_mounts_add(&options->volumes, wf_flag_at(mount, "read-only") ? WF_READ_ONLY : WF_WRITABLE, source,
                  target);
    return WF_OK;
}

static int read_options(wf_container *c, const wfl_call *call)
{
    const wf_value *table = wf_value_copy(&c->arena, call->args[0]),
                   *lease = wf_value_copy(&c->arena, call->args[1]);
    wf_container_options *options = &c->options;
    options->image.reference = wf_text_at(table, "image");
    options->user = wf_get_text(table, "user");
    options->network = wf_get_text(table, "network");
    if (wf_get_text(table, "workdir"))
        options->workdir = wf_path_resolve(&c->arena, call->step->cwd, wf_get_text(table, "workdir"));
    if (wf_find(table, "shm-size"))
        WF_TRY(wf_container_options_set_shm_size(options, wf_text_at(table, "shm-size"), call->err));
    WF_EACH(mount, wf_value_get(table, "mounts"))
        WF_TRY(read_mount(options, mount->value, call->step->cwd, call->err));
    WF_EACH(file, wf_value_get(table, "devices"))
        wf_mounts_add(&options->volumes, WF_DEVICE, wf_value_text(file->value), NULL);
    c->devices = (wf_device_set){wf_get_text(lease, "kind"), "", wf_value_get(lease, "ids")};
    wf_extend(&c->arena, options->env, wf_value_get(lease, "env"));
    wf_extend(&c->arena, options->env, wf_value_get(table, "env"));
    return wf_arena_check(&c->arena, call->err);
}

static int start(wfl_call *call)
{
    wf_step_ref caller = {call->step->job, call->step->number, call->invocation->stop};
    wf_container *c = wf_container_new(caller.job, WF_FOR_FUNCTION, "the container");
    if (!c)
        return wf_fail_memory(call->err);
    WF_TRY(read_options(c, call));
    wfl_flush(call->invocation);
    wfl_pause(NULL);
    WF_TRY(wf_containers_prepare(c, false, &caller, call->err));
    call->results[0] = wf_number(call->arena, c->number);
    return wf_container_start(c, &caller, call->err);
}

static int find(wf_container **out, const wfl_call *call, const wf_value *number)
{
    wf_job_places *places = &call->step->job->places;
    pthread_mutex_lock(&places->lock);
    for (*out = places->containers; *out && (*out)->number != number->number;)
        *out = (*out)->next;
    pthread_mutex_unlock(&places->lock);
    return *out && (*out)->role == WF_FOR_FUNCTION && (*out)->box
               ? WF_OK
               : wf_fail(call->err, WF_EINVAL, "there is no such container");
}

static int sh(wfl_call *call)
{
    wf_container *c;
    WF_TRY(find(&c, call, call->args[2]));
    wfl_flush(call->invocation);
    return wfl_sh(call, c);
}

static int stop(wfl_call *call)
{
    wf_container *c;
    WF_TRY(find(&c, call, call->args[0]));
    return wf_container_stop(c, call->err);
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

#include "job/docker/own_containers.h"

#include "base/digest.h"
#include "job/internal.h"
#include "net/url.h"

#include <inttypes.h>
#include <unistd.h>

enum { REMOVE_LIMIT_MS = 60000 };

bool wf_docker_takes_containers(const wf_job_run *job)
{
    wf_runtime named = WF_BUILTIN;
    wf_named_runtime(&named, job->config);
    return wf_job_docker_applies(job) && named == WF_BUILTIN;
}

bool wf_docker_start_if_used(wf_step_sequence *sequence, const wf_step_ref *caller)
{
    wf_job_run *job = caller->job;
    if (!wf_docker_takes_containers(job) || job->places.runtime != WF_BUILTIN)
        return false;
    wf_error later; /* the job's own calls report it */
    return wf_job_uses_docker(sequence, caller->stop) && wf_job_docker_start(job, &later) == 0;
}

const char *wf_docker_unique_name(wf_arena *arena, const wf_container *container)
{
    return wf_digest_name(arena, wf_format(arena, "%d %" PRId64, container->number, wf_wall_time()));
}

/* Appends an item to the list at `key`, which it makes if need be. */
static void append(wf_arena *arena, wf_value *object, const char *key, const wf_value *item)
{
    if (!wf_find(object, key))
        wf_set(arena, object, key, wf_array(arena));
    wf_push(arena, (wf_value *)wf_value_get(object, key), item);
}

/* Sets an entry of the map at `key`, which it makes if need be. */
static void put(wf_arena *arena, wf_value *object, const char *key, const char *name, const char *text)
{
    if (!wf_find(object, key))
        wf_set(arena, object, key, wf_map(arena));
    wf_set_text(arena, (wf_value *)wf_value_get(object, key), name, text);
}

static void add_mount(wf_arena *arena, wf_value *host, const wf_mount *mount)
{
    if (mount->kind == WF_SCRATCH) {
        put(arena, host, "Tmpfs", mount->target,
            wf_format(arena, "exec%s%s", *mount->source ? "," : "", mount->source));
    } else if (mount->kind == WF_DEVICE) {
        wf_value *device = wf_object(arena);
        wf_set_text(arena, device, "PathOnHost", mount->source);
        wf_set_text(arena, device, "PathInContainer", mount->target);
        wf_set_text(arena, device, "CgroupPermissions", "rwm");
        append(arena, host, "Devices", device);
    } else {
        const char *mode = mount->kind == WF_READ_ONLY ? ":ro" : "";
        append(arena, host, "Binds",
               wf_string(arena, wf_format(arena, "%s:%s%s", mount->source, mount->target, mode)));
    }
}

/* Asks for a container's devices as `--gpus device=IDS` does. */
static void request_devices(wf_arena *arena, wf_value *host, const wf_device_set *devices)
{
    wf_value *request = wf_object(arena);
    wf_value *capabilities = wf_array(arena);
    wf_push(arena, capabilities, wf_string(arena, "gpu"));
    append(arena, request, "Capabilities", capabilities);
    wf_set(arena, request, "DeviceIDs", devices->ids);
    append(arena, host, "DeviceRequests", request);
}

/* Puts a flag such as "--dns=192.0.2.1" into a request. Returns false if the engine cannot apply it. */
static bool add_flag(wf_arena *arena, wf_value *body, const char *word)
{
    static const char *const lists[][2] = {{"--cap-add", "CapAdd"},           {"--cap-drop", "CapDrop"},
                                           {"--security-opt", "SecurityOpt"}, {"--dns", "Dns"},
                                           {"--dns-search", "DnsSearch"},     {"--dns-option", "DnsOptions"}};
    wf_value *host = (wf_value *)wf_value_get(body, "HostConfig");
    wf_span value = wf_span_of(word);
    wf_span flag, key;
    wf_split(&value, '=', &flag);
    for (size_t i = 0; i < WF_COUNT(lists); i++) {
        if (wf_span_is(flag, lists[i][0])) {
            append(arena, host, lists[i][1], wf_string_copy(arena, value));
            return true;
        }
    }
    if (wf_span_is(flag, "--privileged"))
        wf_set(arena, host, "Privileged", wf_bool(true));
    else if (wf_span_is(flag, "--sysctl") && wf_split(&value, '=', &key))
        put(arena, host, "Sysctls", wf_strndup(arena, key.ptr, key.len),
            wf_strndup(arena, value.ptr, value.len));
    else
        return false;
    return true;
}

wf_value *wf_docker_describe_container(wf_container *container, const wf_box_spec *spec)
{
    wf_arena *arena = &container->arena;
    wf_value *body = wf_object(arena);
    wf_value *host = wf_object(arena);
    wf_set(arena, body, "HostConfig", host);
    wf_set_text(arena, body, "Image", container->image.id);
    /* With one id, the container's only user stands in for the image's. */
    wf_set_text(arena, body, "User", container->job->docker.has_many_ids ? container->options.user : "0:0");
    if (container->job->docker.has_many_ids)
        wf_set(arena, host, "GroupAdd", container->options.groups);
    uint64_t half_of_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    wf_set_number(arena, host, "ShmSize", (double)(spec->shm_size ? spec->shm_size : half_of_memory));
    for (size_t i = 0; i < spec->mounts.count; i++)
        add_mount(arena, host, &spec->mounts.items[i]);
    if (container->devices.kind)
        request_devices(arena, host, &container->devices);
    WF_EACH(entry, spec->flags) {
        const char *flag = wf_value_text(entry->value);
        /* The memory is measured instead. */
        if (!add_flag(arena, body, flag) && !wf_starts_with(flag, "--memory=") &&
            !wf_starts_with(flag, "--memory-swap="))
            wf_job_warn_routinely(container->job, "%s: the job's engine does not apply the option %s",
                                  container->label, flag);
    }
    return body;
}

/* Names a container as GitHub does, after its image, by which steps look for it. */
static const char *name_of(wf_arena *arena, const wf_container *container)
{
    if (container->options.name)
        return container->options.name;
    WF_AUTO_BUF wf_buf name = {0};
    wf_buf_printf(&name, "%s_", wf_docker_unique_name(arena, container));
    for (const char *at = container->options.image.reference; *at; at++)
        if (wf_is_letter(*at) || wf_is_digit(*at))
            wf_buf_putc(&name, *at);
    return wf_buf_keep(&name, arena);
}

int wf_docker_run_container(wf_container *container, const wf_value *body, const wf_step_ref *caller,
                            wf_error *err)
{
    wf_arena *arena = &container->arena;
    const char *name = wf_url_escape(arena, name_of(arena, container), "");
    wf_docker_api_call call = {.method = "POST",
                               .target = wf_format(arena, "/containers/create?name=%s", name),
                               .body = body,
                               .stop = caller->stop,
                               .is_filtered = true};
    const wf_value *created;
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_job_docker_call(&created, arena, caller->job, &call, err));
    if (!wf_is_engine_id(wf_text_at(created, "Id")))
        return wf_fail(err, WF_ESYSTEM, "the job's engine gave no id for it");
    container->engine_id = wf_text_at(created, "Id");
    call.target = wf_format(arena, "/containers/%s/start", container->engine_id);
    call.body = NULL;
    return wf_job_docker_call(NULL, arena, caller->job, &call, err);
}

int wf_docker_inspect_container(const wf_value **out, wf_arena *arena, const wf_container *container,
                                const wf_stop *stop, wf_error *err)
{
    wf_docker_api_call call = {.method = "GET",
                               .target = wf_format(arena, "/containers/%s/json", container->engine_id),
                               .stop = stop};
    return wf_job_docker_call(out, arena, container->job, &call, err);
}

int wf_docker_remove_container(const wf_container *container, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + REMOVE_LIMIT_MS};
    wf_docker_api_call call = {
        .method = "DELETE",
        .target = wf_format(&arena, WF_LIBPOD "/containers/%s?force=1&v=1&timeout=0", container->engine_id),
        .stop = &limit};
    int status = wf_job_docker_call(NULL, &arena, container->job, &call, err);
    if (status < 0 && status != WF_ENOTFOUND)
        return wf_wrap(err, "cannot remove %s", container->label);
    return WF_OK;
}

int wf_docker_run_command(wf_child *ended, const wf_step_ref *caller, const char *const *argv,
                          wf_stream output, wf_error *err)
{
    const wf_job_docker *docker = &caller->job->docker;
    wf_exec_context context = {
        .place = &docker->box->place, .env = docker->env, .cwd = "/", .stop = caller->stop, .output = output};
    WF_TRY(wf_exec_run(ended, &context, argv, -1, NULL, err));
    return wf_stop_fail(caller->stop, err);
}

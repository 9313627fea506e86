/* A job's services as containers in its engine, made as GitHub's runner makes them. */
#include "job/docker/images.h"
#include "job/docker/own_containers.h"
#include "job/internal.h"
#include "net/url.h"

#include <math.h>

#define SERVICE_LABEL "wfrun.service"

/* Removes the services of a kept job's earlier run, which would keep their names from the new ones. */
static int remove_earlier_services(const wf_step_ref *caller, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *filters = wf_url_escape(&arena, "{\"label\":[\"" SERVICE_LABEL "\"]}", "");
    wf_docker_api_call call = {.method = "POST",
                               .target = wf_format(&arena, "/containers/prune?filters=%s", filters),
                               .stop = caller->stop};
    return wf_job_docker_call(NULL, &arena, caller->job, &call, err);
}

int wf_docker_prepare_for_services(const wf_step_ref *caller, wf_error *err)
{
    wf_job_places *places = &caller->job->places;
    wf_arena *arena = &caller->job->sequence.arena;
    if (caller->job->checkpoints.resumed)
        WF_TRY(remove_earlier_services(caller, err));
    const char *name =
        wf_format(arena, "github_network_%s", wf_docker_unique_name(arena, places->containers));
    wf_value *body = wf_object(arena);
    wf_set_text(arena, body, "Name", name);
    wf_docker_api_call call = {.method = "POST",
                               .target = "/networks/create",
                               .body = body,
                               .stop = caller->stop,
                               .is_filtered = true};
    if (wf_job_docker_call(NULL, arena, caller->job, &call, err) < 0)
        return wf_wrap(err, "cannot make a network for the job's services");
    places->services_network = name;
    return WF_OK;
}

static wf_value *object_with(wf_arena *arena, const char *key, const wf_value *value)
{
    wf_value *object = wf_map(arena);
    wf_set(arena, object, key, value);
    return object;
}

static void add_network(wf_value *body, wf_container *service)
{
    wf_arena *arena = &service->arena;
    const wf_container_options *options = &service->options;
    const char *network = service->job->places.services_network;
    wf_value *host = (wf_value *)wf_value_get(body, "HostConfig");
    wf_value *hosts = wf_array(arena);
    WF_EACH(entry, options->hosts) {
        const char *pair = wf_value_text(entry->value);
        int length = (int)strcspn(pair, ":=");
        const char *address = pair + length + (pair[length] != '\0');
        wf_push(arena, hosts, wf_string(arena, wf_format(arena, "%.*s:%s", length, pair, address)));
    }
    wf_set(arena, host, "ExtraHosts", hosts);
    if (wf_streq(options->network, "host") || wf_streq(options->network, "none")) {
        wf_set_text(arena, host, "NetworkMode", options->network);
        return;
    }
    wf_value *aliases = wf_array(arena);
    wf_push(arena, aliases, wf_string(arena, service->name));
    wf_extend(arena, aliases, options->aliases);
    if (options->hostname)
        wf_push(arena, aliases, wf_string(arena, options->hostname));
    wf_value *endpoints = object_with(arena, network, object_with(arena, "Aliases", aliases));
    wf_set(arena, body, "NetworkingConfig", object_with(arena, "EndpointsConfig", endpoints));
    wf_set_text(arena, host, "NetworkMode", network);
    wf_set(arena, host, "PortBindings", service->engine_ports);
}

/* What is 0 or empty here is taken from the image. */
static void add_health_check(wf_value *body, wf_container *service)
{
    const double ns_per_ms = 1e6;
    wf_arena *arena = &service->arena;
    const wf_health *health = &service->options.health;
    wf_value *test = wf_array(arena);
    if (health->disabled) {
        wf_push(arena, test, wf_string(arena, "NONE"));
    } else if (health->command) {
        wf_push(arena, test, wf_string(arena, "CMD-SHELL"));
        wf_push(arena, test, wf_string(arena, health->command));
    }
    wf_value *check = object_with(arena, "Test", test);
    wf_set_number(arena, check, "Interval", round(health->interval * ns_per_ms));
    wf_set_number(arena, check, "Timeout", round(health->timeout * ns_per_ms));
    wf_set_number(arena, check, "StartPeriod", round(health->start_period * ns_per_ms));
    wf_set_number(arena, check, "Retries", ceil(health->retries));
    if (wf_value_count(test) || wf_value_get(service->image.config, "Healthcheck"))
        wf_set(arena, body, "Healthcheck", check);
}

static int add_command(wf_value *body, wf_container *service, wf_error *err)
{
    wf_arena *arena = &service->arena;
    const wf_container_options *options = &service->options;
    if (!wf_value_count(wf_container_arguments(options, &service->image)))
        return wf_fail(err, WF_EINVAL, "the image has no command, and none is given");
    if (options->entrypoint) {
        wf_value *entrypoint = wf_array(arena);
        wf_push(arena, entrypoint, wf_string(arena, wf_value_text(wf_value_at(options->entrypoint, 0))));
        wf_set(arena, body, "Entrypoint", entrypoint);
    }
    wf_set(arena, body, "Cmd", options->command);
    wf_value *env = wf_array(arena);
    WF_EACH(entry, service->env)
        wf_push(arena, env,
                wf_string(arena, wf_format(arena, "%s=%s", entry->key, wf_value_text(entry->value))));
    wf_set(arena, body, "Env", env);
    wf_set_text(arena, body, "WorkingDir", options->workdir);
    return WF_OK;
}

int wf_docker_start_service(wf_container *service, const wf_box_spec *spec, const wf_step_ref *caller,
                            wf_error *err)
{
    wf_arena *arena = &service->arena;
    wf_value *body = wf_docker_describe_container(service, spec);
    wf_set_text(arena, body, "Hostname", service->options.hostname);
    wf_set_text(arena, service->options.labels, SERVICE_LABEL, service->name);
    wf_set(arena, body, "Labels", service->options.labels);
    add_network(body, service);
    add_health_check(body, service);
    WF_TRY(add_command(body, service, err));
    WF_TRY(wf_docker_lend_image(caller, &service->image, service->options.image.reference, err));
    WF_TRY(wf_docker_run_container(service, body, caller, err));
    const wf_value *found;
    WF_TRY(wf_docker_inspect_container(&found, arena, service, caller->stop, err));
    service->engine_pid = (int)fmin(fmax(wf_value_number(wf_dig(found, "State.Pid")), 0), INT32_MAX);
    service->engine_ports = wf_dig(found, "HostConfig.PortBindings");
    return WF_OK;
}

void wf_docker_note_healthy(const wf_container *service, const wf_stop *stop)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_docker_api_call call = {
        .method = "GET",
        .target = wf_format(&arena, WF_LIBPOD "/containers/%s/healthcheck", service->engine_id),
        .stop = stop};
    wf_error ignored; /* the engine's next check mends the status */
    if (wf_job_docker_call(NULL, &arena, service->job, &call, &ignored) < 0)
        return;
}

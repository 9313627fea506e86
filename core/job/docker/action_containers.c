/* Container actions in a job's engine. */
#include "base/digest.h"
#include "base/json.h"
#include "container/docker.h"
#include "image/dockerfile.h"
#include "job/docker/image_filters.h"
#include "job/docker/own_containers.h"
#include "job/docker/settings.h"
#include "job/internal.h"

#include <sys/socket.h>

/* Where a container sees the folder with the supervisor and its socket. */
#define INSIDE "/.wfrun"

enum { ANSWER_LIMIT_S = 60, MAX_SETTINGS = 1 << 20 };

int wf_docker_find_built_action(wf_container *container, const char *tag, const wf_stop *stop, wf_error *err)
{
    wf_arena *arena = &container->arena;
    wf_docker_api_call call = {
        .method = "GET", .target = wf_format(arena, "/images/%s/json", tag), .stop = stop};
    const wf_value *found;
    WF_TRY(wf_job_docker_call(&found, arena, container->job, &call, err));
    container->options.image.reference = tag;
    container->image =
        (wf_image){.id = wf_text_at(found, "Id"), .config = wf_value_get(found, "Config"), .hold = -1};
    container->is_built = true;
    return WF_OK;
}

/* Stores the bases that are in a registry on the user's loopback, which a `docker://` action can name too,
 * but a step's build cannot reach. The build reports one that is missing. */
static void pull_bases_from_loopback(wf_arena *arena, wf_span dockerfile, const wf_step_ref *caller)
{
    wf_images images = wf_container_host_of_step(arena, caller).images;
    bool is_complete;
    const wf_value *bases =
        wf_dockerfile_images(&is_complete, arena, &(wf_build_spec){.dockerfile = dockerfile});
    WF_EACH(base, bases) {
        wf_image_options options = {.reference = wf_text_at(base->value, "reference"),
                                    .platform = wf_get_text(base->value, "platform"),
                                    .is_for_job = true};
        wf_image_name name;
        wf_image image = {.hold = -1};
        wf_error later;
        if (wf_image_name_parse(&name, arena, options.reference, &later) == 0 && name.registry &&
            wf_docker_registry_place(caller, name.registry) == WF_REGISTRY_NOWHERE &&
            wf_image_get(&image, arena, &images, &options, &later) == 0)
            wf_close(&image.hold);
    }
}

/* Gives the logins that the job's steps have made by `docker login`, or NULL. */
static const wf_value *logins_of(wf_arena *arena, const wf_job_run *job)
{
    WF_AUTO_BUF wf_buf text = {0};
    const wf_value *settings;
    wf_error absent;
    if (wf_fs_read(&text, &job->place->fs, WF_RUNNER_HOME "/.docker/config.json", MAX_SETTINGS, &absent) <
            0 ||
        wf_json_parse(&settings, arena, wf_span_of(wf_buf_keep(&text, arena)), 0, &absent) < 0)
        return NULL;
    return wf_value_get(settings, "auths");
}

/* podman reads the action's files in the engine's box, so no link leads to more than the job sees. */
int wf_docker_build_action(wf_container *container, const char *dockerfile, const wf_step_ref *caller,
                           wf_error *err)
{
    wf_arena *arena = &container->arena;
    wf_job_run *job = caller->job;
    WF_AUTO_BUF wf_buf text = {0};
    bool has_bases;
    WF_TRY(wf_fs_read(&text, &job->place->fs, dockerfile, WF_DOCKERFILE_LIMIT, err));
    wf_docker_build_spec build = {.dockerfile = {wf_buf_text(&text), text.len},
                                  .logins = logins_of(arena, job)};
    pull_bases_from_loopback(arena, build.dockerfile, caller);
    WF_TRY(wf_docker_get_build_images(&has_bases, caller, &build, err));

    const char *tag = wf_format(arena, "localhost/wfrun-action:%s", wf_digest_name(arena, dockerfile));
    const char *argv[] = {"podman",
                          "build",
                          "--layers",
                          "--force-rm",
                          "--format=docker",
                          "--network=host",
                          "--http-proxy=true",
                          has_bases ? "--pull=never" : "--pull=missing",
                          wf_format(arena, "--tag=%s", tag),
                          wf_format(arena, "--file=%s", dockerfile),
                          wf_path_parent(arena, dockerfile),
                          NULL};
    wf_child ended;
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_docker_run_command(&ended, caller, argv, (wf_stream){.log = &job->log, .step = caller->step},
                                 err));
    if (ended.code)
        return wf_fail(err, WF_EINVAL, "the build of %s %s", dockerfile, wf_exit_text(arena, &ended));
    return wf_docker_find_built_action(container, tag, caller->stop, err);
}

/* Lists the lines of a hosts file as the API's ExtraHosts. */
static const wf_value *extra_hosts(wf_arena *arena, wf_span lines)
{
    wf_value *hosts = wf_array(arena);
    for (wf_span line, address, name; wf_split(&lines, '\n', &line) && wf_split(&line, ' ', &address);)
        while (wf_split(&line, ' ', &name))
            wf_push(arena, hosts,
                    wf_string(arena, wf_format(arena, "%.*s:%.*s", (int)name.len, name.ptr, (int)address.len,
                                               address.ptr)));
    return hosts;
}

static wf_value *list_of(wf_arena *arena, const char *only)
{
    wf_value *list = wf_array(arena);
    wf_push(arena, list, wf_string(arena, only));
    return list;
}

/* Describes an action's container. It is in the network of the engine's services, or else in the job's. */
static const wf_value *describe(wf_container *container, const wf_box_spec *spec, const char *hostname)
{
    wf_arena *arena = &container->arena;
    wf_value *body = wf_docker_describe_container(container, spec);
    wf_value *host = (wf_value *)wf_value_get(body, "HostConfig");
    wf_value *no_check = wf_object(arena);
    wf_set(arena, no_check, "Test", list_of(arena, "NONE"));
    wf_set(arena, body, "Healthcheck", no_check);
    wf_set(arena, body, "Entrypoint", list_of(arena, INSIDE "/supervisor"));
    wf_set(arena, body, "Cmd", list_of(arena, INSIDE "/socket"));
    wf_set_text(arena, body, "Hostname", hostname);
    const char *network = container->job->places.services_network;
    wf_set_text(arena, host, "NetworkMode", network ? network : "host");
    if (!network)
        wf_set(arena, host, "ExtraHosts", extra_hosts(arena, wf_span_of(spec->hosts)));
    return body;
}

/* Makes a box of the supervisor that connects. The job can stop that one, so its answers have a time limit.
 */
static int accept_supervisor(wf_container *container, int listener, const wf_stop *stop, wf_error *err)
{
    struct pollfd waiting = {listener, POLLIN, 0};
    for (int64_t limit = wf_now() + ANSWER_LIMIT_S * INT64_C(1000); poll(&waiting, 1, 0) < 1;) {
        if (wf_now() >= limit)
            return wf_fail(err, WF_ESYSTEM, "it did not call back");
        WF_TRY(wf_stop_wait(stop, listener, POLLIN, limit, err));
    }
    container->box = wf_box_new(WF_PODMAN);
    if (!container->box)
        return wf_fail_memory(err);
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    container->box->supervisor.socket = connection;
    struct timeval limit = {.tv_sec = ANSWER_LIMIT_S};
    if (connection < 0 || setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) < 0 ||
        setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) < 0)
        return wf_fail_errno(err, "take the container's call");
    return WF_OK;
}

/* Starts the container with the supervisor from `folder`, which the engine sees at `seen`. */
static int open_with(wf_container *container, wf_box_spec spec, const char *folder, const char *seen,
                     const wf_step_ref *caller, wf_error *err)
{
    wf_arena *arena = &container->arena;
    WF_AUTO_FD int listener = -1;
    WF_TRY(wf_docker_offer_supervisor(&listener, folder, err));
    if (chmod(folder, 0755) < 0 || chmod(wf_path_join(arena, folder, "socket"), 0666) < 0)
        return wf_fail_errno(err, "open %s to the image's user", folder);
    wf_mounts_add(&spec.mounts, WF_READ_ONLY, seen, INSIDE);
    const char *hostname = wf_format(arena, "%.12s", wf_path_name(folder));
    wf_set_text(arena, container->env, "HOSTNAME", hostname);
    WF_TRY(wf_docker_run_container(container, describe(container, &spec, hostname), caller, err));
    return accept_supervisor(container, listener, caller->stop, err);
}

int wf_docker_open_action(wf_container *container, const wf_box_spec *spec, const wf_step_ref *caller,
                          wf_error *err)
{
    wf_arena *arena = &container->arena;
    if (!container->is_built)
        WF_TRY(wf_docker_lend_image(caller, &container->image, container->options.image.reference, err));
    /* Beside the list of images, since the job can change nothing there. As its layer, the folder ends with
     * the container. */
    const char *name = wf_docker_unique_name(arena, container);
    container->layer = wf_format(arena, "%s/images/%s", caller->job->docker.folder, name);
    const char *seen = wf_path_join(arena, WF_PODMAN_IMAGES, name);
    WF_TRY(wf_arena_check(arena, err));
    return open_with(container, *spec, container->layer, seen, caller, err);
}

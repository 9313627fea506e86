/* Starts and stops a container as Docker does.
 *
 * A client attaches, then waits, and then starts. podman sets
 * the container up when the client attaches, whose failure the client does not show. It also keeps a
 * container with --rm that could not start, for whose removal the client then waits. */
#include "job/docker/container_filters.h"
#include "job/docker/image_filters.h"
#include "job/internal.h"

int wf_named_container_find(wf_named_container *out, wf_docker_request *request, wf_error *err)
{
    const char *name = wf_path_name(wf_path_parent(request->arena, request->path));
    *out = (wf_named_container){.request = request};
    int status = wf_docker_describe(&out->description, request, "containers", name, err);
    if (status == WF_ENOTFOUND)
        return WF_OK; /* clients know the engine's own words for that */
    WF_TRY(status);
    const char *id = wf_text_at(out->description, "Id");
    if (!wf_is_engine_id(id))
        return wf_fail(err, WF_EINVAL, "the job's engine gave no id for the container %s", name);
    out->id = id;
    return WF_OK;
}

/* Sets a container up as far as its command, unless that has been done. */
static int set_up(const wf_named_container *container, wf_error *err)
{
    wf_docker_request *request = container->request;
    if (!wf_word_in(wf_value_text(wf_dig(container->description, "State.Status")), "created stopped exited"))
        return WF_OK;
    wf_docker_api_call call = {.method = "POST",
                               .target =
                                   wf_format(request->arena, WF_LIBPOD "/containers/%s/init", container->id),
                               .stop = request->stop};
    return wf_job_docker_call(NULL, request->arena, request->job, &call, err);
}

/* Notes why the container's next start is to fail, or with NULL that it is not. Gives the earlier note. */
static const char *swap_failure(const wf_named_container *container, const char *message)
{
    wf_container_filters *filters = container->request->containers;
    wf_arena *arena = &filters->arena;
    pthread_mutex_lock(&filters->lock);
    const char *earlier = wf_get_text(filters->failures, container->id);
    if (message && !filters->failures)
        filters->failures = wf_map(arena);
    if (message || earlier)
        wf_set(arena, filters->failures, wf_strdup(arena, container->id),
               wf_string(arena, wf_strdup(arena, message)));
    pthread_mutex_unlock(&filters->lock);
    return earlier;
}

int wf_docker_filter_attach(wf_docker_request *request, wf_error *err)
{
    wf_named_container container;
    WF_TRY(wf_named_container_find(&container, request, err));
    if (!container.id || !wf_find(request->headers, "upgrade"))
        return WF_OK;
    bool has_failed = set_up(&container, err) < 0;
    swap_failure(&container, has_failed ? err->message : NULL);
    if (has_failed)
        wf_docker_request_answer_upgrade(request);
    return WF_OK;
}

static int prepare_start(const wf_named_container *container, wf_error *err)
{
    const char *failure = swap_failure(container, NULL);
    if (failure)
        return wf_fail(err, WF_EINVAL, "%s", failure);
    WF_TRY(set_up(container, err));
    return wf_health_checks_add(container, err);
}

int wf_docker_filter_start(wf_docker_request *request, wf_error *err)
{
    wf_named_container container;
    WF_TRY(wf_named_container_find(&container, request, err));
    if (!container.id || prepare_start(&container, err) == WF_OK)
        return WF_OK;
    wf_docker_api_call removal = {.method = "DELETE",
                                  .target =
                                      wf_format(request->arena, "/containers/%s?force=1&v=1", container.id),
                                  .stop = request->stop};
    wf_error also;
    if (wf_flag_at(wf_value_get(container.description, "HostConfig"), "AutoRemove") &&
        wf_job_docker_call(NULL, request->arena, request->job, &removal, &also) < 0)
        return wf_wrap(err, "%s, after this failure", also.message);
    return wf_error_code(err);
}

/* podman 4 gives a container no time to stop unless it is told to. Setting that time when the container is
 * made would also delay `docker rm -f`. */
static void allow_time_to_stop(const wf_named_container *container)
{
    wf_docker_request *request = container->request;
    if (*wf_docker_request_parameter(request, "t") ||
        wf_number_at(wf_value_get(container->description, "Config"), "StopTimeout") > 0)
        return;
    wf_docker_request_set(request, "t", "10");
}

int wf_docker_filter_stop(wf_docker_request *request, wf_error *err)
{
    wf_named_container container;
    WF_TRY(wf_named_container_find(&container, request, err));
    if (!container.id)
        return WF_OK;
    allow_time_to_stop(&container);
    return wf_ends_with(request->path, "/restart") ? wf_health_checks_add(&container, err) : WF_OK;
}

/* Adjusts a request to create a container where podman would refuse it, or would ignore a part of it. */
#include "job/docker/container_filters.h"
#include "job/internal.h"
#include "net/url.h"

static void resolve_host_gateway(const wf_creation *creation)
{
    wf_arena *arena = creation->arena;
    wf_value *hosts = wf_array(arena);
    WF_EACH(entry, wf_value_get(creation->host, "ExtraHosts")) {
        const char *text = wf_to_text(arena, entry->value);
        int name_length = (int)strcspn(text, ":");
        if (wf_streq(text + name_length, ":host-gateway"))
            text = wf_format(arena, "%.*s:" WF_DOCKER_GATEWAY, name_length, text);
        wf_push(arena, hosts, wf_string(arena, text));
    }
    wf_set(arena, creation->host, "ExtraHosts", hosts);
}

/* Docker ignores a size for a /dev/shm that is not the container's own, and podman refuses it. */
static void drop_needless_shm_size(const wf_creation *creation)
{
    const char *ipc = wf_text_at(creation->host, "IpcMode");
    if (wf_streq(ipc, "host") || wf_starts_with(ipc, "container:"))
        wf_set_number(creation->arena, creation->host, "ShmSize", 0);
}

static bool is_root(wf_span name)
{
    return !name.len || wf_span_is(name, "0") || wf_span_is(name, "root");
}

/* Fails if the engine has no id for a USER[:GROUP]. */
static int check_user(const wf_docker_request *request, const char *user, wf_error *err)
{
    wf_span name, rest = wf_span_of(user);
    while (!request->job->docker.has_many_ids && wf_split(&rest, ':', &name)) {
        if (!is_root(name))
            return wf_fail(
                err, WF_EINVAL,
                "a container cannot run as '%.64s', since you have no subordinate ids. Run `sudo apt "
                "install uidmap && sudo usermod --add-subuids 100000-165535 --add-subgids "
                "100000-165535 $USER`, with a range that /etc/subuid has free",
                user);
    }
    return WF_OK;
}

static int describe_image(wf_creation *creation, wf_error *err)
{
    const char *name = wf_url_escape(creation->arena, wf_text_at(creation->config, "Image"), "/:@");
    wf_docker_api_call call = {.method = "GET",
                               .target = wf_format(creation->arena, WF_LIBPOD "/images/%s/json", name),
                               .stop = creation->request->stop};
    return wf_job_docker_call(&creation->image, creation->arena, creation->request->job, &call, err);
}

int wf_docker_filter_create(wf_docker_request *request, wf_error *err)
{
    wf_creation creation = {.request = request, .arena = request->arena};
    WF_TRY(wf_docker_request_json(&creation.config, request, err));
    int status = describe_image(&creation, err);
    if (status == WF_ENOTFOUND)
        return WF_OK; /* clients know the engine's own words for that */
    WF_TRY(status);
    creation.host = wf_object_clone(creation.arena, wf_value_get(creation.config, "HostConfig"));
    wf_set(creation.arena, creation.config, "HostConfig", creation.host);
    const char *user = wf_text_at(creation.config, "User");
    WF_TRY(check_user(request, *user ? user : wf_text_at(creation.image, "User"), err));
    resolve_host_gateway(&creation);
    drop_needless_shm_size(&creation);
    wf_creation_mend_health_check(&creation);
    return wf_creation_add_devices(&creation, err);
}

int wf_docker_filter_exec(wf_docker_request *request, wf_error *err)
{
    wf_value *config;
    WF_TRY(wf_docker_request_json(&config, request, err));
    return check_user(request, wf_text_at(config, "User"), err);
}

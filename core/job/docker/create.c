/* Adjusts a request to create a container where podman would refuse it, or would ignore a part of it. */
#include "job/docker/container_filters.h"
#include "job/internal.h"
#include "net/url.h"

#include <errno.h>

int wf_docker_describe(const wf_value **out, const wf_docker_request *request, const char *kind,
                       const char *name, wf_error *err)
{
    wf_arena *arena = request->arena;
    wf_docker_api_call call = {
        .method = "GET",
        .target = wf_format(arena, WF_LIBPOD "/%s/%s/json", kind, wf_url_escape(arena, name, "/:@")),
        .stop = request->stop};
    return wf_job_docker_call(out, arena, request->job, &call, err);
}

wf_value *wf_creation_edit_list(const wf_creation *creation, wf_value *object, const char *key)
{
    wf_value *list = wf_array(creation->arena);
    if (wf_kind_of(wf_value_get(object, key)) == WF_ARRAY)
        wf_extend(creation->arena, list, wf_value_get(object, key));
    wf_set(creation->arena, object, key, list);
    return list;
}

/* Lists the paths in the container on which the request mounts something, as keys. */
static const wf_value *mount_points(const wf_creation *creation)
{
    wf_arena *arena = creation->arena;
    wf_value *targets = wf_map(arena);
    WF_EACH(mount, wf_value_get(creation->host, "Mounts"))
        wf_set(arena, targets, wf_text_at(mount->value, "Target"), wf_bool(true));
    WF_EACH(bind, wf_value_get(creation->host, "Binds")) {
        wf_span source, target, rest = wf_value_span(bind->value);
        if (wf_split(&rest, ':', &source) && wf_split(&rest, ':', &target))
            wf_set(arena, targets, wf_path_resolve(arena, "/", wf_strndup(arena, target.ptr, target.len)),
                   wf_bool(true));
    }
    return targets;
}

void wf_creation_add_binds(const wf_creation *creation, const wf_mounts *binds)
{
    wf_arena *arena = creation->arena;
    const wf_value *taken = mount_points(creation);
    wf_value *list = wf_creation_edit_list(creation, creation->host, "Mounts");
    for (const wf_mount *bind = binds->items; bind < binds->items + binds->count; bind++) {
        if (wf_find(taken, bind->target))
            continue;
        wf_value *mount = wf_map(arena);
        wf_set_text(arena, mount, "Type", "bind");
        wf_set_text(arena, mount, "Source", bind->source);
        wf_set_text(arena, mount, "Target", bind->target);
        wf_set(arena, mount, "ReadOnly", wf_bool(bind->kind == WF_READ_ONLY));
        wf_push(arena, list, mount);
    }
}

/* For --privileged podman mounts a writable /sys, which the kernel refuses since the job's is read-only. */
static void share_sysfs(const wf_creation *creation)
{
    wf_mounts binds = {.arena = creation->arena};
    wf_mounts_add(&binds, WF_READ_ONLY, "/sys", NULL);
    wf_creation_add_binds(creation, &binds);
}

/* Says once in a job that a limit is not applied. The engine has no cgroup, and podman ignores --ulimit
 * before version 5.5 and then fails to raise one. */
static void drop_limits(const wf_creation *creation)
{
    static const char *const limits[][2] = {{"Memory", "--memory"},          {"MemorySwap", NULL},
                                            {"NanoCpus", "--cpus"},          {"CpuQuota", "--cpu-quota"},
                                            {"CpusetCpus", "--cpuset-cpus"}, {"PidsLimit", "--pids-limit"},
                                            {"Ulimits", "--ulimit"},         {"CgroupParent", NULL}};
    const wf_docker_request *request = creation->request;
    for (size_t i = 0; i < WF_COUNT(limits); i++) {
        const char *key = limits[i][0], *flag = limits[i][1];
        if (wf_number_at(creation->host, key) <= 0 && !*wf_text_at(creation->host, key) &&
            !wf_value_count(wf_value_get(creation->host, key)))
            continue;
        wf_set(creation->arena, creation->host, key, NULL);
        if (flag && !(atomic_fetch_or(&request->containers->warned, 1U << i) & 1U << i))
            wf_job_warn_routinely(request->job, "the job's Docker engine does not apply %s", flag);
    }
    if (wf_number_at(creation->host, "OomScoreAdj") < 0) /* only the machine's root may lower it */
        wf_set(creation->arena, creation->host, "OomScoreAdj", NULL);
}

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

/* Gives a container's address on its first network, or "". */
static const char *address_of(const wf_value *container)
{
    return wf_text_at(wf_value_at(wf_dig(container, "NetworkSettings.Networks"), 0), "IPAddress");
}

/* podman refuses --link NAME[:ALIAS], so the alias becomes a line of /etc/hosts. A container that does not
 * run yet, as under `docker compose`, has no address, and is known only by its names on its network. */
static int resolve_links(const wf_creation *creation, wf_error *err)
{
    wf_arena *arena = creation->arena;
    wf_value *hosts = wf_creation_edit_list(creation, creation->host, "ExtraHosts");
    WF_EACH(link, wf_value_get(creation->host, "Links")) {
        const char *text = wf_value_text(link->value);
        const char *colon = strchrnul(text, ':');
        const char *name = wf_path_name(wf_strndup(arena, text, (size_t)(colon - text)));
        const char *alias = *colon ? wf_path_name(colon + 1) : name;
        if (!*name)
            continue; /* docker-compose 1 reads no name from podman 4's list of containers */
        const wf_value *linked;
        if (wf_docker_describe(&linked, creation->request, "containers", name, err) < 0)
            return wf_fail(err, WF_EINVAL, "--link %s: there is no such container", text);
        if (*address_of(linked))
            wf_push(arena, hosts, wf_string(arena, wf_format(arena, "%s:%s", alias, address_of(linked))));
    }
    wf_set(arena, creation->host, "Links", NULL);
    return WF_OK;
}

/* podman would make an empty folder for a --mount whose source is missing. Docker does so only for --volume.
 */
static int check_bind_sources(const wf_creation *creation, wf_error *err)
{
    const wf_fs *files = &creation->request->job->docker.box->place.fs;
    WF_EACH(mount, wf_value_get(creation->host, "Mounts")) {
        const char *source = wf_text_at(mount->value, "Source");
        struct stat info;
        if (wf_streq(wf_get_text(mount->value, "Type"), "bind") && *source == '/' &&
            !wf_flag_at(wf_value_get(mount->value, "BindOptions"), "CreateMountpoint") &&
            wf_fs_stat(files, source, false, &info) < 0 && errno == ENOENT)
            return wf_fail(err, WF_EINVAL, "bind source path does not exist: %s", source);
    }
    return WF_OK;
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

/* buildx tries `--gpus all` unasked, and does without if that fails. Every job that builds would lease all
 * the machine's GPUs. */
static int refuse_gpu_probe(const wf_creation *creation, wf_error *err)
{
    const wf_value *program = wf_value_at(wf_value_get(creation->config, "Entrypoint"), 0);
    if (strstr(wf_text_at(creation->config, "Image"), "moby/buildkit") &&
        wf_streq(wf_value_text(program), "/bin/true") &&
        wf_value_count(wf_value_get(creation->host, "DeviceRequests")))
        return wf_fail(err, WF_EINVAL, "BuildKit gets no GPUs in a job");
    return WF_OK;
}

int wf_docker_filter_create(wf_docker_request *request, wf_error *err)
{
    wf_creation creation = {.request = request, .arena = request->arena};
    WF_TRY(wf_docker_request_json(&creation.config, request, err));
    int status =
        wf_docker_describe(&creation.image, request, "images", wf_text_at(creation.config, "Image"), err);
    if (status == WF_ENOTFOUND)
        return WF_OK; /* clients know the engine's own words for that */
    WF_TRY(status);
    creation.host = wf_object_clone(creation.arena, wf_value_get(creation.config, "HostConfig"));
    wf_set(creation.arena, creation.config, "HostConfig", creation.host);
    const char *user = wf_text_at(creation.config, "User");
    WF_TRY(check_user(request, *user ? user : wf_text_at(creation.image, "User"), err));
    WF_TRY(refuse_gpu_probe(&creation, err));
    WF_TRY(check_bind_sources(&creation, err));
    WF_TRY(resolve_links(&creation, err));
    if (wf_flag_at(creation.host, "Privileged"))
        share_sysfs(&creation);
    drop_limits(&creation);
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

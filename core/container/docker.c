/* A box as a container of Docker's or podman's. Its first process is our supervisor, which calls back on a
 * socket; when that closes, it ends and the engine removes the container. */
#include "container/docker.h"

#include "container/docker_command.h"
#include "container/docker_network.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Where a container sees the folder with the supervisor and its socket. */
#define INSIDE "/.wfrun"

enum { START_LIMIT_MS = 120000, REMOVE_LIMIT_MS = 60000, RECHECK_MS = 1000 };

int wf_docker_offer_supervisor(int *out, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *program = wf_path_join(&arena, folder, "supervisor");
    WF_TRY(wf_make_folders(folder, 0755, err));
    WF_TRY(wf_write_file(program, wf_supervisor_program(), err));
    WF_AUTO_FD int at = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    /* The folder's own path may be too long for an address. */
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", at);
    *out = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (at < 0 || *out < 0 || chmod(program, 0755) < 0 ||
        bind(*out, (struct sockaddr *)&address, sizeof address) < 0 || listen(*out, 1) < 0)
        return wf_fail_errno(err, "make a socket in %s", folder);
    return WF_OK;
}

/* The mark is locked before it has its name, so no one takes it for a killed run's. */
int wf_docker_mark(const char **path, int *lock, wf_arena *arena, const wf_container_host *host,
                   const char *name, wf_error *err)
{
    const char *mark = wf_path_join(arena, host->marks, name);
    const char *draft = wf_format(arena, "%s.new", mark);
    WF_TRY(wf_make_folders(host->marks, 0700, err));
    WF_TRY(wf_lock(lock, draft, LOCK_EX, err));
    if (rename(draft, mark) < 0)
        return wf_fail_errno(err, "write %s", mark);
    *path = mark;
    return WF_OK;
}

static int add_mount(wf_docker_call *call, const wf_mount *mount, wf_error *err)
{
    if (mount->kind == WF_LINK)
        return WF_OK;
    wf_arena *arena = call->arena;
    const char *source = mount->source;
    const char *target = mount->target;
    if (strchr(source, ':') || strchr(target, ':'))
        return wf_fail(err, WF_EINVAL, "%s cannot mount a path with a colon: %s",
                       wf_runtime_name(call->runtime), strchr(source, ':') ? source : target);
    switch (mount->kind) {
    case WF_SCRATCH:
        wf_docker_add(call, "--tmpfs", wf_format(arena, "%s:exec%s%s", target, *source ? "," : "", source),
                      NULL);
        break;
    case WF_DEVICE:
        wf_docker_add(call, "--device", wf_format(arena, "%s:%s", source, target), NULL);
        break;
    case WF_WRITABLE:
        wf_docker_add(call, "--volume", wf_format(arena, "%s:%s", source, target), NULL);
        break;
    default:
        wf_docker_add(call, "--volume", wf_format(arena, "%s:%s:ro", source, target), NULL);
        break;
    }
    return WF_OK;
}

static int add_run_arguments(wf_docker_call *call, const wf_box *box, const wf_box_spec *spec,
                             const char *folder, wf_error *err)
{
    wf_arena *arena = call->arena;
    const wf_network *network = spec->network;
    bool joins = network && wf_starts_with(network->engine_name, "container:");
    uint64_t half_of_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    wf_docker_add(call, "run", "--detach", "--rm", "--pull=never", "--name", box->name, "--label",
                  wf_format(arena, "wfrun.container=%s", box->name), "--user=0:0", "--workdir=/",
                  "--no-healthcheck", "--security-opt=label=disable",
                  wf_format(arena, "--shm-size=%" PRIu64, spec->shm_size ? spec->shm_size : half_of_memory),
                  "--entrypoint", INSIDE "/supervisor", NULL);
    if (!network)
        wf_docker_add(call, "--network", "host", NULL);
    else if (*network->engine_name)
        wf_docker_add(call, "--network", network->engine_name, NULL);
    else if (network->loopback_only)
        wf_docker_add(call, "--network", "none", NULL);
    if (spec->hostname && !joins)
        wf_docker_add(call, "--hostname", spec->hostname, NULL);
    WF_TRY(add_mount(call, &(wf_mount){.kind = WF_READ_ONLY, .source = folder, .target = INSIDE}, err));
    for (size_t i = 0; i < spec->mounts.count; i++)
        WF_TRY(add_mount(call, &spec->mounts.items[i], err));
    wf_extend(arena, call->words, spec->flags);
    wf_docker_add(call, spec->image->id, INSIDE "/socket", NULL);
    return WF_OK;
}

static bool exists(wf_docker_call call, const char *name)
{
    wf_error ignored;
    wf_docker_add(&call, "container", "inspect", "--format={{.Id}}", name, NULL);
    return wf_docker_run(NULL, &call, &ignored) == 0;
}

/* Waits for the container's supervisor to connect, for as long as the container exists. */
static int await_connection(wf_box *box, int listener, const wf_docker_call *blank, wf_error *err)
{
    struct pollfd waiting = {listener, POLLIN, 0};
    for (int64_t limit = wf_now() + START_LIMIT_MS; poll(&waiting, 1, 0) < 1;) {
        WF_TRY(wf_stop_wait(blank->stop, listener, POLLIN, wf_now() + RECHECK_MS, err));
        if (poll(&waiting, 1, 0) < 1 && (wf_now() > limit || !exists(*blank, box->name)))
            return wf_fail(err, WF_ESYSTEM,
                           "the container did not call back. %s must run on this machine, and be able "
                           "to start programs from wfrun's state folder",
                           wf_runtime_name(box->runtime));
    }
    struct ucred peer = {0};
    box->supervisor.socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (box->supervisor.socket < 0)
        return wf_fail_errno(err, "take the container's call");
    getsockopt(box->supervisor.socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    box->supervisor.server = peer.pid;
    return WF_OK;
}

static bool is_in_internal_network(const wf_box_spec *spec)
{
    const wf_network *network = spec->network;
    return network && network->loopback_only && wf_ends_with(network->engine_name, WF_DOCKER_NETWORK_SUFFIX);
}

int wf_docker_start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int listener = -1;
    const char *folder = wf_path_join(&arena, spec->layer, box->name);
    /* Interrupted half way, the engine could make the container after we have removed it. */
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + START_LIMIT_MS};
    wf_docker_call blank = {
        .arena = &arena, .runtime = box->runtime, .env = host->images.net->env, .stop = host->images.stop};
    wf_docker_call call = blank;
    call.stop = &limit;
    WF_TRY(add_run_arguments(&call, box, spec, folder, err));
    WF_TRY(wf_docker_offer_supervisor(&listener, folder, err));
    box->engine_env = host->images.net->env;
    WF_TRY(wf_docker_mark(&box->mark, &box->mark_lock, &box->arena, host,
                          wf_format(&arena, "%s.%s", box->name, wf_runtime_name(box->runtime)), err));
    WF_TRY(wf_docker_run(NULL, &call, err));
    int status = await_connection(box, listener, &blank, err);
    unlink(wf_path_join(&arena, folder, "socket"));
    wf_error ignored;
    if (status == 0 && box->runtime == WF_PODMAN && is_in_internal_network(spec))
        wf_podman_pin_bridge(&blank, spec->network->engine_name, &ignored);
    return status;
}

/* Removes a container, and tries until it is gone: the engine may be removing it already, and
 * then refuses. */
static int remove_container(wf_runtime runtime, const wf_value *env, const char *name, wf_error *err)
{
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + REMOVE_LIMIT_MS};
    for (;;) {
        WF_AUTO_ARENA wf_arena arena = {0};
        wf_docker_call blank = {.arena = &arena, .runtime = runtime, .env = env, .stop = &limit};
        wf_docker_call call = blank;
        wf_docker_add(&call, "rm", "--force", "--volumes", name, NULL);
        int status = wf_docker_run(NULL, &call, err);
        if (status == 0)
            return WF_OK;
        if (status != WF_ESTOPPED && !exists(blank, name) && !wf_stop_check(&limit))
            return WF_OK;
        wf_error ignored;
        if (wf_stop_wait(&limit, -1, 0, wf_now() + 50, &ignored) < 0)
            return wf_fail(err, WF_ESYSTEM, "%s did not remove the container %s", wf_runtime_name(runtime),
                           name);
    }
}

int wf_docker_remove(wf_box *box, wf_error *err)
{
    int status = remove_container(box->runtime, box->engine_env, box->name, err);
    if (status == 0)
        unlink(box->mark);
    box->mark = NULL;
    wf_close(&box->mark_lock);
    return status;
}

/* Removes the credentials, the container or the network that the mark `name` stands for. Returns whether they
 * are gone. */
static bool remove_marked(wf_arena *arena, const wf_container_host *host, const char *name, const char *stem)
{
    wf_error ignored;
    if (wf_ends_with(name, ".login"))
        return wf_remove_tree(AT_FDCWD, wf_path_join(arena, WF_LOGINS, stem), &ignored) == 0;
    wf_runtime runtime = wf_ends_with(name, ".podman") ? WF_PODMAN : WF_DOCKER;
    const char *version;
    if (wf_docker_version(&version, arena, runtime, host, &ignored) < 0)
        return false;
    if (wf_ends_with(stem, WF_DOCKER_NETWORK_SUFFIX))
        return wf_docker_delete_network(runtime, host->images.net->env, stem, &ignored) == 0;
    return remove_container(runtime, host->images.net->env, stem, &ignored) == 0;
}

/* Removes what the marks among `names` stand for: the networks, or all else. */
static void clear_marks(const wf_container_host *host, const wf_value *names, bool networks)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        const char *mark = wf_path_join(&arena, host->marks, name);
        const char *stem = wf_strndup(&arena, name, strcspn(name, "."));
        if (!wf_starts_with(stem, "wfrun-") || wf_ends_with(name, ".new") || wf_is_locked(mark))
            continue;
        if (wf_ends_with(stem, WF_DOCKER_NETWORK_SUFFIX) == networks &&
            remove_marked(&arena, host, name, stem))
            unlink(mark);
    }
}

void wf_docker_clear_up(const wf_container_host *host)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, host->marks);
    clear_marks(host, names, false);
    clear_marks(host, names, true); /* only an empty one can be removed */
}

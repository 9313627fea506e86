/* Starts and ends a job's engine. */
#include "image/podman_store.h"
#include "job/docker/image_filters.h"
#include "job/docker/relay.h"
#include "job/docker/settings.h"
#include "job/internal.h"
#include "net/url.h"
#include "process/subids.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* In the engine's folder. With a `root` that is one more part of the sandbox's layer, and is kept as the
 * others are. */
#define DATA "root"
#define IMAGES "images"

/* Gives podman its socket as systemd would, so that nothing has to wait for one to appear. */
#define SERVICE "exec 3<&0 </dev/null; LISTEN_PID=$$ LISTEN_FDS=1 exec podman system service --time 0"

enum { START_LIMIT_MS = 120000, MAX_LOG = 1 << 16 };

bool wf_job_docker_applies(const wf_job_run *job)
{
    return !job->places.trusted && !job->places.container && !job->config->allow_docker;
}

/* Listens on a new socket in a box, which all its users may reach, and gives the socket's file. No command
 * may have run there. */
static int listen_in(int *out, int *file, wf_box *box, const char *path, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_FD int folder = wf_fs_open(&box->place.fs, wf_path_parent(&arena, path), O_PATH | O_DIRECTORY);
    WF_AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, wf_path_name(path));
    if (folder < 0 || fd < 0)
        return wf_fail_errno(err, "make %s", path);
    unlink(address.sun_path); /* the machine may have a link there */
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || chmod(address.sun_path, 0666) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return wf_fail_errno(err, "make %s", path);
    if (file)
        *file = open(address.sun_path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file && (*file < 0 || unlink(address.sun_path) < 0))
        return wf_fail_errno(err, "open %s", path);
    *out = wf_take_fd(&fd);
    return WF_OK;
}

/* Gives a command for the place of `docker`, which says why that cannot be used. */
static const char *failing_client(wf_arena *arena, const wf_error *why)
{
    return wf_format(arena, "#!/bin/sh\necho '::error::%s' >&2\nexit 127\n", why->message);
}

int wf_job_docker_cover_client(wf_mounts *mounts, const wf_job_run *job, wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const char *client;
    wf_error why;
    if (wf_job_docker_check_client(&client, arena, &wf_host_fs, job->places.env, &why) != WF_EINVAL)
        return WF_OK;
    const char *file = wf_path_join(arena, job->places.layers, "no-client");
    const char *script = failing_client(arena, &why);
    wf_mounts_add(mounts, WF_READ_ONLY, file, wf_real_path(arena, client));
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_make_folders(job->places.layers, 0700, err));
    WF_TRY(wf_write_file(file, wf_span_of(script), err));
    return chmod(file, 0755) < 0 ? wf_fail_errno(err, "write %s", file) : WF_OK;
}

int wf_job_docker_offer(wf_job_run *job, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_box *sandbox = job->places.box;
    const char *client;
    wf_error why;
    if (wf_job_docker_check_client(&client, &arena, &sandbox->place.fs, job->places.env, &why) ==
        WF_ENOTFOUND)
        wf_box_write_script(sandbox, WF_BOX_TOOLS "/docker", failing_client(&arena, &why));
    int listener;
    WF_TRY(listen_in(&listener, NULL, sandbox, WF_DOCKER_SOCKET, err));
    return wf_relay_start(&job->docker.relay, job, listener, err);
}

/* Lists the stored images for the engine, and lends it those under what it has kept from an earlier run. */
static int open_images(wf_job_run *job, const wf_images *images, wf_error *err)
{
    wf_job_docker *docker = &job->docker;
    wf_podman_store_spec spec = {.folder = wf_path_join(&docker->arena, docker->folder, IMAGES),
                                 .layers = WF_PODMAN_LAYERS,
                                 .carried_layers = images->carried ? WF_PODMAN_CARRIED : NULL,
                                 .id_map = wf_engine_box_ids(&docker->arena, job->places.box)};
    WF_TRY(wf_arena_check(&docker->arena, err));
    docker->has_many_ids = spec.id_map != NULL;
    WF_TRY(wf_make_folders(wf_path_join(&docker->arena, docker->folder, DATA), 0700, err));
    WF_TRY(wf_podman_store_open(&docker->images, images, &spec, err));
    return wf_podman_store_resume(docker->images, images, err);
}

/* Opens the images. A warm job's build cache goes if an image under it has been removed. */
static int open_images_or_start_afresh(wf_job_run *job, const wf_images *images, wf_error *err)
{
    int status = open_images(job, images, err);
    if (status != WF_ENOTFOUND)
        return status;
    if (job->checkpoints.resumed)
        return wf_fail(err, status,
                       "an image that it used has been removed or replaced since; "
                       "`wfrun rerun --failed` runs it from the start");
    wf_podman_store_close(job->docker.images);
    job->docker.images = NULL;
    WF_TRY(wf_remove_owned(job->docker.folder, err));
    return open_images(job, images, err);
}

static int open_box(wf_job_run *job, const wf_stop *stop, wf_error *err)
{
    wf_job_docker *docker = &job->docker;
    wf_arena *arena = &docker->arena;
    wf_images images = wf_container_host_of_run(arena, job->config, stop).images;
    WF_TRY(open_images_or_start_afresh(job, &images, err));
    wf_mounts mounts = {.arena = arena};
    wf_mounts_add(&mounts, WF_WRITABLE, wf_path_join(arena, docker->folder, DATA), WF_PODMAN_DATA);
    wf_mounts_add(&mounts, WF_READ_ONLY, wf_path_join(arena, docker->folder, IMAGES), WF_PODMAN_IMAGES);
    wf_mounts_add(&mounts, WF_READ_ONLY, wf_path_join(arena, images.folder, "layers"), WF_PODMAN_LAYERS);
    if (images.carried && wf_is_folder(wf_path_join(arena, images.carried, "layers")))
        wf_mounts_add(&mounts, WF_READ_ONLY, wf_path_join(arena, images.carried, "layers"),
                      WF_PODMAN_CARRIED);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_engine_box_open(&docker->box, job->places.box, &mounts, err));
    wf_job_pin_leases(job, &docker->box->place);
    return WF_OK;
}

/* Fails with podman's last words, if it had any. */
static int explain_end(int log, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    if (err->code == WF_ESTOPPED || lseek(log, 0, SEEK_SET) < 0 || wf_read_all(&text, log, MAX_LOG) < 0 ||
        !text.len)
        return wf_error_code(err);
    wf_span words = wf_trim(wf_span_of(wf_buf_text(&text)));
    size_t last = wf_last_lines(words, 1);
    return wf_fail(err, WF_ESYSTEM, "podman failed: %.*s", (int)(words.len - last), words.ptr + last);
}

static int start_service(wf_job_run *job, const wf_stop *stop, wf_error *err)
{
    wf_job_docker *docker = &job->docker;
    WF_AUTO_FD int listener = -1;
    WF_AUTO_FD int log = -1;
    WF_TRY(listen_in(&listener, &docker->socket_file, docker->box, WF_ENGINE_SOCKETS "/podman", err));
    WF_TRY(wf_open_nameless_file(&log, docker->folder, err));
    wf_command command = {.argv = (const char *[]){"/bin/sh", "-c", SERVICE, NULL},
                          .env = wf_variable_list(&docker->arena, docker->env),
                          .cwd = "/",
                          .search_path = ""};
    WF_TRY(wf_arena_check(&docker->arena, err));
    wf_place *place = &docker->box->place;
    WF_TRY(place->spawn(&docker->service, place, &command, (int[]){listener, log, log}, err));
    wf_close(&listener);
    wf_docker_api_call ping = {.method = "GET", .target = "/_ping", .stop = stop};
    if (wf_job_docker_call(NULL, &docker->arena, job, &ping, err) < 0)
        return explain_end(log, err);
    return WF_OK;
}

/* Takes the names off the images that podman holds itself, which stay as its build cache. */
static int untag_own_images(wf_job_run *job, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_step_ref caller = {.job = job, .stop = stop};
    const char *filters = wf_url_escape(&arena, "{\"readonly\":[\"false\"]}", "");
    wf_docker_api_call call = {.method = "GET",
                               .target =
                                   wf_format(&arena, WF_LIBPOD "/images/json?all=1&filters=%s", filters),
                               .stop = stop};
    const wf_value *images;
    WF_TRY(wf_job_docker_call(&images, &arena, job, &call, err));
    WF_EACH(image, images) {
        if (wf_value_count(wf_value_get(image->value, "Names")))
            WF_TRY(wf_docker_untag(&caller, wf_url_escape(&arena, wf_text_at(image->value, "Id"), ""), NULL,
                                   err));
    }
    return WF_OK;
}

/* Leaves only the build cache in the engine of a warm machine, so that names are free, volumes are empty, and
 * no tag of an earlier run's stands in for a registry's image. */
static int prune(wf_job_run *job, const wf_stop *stop, wf_error *err)
{
    static const char *const targets[] = {"/containers/prune", WF_LIBPOD "/volumes/prune", "/networks/prune"};
    WF_AUTO_ARENA wf_arena arena = {0};
    for (size_t i = 0; i < WF_COUNT(targets); i++) {
        wf_docker_api_call call = {.method = "POST", .target = targets[i], .stop = stop};
        WF_TRY(wf_job_docker_call(NULL, &arena, job, &call, err));
    }
    return untag_own_images(job, stop, err);
}

static int start(wf_job_run *job, wf_error *err)
{
    wf_job_docker *docker = &job->docker;
    const wf_value *env = job->config->machine_env;
    /* A cancel does not end this, since the job's always() steps need the engine too. */
    wf_stop stop = {.outer = &job->limit, .reason = WF_TIMED_OUT, .time = wf_now() + START_LIMIT_MS};
    WF_TRY(wf_job_docker_check(env, job->places.layers, err));
    docker->folder = wf_path_join(&docker->arena, job->places.layers, WF_ENGINE_LAYER);
    bool is_warm = wf_exists(docker->folder) && !job->checkpoints.resumed;
    WF_TRY(open_box(job, &stop, err));
    WF_TRY(wf_network_add_local_address(&job->places.network, WF_DOCKER_GATEWAY, err));
    WF_TRY(wf_podman_configure(&docker->env, &docker->arena, docker->box, env, docker->has_many_ids, err));
    WF_TRY(start_service(job, &stop, err));
    return is_warm ? prune(job, &stop, err) : WF_OK;
}

int wf_job_docker_start(wf_job_run *job, wf_error *err)
{
    wf_job_docker *docker = &job->docker;
    pthread_mutex_lock(&docker->lock);
    if (!docker->is_running && !docker->failure.code) {
        docker->is_running = start(job, err) == 0;
        if (!docker->is_running)
            wf_error_set(&docker->failure, WF_ESYSTEM, "the job cannot have a Docker engine: %s",
                         err->message);
    }
    int status = docker->failure.code;
    if (status < 0)
        *err = docker->failure;
    pthread_mutex_unlock(&docker->lock);
    return status;
}

void wf_job_docker_withdraw(wf_job_run *job)
{
    wf_relay_end(job->docker.relay);
    job->docker.relay = NULL;
}

int wf_job_docker_close(wf_job_run *job, wf_error *err)
{
    wf_job_docker *docker = &job->docker;
    int status = WF_OK;
    wf_docker_forget_secrets(job);
    if (docker->box)
        status = docker->box->place.close(&docker->box->place, err);
    wf_podman_store_close(docker->images);
    if (docker->folder && status == WF_OK)
        status = wf_remove_engine_with_secrets(job->places.layers, err);
    wf_close(&docker->service);
    wf_close(&docker->socket_file);
    wf_arena_free(&docker->ledger.arena);
    wf_arena_free(&docker->arena);
    *docker = WF_JOB_DOCKER_INIT;
    return status;
}

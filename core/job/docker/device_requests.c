/* Gives a container in the job's engine its share of the job's leases, for --gpus and --device. The engine's
 * box has no other devices than the job's, so nothing here has to keep a container from any. */
#include "job/docker/container_filters.h"
#include "job/internal.h"

/* In the job and the engine's box: holds the files of the leased devices and their driver, each below the
 * path that it gets in a container. */
#define STAGE "/run/wfrun/devices"

/* What a container's requests for GPUs come to. */
typedef struct gpu_request {
    bool is_made;
    size_t count;  /* 0 for all, or for those named */
    wf_value *ids; /* as the job names them */
} gpu_request;

/* Reads --gpus, --runtime nvidia, and --device with the name of a CDI device. */
static gpu_request read_gpu_request(const wf_creation *creation)
{
    wf_arena *arena = creation->arena;
    gpu_request wanted = {.is_made = wf_streq(wf_get_text(creation->host, "Runtime"), "nvidia"),
                          .ids = wf_array(arena)};
    WF_EACH(request, wf_value_get(creation->host, "DeviceRequests")) {
        double count = wf_number_at(request->value, "Count");
        wanted.is_made = true;
        if (count > 0)
            wanted.count += (size_t)WF_MIN(count, UINT16_MAX);
        WF_EACH(id, wf_value_get(request->value, "DeviceIDs")) {
            const char *name = wf_to_text(arena, id->value);
            const char *equals = strchr(name, '=');
            wf_push(arena, wanted.ids, wf_string(arena, equals ? equals + 1 : name));
        }
    }
    return wanted;
}

/* Finds the devices that stand for GPUs. Leases those that are missing, unless the job started with a lease.
 */
static int hold_gpus(wf_device_set *out, const wf_creation *creation, size_t count, wf_error *err)
{
    wf_arena *arena = creation->arena;
    wf_job_run *job = creation->request->job;
    *out = (wf_device_set){
        .kind = "cuda", .within = "", .ids = wf_value_get(wf_job_devices(arena, job), "cuda")};
    if (job->lease && (!out->ids || wf_streq(wf_device_set_of(job->lease).kind, "cuda"))) {
        *out = wf_device_set_of(job->lease);
        return WF_OK;
    }
    size_t held = wf_value_count(out->ids);
    if (held && held >= count)
        return WF_OK;
    wf_value *request = wf_object(arena);
    wf_set_text(arena, request, "kind", "cuda");
    wf_set(arena, request, "count",
           count ? wf_number(arena, (double)(count - held)) : wf_string(arena, "all"));
    const wf_value *granted;
    wf_step_ref caller = {.job = job, .stop = creation->request->stop};
    WF_TRY(wf_job_lease(&granted, arena, &caller, &(wf_lease_options){.request = request}, err));
    out->ids = wf_value_get(wf_job_devices(arena, job), "cuda");
    return WF_OK;
}

/* Finds a held device by its id, or else by its position among those. */
static const wf_value *find_device(const wf_value *held, const char *name)
{
    WF_EACH(id, held) {
        if (wf_streq(wf_value_text(id->value), name))
            return id->value;
    }
    uint64_t position;
    if (wf_parse_digits(wf_span_of(name), 10, &position) && position < wf_value_count(held))
        return wf_value_at(held, (size_t)position);
    return NULL;
}

/* Names that are not all the job's are those of the runner that the workflow was written for, and stand for
 * the whole lease. */
static const wf_value *choose_ids(wf_arena *arena, const wf_value *held, const gpu_request *wanted)
{
    wf_value *chosen = wf_array(arena);
    for (size_t i = 0; i < wanted->count; i++)
        wf_push(arena, chosen, wf_value_at(held, i));
    if (wanted->count)
        return chosen;
    WF_EACH(name, wanted->ids) {
        const wf_value *id = find_device(held, wf_value_text(name->value));
        if (!id || wf_value_count(chosen) == wf_value_count(held))
            return held;
        wf_push(arena, chosen, id);
    }
    return wf_value_count(chosen) ? chosen : held;
}

static int choose_gpus(wf_device_set *out, const wf_creation *creation, const gpu_request *wanted,
                       wf_error *err)
{
    pthread_mutex_t *leasing = &creation->request->containers->leasing;
    pthread_mutex_lock(leasing);
    int status = hold_gpus(out, creation, wanted->count, err);
    pthread_mutex_unlock(leasing);
    WF_TRY(status);
    if (wanted->count > wf_value_count(out->ids))
        return wf_fail(err, WF_EINVAL, "%zu devices are asked for, but the job's lease has %zu",
                       wanted->count, wf_value_count(out->ids));
    out->ids = choose_ids(creation->arena, out->ids, wanted);
    return WF_OK;
}

/* Mounts this machine's files in the container, by way of the stage. The API cannot make a link, so what a
 * link leads to is mounted in its place. */
static int mount_files(const wf_creation *creation, const wf_mounts *files, wf_error *err)
{
    wf_arena *arena = creation->arena;
    wf_box *sandbox = creation->request->job->places.box;
    wf_mounts staged = {.arena = arena};
    for (const wf_mount *file = files->items; file < files->items + files->count; file++) {
        if (file->kind != WF_WRITABLE)
            wf_mounts_add(&staged, file->kind, file->source, wf_format(arena, STAGE "%s", file->target));
    }
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_box_add_devices(sandbox, &staged, err));

    wf_mounts binds = {.arena = arena};
    for (const wf_mount *file = files->items; file < files->items + files->count; file++) {
        bool is_staged = file->kind != WF_WRITABLE;
        const char *source = is_staged ? wf_format(arena, STAGE "%s", file->target) : file->target;
        struct stat info;
        if (file->kind != WF_LINK || wf_fs_stat(&sandbox->place.fs, source, true, &info) == 0)
            wf_mounts_add(&binds, is_staged ? WF_READ_ONLY : WF_WRITABLE, source, file->target);
    }
    wf_creation_add_binds(creation, &binds);
    return WF_OK;
}

/* Reads a list of NAME=VALUE into an object. */
static wf_value *read_variables(wf_arena *arena, const wf_value *pairs)
{
    wf_value *env = wf_map(arena);
    WF_EACH(entry, pairs) {
        const char *pair = wf_to_text(arena, entry->value);
        const char *equals = strchr(pair, '=');
        if (equals)
            wf_set_text(arena, env, wf_strndup(arena, pair, (size_t)(equals - pair)), equals + 1);
    }
    return env;
}

/* Gives the container the variables of some devices, and lists in `files` what else they need. A variable
 * that the request sets stays, unless it is a search path, which grows. */
static int bind_devices(const wf_creation *creation, wf_mounts *files, const wf_device_set *devices,
                        wf_error *err)
{
    wf_arena *arena = creation->arena;
    wf_session *session = creation->request->job->session;
    const wf_value *own = read_variables(arena, wf_value_get(creation->config, "Env"));
    wf_value *before = wf_map(arena);
    wf_set_text(arena, before, "PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    wf_extend(arena, before, read_variables(arena, wf_dig(creation->image, "Config.Env")));
    wf_extend(arena, before, own);
    wf_device_access access = {files, wf_object_clone(arena, before), wf_array(arena)};
    wf_extend(arena, access.env, wf_inventory_bind(arena, wf_session_devices(session), devices));
    WF_TRY(wf_add_device_access(&access, session, devices, err));

    wf_value *list = wf_creation_edit_list(creation, creation->config, "Env");
    WF_EACH(variable, access.env) {
        if (variable->value != wf_value_get(before, variable->key) &&
            (!wf_find(own, variable->key) || wf_word_in(variable->key, "PATH LD_LIBRARY_PATH")))
            wf_push(
                arena, list,
                wf_string(arena, wf_format(arena, "%s=%s", variable->key, wf_value_text(variable->value))));
    }
    return WF_OK;
}

static int add_gpus(const wf_creation *creation, const gpu_request *wanted, wf_error *err)
{
    wf_device_set devices;
    wf_mounts files = {.arena = creation->arena};
    WF_TRY(choose_gpus(&devices, creation, wanted, err));
    WF_TRY(bind_devices(creation, &files, &devices, err));
    WF_TRY(mount_files(creation, &files, err));
    wf_set(creation->arena, creation->host, "DeviceRequests", wf_array(creation->arena));
    return WF_OK;
}

/* Says whether --device names one of these files, or a folder that holds one. */
static bool names_any(const wf_creation *creation, const wf_mounts *files)
{
    WF_EACH(device, wf_value_get(creation->host, "Devices")) {
        for (const wf_mount *file = files->items; file < files->items + files->count; file++) {
            if (wf_path_within(wf_text_at(device->value, "PathOnHost"), file->target))
                return true;
        }
    }
    return false;
}

/* Sets the variables of each lease whose files --device names, since those may also serve other jobs'
 * devices. */
static int bind_named_leases(const wf_creation *creation, wf_error *err)
{
    wf_arena *arena = creation->arena;
    wf_job_run *job = creation->request->job;
    const wf_value *leases = wf_job_devices(arena, job);
    WF_EACH(lease, leases) {
        wf_device_set devices = {.kind = lease->key, .within = "", .ids = lease->value};
        wf_mounts files = {.arena = arena};
        WF_TRY(wf_add_device_access(&(wf_device_access){&files, wf_map(arena)}, job->session, &devices, err));
        if (!names_any(creation, &files))
            continue;
        WF_TRY(bind_devices(creation, &files, &devices, err));
    }
    return WF_OK;
}

/* podman would say that a missing device does not exist, and finds no mounted device files in a folder. */
static int check_device_files(const wf_creation *creation, wf_error *err)
{
    wf_arena *arena = creation->arena;
    wf_value *devices = wf_array(arena);
    wf_mounts binds = {.arena = arena};
    WF_EACH(device, wf_value_get(creation->host, "Devices")) {
        const char *path = wf_text_at(device->value, "PathOnHost");
        const char *target = wf_text_at(device->value, "PathInContainer");
        struct stat info;
        if (*path != '/' || wf_fs_stat(&creation->request->job->places.box->place.fs, path, true, &info) < 0)
            return wf_fail(err, WF_EINVAL,
                           "the job holds no lease on the device %s. Map its runner label to devices in the "
                           "settings, or permit it with --mount %s",
                           path, path);
        if (S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode))
            wf_push(arena, devices, device->value);
        else
            wf_mounts_add(&binds, WF_WRITABLE, path, *target ? target : path);
    }
    wf_set(arena, creation->host, "Devices", devices);
    wf_creation_add_binds(creation, &binds);
    return WF_OK;
}

int wf_creation_add_devices(const wf_creation *creation, wf_error *err)
{
    gpu_request wanted = read_gpu_request(creation);
    if (wanted.is_made && add_gpus(creation, &wanted, err) < 0) {
        wf_error_prefix(err, "--gpus");
        return wf_recode(err, WF_EINVAL); /* a client would take 404 for a missing image */
    }
    if (!wf_value_count(wf_value_get(creation->host, "Devices")))
        return WF_OK;
    if (bind_named_leases(creation, err) < 0)
        return wf_recode(err, WF_EINVAL);
    return check_device_files(creation, err);
}

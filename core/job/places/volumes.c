/* The volumes that a container's options ask for, and how much of this machine they may show. */
#include "base/digest.h"
#include "job/internal.h"

/* Mounts a folder that lasts as long as the job, and that its containers share whichever users
 * they run as. */
static int add_volume(wf_mounts *mounts, const wf_job_run *job, const wf_mount *asked, wf_error *err)
{
    const char *folder = wf_format(mounts->arena, "%s/volumes/%s", job->places.layers,
                                   wf_digest_name(mounts->arena, asked->source));
    if (!wf_exists(folder)) {
        WF_TRY(wf_make_folders(folder, 0700, err));
        chmod(folder, 0777);
    }
    wf_mounts_add(mounts, asked->kind, folder, asked->target);
    return WF_OK;
}

/* Says whether a real path is in the job's folder or in one that --mount names. */
static bool may_write(const wf_job_run *job, wf_arena *arena, const char *real)
{
    WF_EACH(folder, job->config->mounts) {
        if (wf_path_within(wf_real_path(arena, wf_value_text(folder->value)), real))
            return true;
    }
    return wf_path_within(job->folder, real) != NULL;
}

/* Says whether a real path leads to this machine's daemons or devices, or to wfrun's own state. */
static bool is_sensitive(const wf_run_config *config, const char *real)
{
    struct stat info;
    if (stat(real, &info) == 0 && !S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return true;
    bool is_root = !real[1];
    return is_root || wf_path_within("/proc", real) || wf_path_within("/dev", real) ||
           wf_path_within("/run", real) || wf_path_within(config->store.state, real);
}

/* Mounts what the user has not permitted only as far as is harmless. A workflow's word is not enough to write
 * to this machine, or to reach its daemons and devices. */
static int add_guarded(wf_box_spec *spec, wf_job_run *job, const wf_mount *asked, const char *real,
                       wf_error *err)
{
    if (wf_streq(real, "/dev/shm") && wf_streq(asked->target, real)) {
        spec->shm_size = 0;
    } else if (wf_ends_with(asked->source, "/docker.sock")) {
        if (!job->config->allow_docker)
            wf_job_warn(job, "%s was not mounted; --allow docker lets steps reach the engine", asked->source);
    } else if (is_sensitive(job->config, real)) {
        wf_job_warn(job, "%s was not mounted; --mount %s permits it", asked->source, asked->source);
    } else if (!wf_exists(real)) {
        return add_volume(&spec->mounts, job, asked, err);
    } else {
        if (asked->kind == WF_WRITABLE)
            wf_job_warn(job, "the container's writes do not reach %s; --mount %s lets them", asked->source,
                        asked->source);
        wf_mounts_add(&spec->mounts, asked->kind == WF_WRITABLE ? WF_LAYERED : WF_READ_ONLY, real,
                      asked->target);
        wf_mounts_mask_sockets(&spec->mounts, real, asked->target);
    }
    return WF_OK;
}

static bool has_device(const wf_mounts *mounts, const char *path)
{
    for (const wf_mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (mount->kind == WF_DEVICE &&
            (wf_path_within(path, mount->source) || wf_path_within(mount->source, path)))
            return true;
    return false;
}

static int add_asked(wf_box_spec *spec, wf_job_run *job, const wf_mount *asked, wf_error *err)
{
    wf_mounts *mounts = &spec->mounts;
    const char *real =
        wf_resolve_links(mounts->arena, wf_job_host_path(mounts->arena, job,
                                                         wf_path_resolve(mounts->arena, "/", asked->source)));
    bool is_permitted = job->places.trusted || may_write(job, mounts->arena, real);
    if (asked->kind == WF_DEVICE && has_device(mounts, asked->source))
        return WF_OK; /* the lease has brought its share of it */
    if (asked->kind == WF_DEVICE && !is_permitted && !job->config->allow_docker)
        return wf_fail(err, WF_EINVAL,
                       "the job holds no lease on the device %s. Map its runner label to devices in the "
                       "settings, or permit it with --mount %s",
                       asked->source, asked->source);
    if (asked->kind == WF_SCRATCH || asked->kind == WF_DEVICE) {
        wf_mounts_add(mounts, asked->kind, asked->source, asked->target);
        return WF_OK;
    }
    if (*asked->source != '/')
        return add_volume(mounts, job, asked, err);
    if (!is_permitted)
        return add_guarded(spec, job, asked, real, err);
    if (!wf_exists(real)) /* as Docker does */
        WF_TRY(wf_make_folders(real, 0777, err));
    wf_mounts_add(mounts, asked->kind, real, asked->target);
    return WF_OK;
}

int wf_mount_volumes(wf_box_spec *spec, const wf_container *container, wf_job_run *job, wf_error *err)
{
    for (size_t i = 0; i < container->options.volumes.count; i++)
        WF_TRY(add_asked(spec, job, &container->options.volumes.items[i], err));
    return WF_OK;
}

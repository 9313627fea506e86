/* The volumes that a container's options ask for, and how much of this machine they may show. */
#include "base/digest.h"
#include "job/internal.h"

#include <unistd.h>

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
    return wf_path_within(job->folder, real) || wf_is_granted(arena, job, real, true);
}

/* Says whether a real path leads to this machine's daemons or devices. */
static bool is_sensitive(const char *real)
{
    return !real[1] || wf_path_within("/proc", real) || wf_path_within("/dev", real) ||
           wf_path_within("/run", real);
}

static bool is_special_file(const char *real)
{
    struct stat info;
    return stat(real, &info) == 0 && !S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode);
}

static bool is_open_to_all(const struct stat *info)
{
    mode_t needed = S_ISDIR(info->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    return (info->st_mode & needed) == needed;
}

/* Says whether a real path is a part of the system that every user may read. */
static bool is_public(wf_arena *arena, const wf_user_files *files, const char *real)
{
    struct stat info;
    if (!wf_is_system_path(files, real) && !wf_path_within("/sys", real))
        return false;
    if (stat(real, &info) < 0 || !is_open_to_all(&info) || wf_find(files->credentials, real))
        return false;
    for (const char *above = wf_path_parent(arena, real); above[0] == '/' && above[1];
         above = wf_path_parent(arena, above))
        if (stat(above, &info) < 0 || !(info.st_mode & S_IXOTH))
            return false;
    return true;
}

/* Covers a file or folder in a volume. */
static void cover(wf_mounts *mounts, const char *target, bool is_folder)
{
    if (is_folder)
        wf_mounts_add(mounts, WF_SCRATCH, "mode=700", target);
    else
        wf_mounts_add(mounts, WF_READ_ONLY, "/dev/null", target);
}

/* Covers all in the folder `source` that not every user may read. */
static void cover_closed_files(wf_mounts *mounts, const char *source, const char *target)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *names = wf_names_in(&scratch, source);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        const char *path = wf_path_join(&scratch, source, name);
        struct stat info;
        if (lstat(path, &info) < 0)
            continue;
        if (!is_open_to_all(&info))
            cover(mounts, wf_path_join(&scratch, target, name), S_ISDIR(info.st_mode));
        else if (S_ISDIR(info.st_mode))
            cover_closed_files(mounts, path, wf_path_join(&scratch, target, name));
    }
    if (scratch.failed)
        mounts->arena->failed = true;
}

/* Covers what the sandbox would not show of the system folder `source`. */
static void cover_private_files(wf_mounts *mounts, const wf_user_files *files, const char *source,
                                const char *target)
{
    const char *const folders[] = {files->home, files->checkout, files->state, files->cache};
    for (size_t i = 0; i < WF_COUNT(folders); i++)
        if (folders[i] && wf_path_within(source, folders[i]) && wf_exists(folders[i]))
            cover(mounts, wf_path_join(mounts->arena, target, wf_path_within(source, folders[i])), true);
    WF_EACH(file, files->credentials) {
        if (wf_path_within(source, file->key) && wf_is_system_path(files, file->key))
            cover(mounts, wf_path_join(mounts->arena, target, wf_path_within(source, file->key)), false);
    }
    /* For any other user the kernel sees to it. */
    if (geteuid() == 0 && !wf_path_within("/sys", source))
        cover_closed_files(mounts, source, target);
}

static void warn_of_empty_volume(wf_job_run *job, const wf_mount *asked)
{
    wf_job_warn_routinely(
        job,
        "the volume %s is empty, since a workflow cannot grant itself your files; --share %s "
        "shows them, and --mount %s lets the job write there",
        asked->target, asked->source, asked->source);
}

/* Mounts a source that the user has not let the job write to. A workflow's word shows no more than the
 * sandbox does, and the job cannot tell a hidden source from a missing one. */
static int add_guarded(wf_box_spec *spec, wf_job_run *job, const wf_mount *asked, const char *real,
                       wf_error *err)
{
    wf_mounts *mounts = &spec->mounts;
    const char *source = asked->source;
    if (wf_streq(real, "/dev/shm") && wf_streq(asked->target, real)) {
        spec->shm_size = 0;
        return WF_OK;
    }
    if (wf_ends_with(source, "/docker.sock")) {
        if (!job->config->allow_docker)
            wf_job_warn_routinely(job, "%s was not mounted; --allow docker lets steps reach the engine",
                                  source);
        return WF_OK;
    }
    const wf_user_files *files = wf_user_files_of(job);
    if (!files)
        return wf_fail_memory(err);
    bool is_shared = wf_is_granted(mounts->arena, job, real, false) && !wf_path_within(files->state, real);
    bool is_shown = is_shared || is_public(mounts->arena, files, real);
    if (is_shown ? is_special_file(real) : is_sensitive(real)) {
        wf_job_warn_routinely(job, "%s was not mounted%s", source,
                              real[1] ? wf_format(mounts->arena, "; --mount %s permits it", source) : "");
        return WF_OK;
    }
    if (!is_shown && wf_exists(real))
        warn_of_empty_volume(job, asked);
    if (!is_shown || !wf_exists(real))
        return add_volume(mounts, job, asked, err);
    if (asked->kind == WF_WRITABLE)
        wf_job_warn_routinely(job, "the container's writes do not reach %s; --mount %s lets them", source,
                              source);
    wf_mounts_add(mounts, asked->kind == WF_WRITABLE ? WF_LAYERED : WF_READ_ONLY, real, asked->target);
    wf_mounts_mask_sockets(mounts, real, asked->target);
    if (is_shared)
        wf_cover_other_jobs(mounts, job, real, asked->target);
    else
        cover_private_files(mounts, files, real, asked->target);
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

/* Adds a volume for the job's engine, which sees only what the job does. A source that the job cannot make
 * becomes a named volume. */
static void add_from_sandbox(wf_mounts *mounts, wf_job_run *job, wf_mount asked)
{
    const wf_fs *fs = &job->place->fs;
    struct stat info;
    bool is_path = asked.kind != WF_SCRATCH && asked.kind != WF_DEVICE && *asked.source == '/';
    if (is_path && wf_fs_stat(fs, asked.source, true, &info) < 0) {
        if (!wf_path_within(job->view.target, asked.source) && wf_exists(asked.source))
            warn_of_empty_volume(job, &asked);
        WF_AUTO_FD int made = wf_fs_open_folder(fs, asked.source);
        if (made < 0)
            asked.source = wf_digest_name(mounts->arena, asked.source);
    }
    wf_mounts_put(mounts, asked);
}

int wf_mount_volumes(wf_box_spec *spec, const wf_container *container, wf_job_run *job, wf_error *err)
{
    for (size_t i = 0; i < container->options.volumes.count; i++) {
        const wf_mount *asked = &container->options.volumes.items[i];
        if (container->in_job_engine)
            add_from_sandbox(&spec->mounts, job, *asked);
        else
            WF_TRY(add_asked(spec, job, asked, err));
    }
    return WF_OK;
}

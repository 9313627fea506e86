/* What a job's sandbox and containers see of this machine. */
#include "container/docker.h"
#include "job/internal.h"
#include "job/places/user_files.h"

/* Mounts a folder that stands in for an action's repository. It may be the user's own checkout, so git's
 * settings and the value files are covered. */
static int add_action_folder(wf_mounts *mounts, const wf_job_run *job, const char *folder, wf_error *err)
{
    wf_arena *arena = mounts->arena;
    if (*folder != '/' || !folder[1] || !wf_exists(folder) || wf_mounts_cover(mounts, WF_WRITABLE, folder) ||
        wf_mounts_cover(mounts, WF_LAYERED, folder))
        return WF_OK;
    wf_mounts_add(mounts, WF_READ_ONLY, folder, NULL);
    const wf_value *private = wf_matching_paths(arena, folder, ".git .secrets .vars .env");
    WF_EACH(entry, private) {
        const char *path = wf_value_text(entry->value);
        struct stat info;
        if (lstat(path, &info) == 0 && (S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)))
            WF_TRY(wf_cover_path(mounts, job, path, err));
    }
    return WF_OK;
}

int wf_mount_job(wf_mounts *mounts, const wf_job_run *job, wf_error *err)
{
    const wf_run_config *config = job->config;
    WF_EACH(folder, config->folders)
        WF_TRY(add_action_folder(mounts, job, wf_value_text(folder->value), err));
    wf_mounts_add(mounts, WF_WRITABLE, job->view.source, job->view.target);
    if (config->commands)
        wf_mounts_add(mounts, WF_WRITABLE, config->commands, NULL);
    return WF_OK;
}

void wf_mount_engines(wf_mounts *mounts, wf_value *env, const wf_run_config *config, bool in_image)
{
    static const char *const variables[] = {"DOCKER_HOST",     "CONTAINER_HOST", "DOCKER_API_VERSION",
                                            "DOCKER_CONTEXT",  "DOCKER_CONFIG",  "DOCKER_TLS_VERIFY",
                                            "DOCKER_CERT_PATH"};
    enum { FOR_IMAGES = 3 }; /* the others need this machine's files */
    if (!config->allow_docker)
        return;
    const wf_value *sockets = wf_docker_sockets(mounts->arena, config->net.env);
    WF_EACH(socket, sockets)
        wf_mounts_add(mounts, WF_WRITABLE, wf_value_text(socket->value), NULL);
    if (wf_value_count(sockets))
        wf_mounts_add(mounts, WF_WRITABLE, wf_value_text(wf_value_at(sockets, 0)), "/var/run/docker.sock");
    size_t count = in_image ? FOR_IMAGES : WF_COUNT(variables);
    for (size_t i = 0; i < count; i++)
        wf_set_text(mounts->arena, env, variables[i], wf_get_text(config->net.env, variables[i]));
}

bool wf_step_may_use(const wf_step_run *run, const char *path, bool writes)
{
    const wf_job_places *places = &run->job->places;
    if (!places->box || wf_word_in(path, "/dev/null /dev/zero /dev/random /dev/urandom"))
        return true;
    if (places->tools.path && wf_path_within(places->tools.path, path))
        return true;
    const wf_mounts *mounts = &places->box_mounts;
    /* Lua would reach this machine's file, and not the empty one that covers it. */
    for (const wf_mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (wf_streq(mount->target, path) && wf_path_within(places->layers, mount->source) &&
            !wf_is_folder(path))
            return false;
    if (wf_mounts_cover(mounts, WF_WRITABLE, path) || wf_mounts_cover(mounts, WF_DEVICE, path))
        return true;
    return !writes &&
           (wf_mounts_cover(mounts, WF_READ_ONLY, path) || wf_mounts_cover(mounts, WF_LAYERED, path));
}

bool wf_step_may_publish_to(const wf_step_run *run, const char *path)
{
    const wf_job_run *job = run->job;
    if (!job->places.box)
        return true;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *real;
    path = wf_path_resolve(&arena, "/", path);
    while (!(real = wf_fs_real_path(&arena, &job->place->fs, path)) && *path && path[1])
        path = wf_path_parent(&arena, path);
    return real && (wf_path_within(job->view.work, real) || wf_is_granted(&arena, job, real, true));
}

/* What a job's sandbox and containers see of this machine. */
#include "container/docker.h"
#include "job/internal.h"

static void add_if_there(wf_mounts *mounts, wf_mount_kind kind, const char *path)
{
    if (path && path[0] == '/' && path[1] && wf_exists(path))
        wf_mounts_add(mounts, kind, path, NULL);
}

void wf_mount_job(wf_mounts *mounts, const wf_job_run *job)
{
    const wf_run_config *config = job->config;
    WF_EACH(folder, config->folders)
        add_if_there(mounts, WF_READ_ONLY, wf_value_text(folder->value));
    WF_EACH(folder, config->mounts)
        wf_mounts_add(mounts, WF_WRITABLE, wf_value_text(folder->value), NULL);
    wf_mounts_add(mounts, WF_WRITABLE, job->view.source, job->view.target);
    if (config->commands)
        wf_mounts_add(mounts, WF_WRITABLE, config->commands, NULL);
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
    const wf_mounts *mounts = &places->box_mounts;
    if (wf_mounts_cover(mounts, WF_WRITABLE, path) || wf_mounts_cover(mounts, WF_DEVICE, path))
        return true;
    return !writes && wf_mounts_cover(mounts, WF_READ_ONLY, path);
}

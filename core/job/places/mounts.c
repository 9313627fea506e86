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
    wf_mounts_add(mounts, WF_WRITABLE, job->folder, NULL);
    if (config->commands)
        wf_mounts_add(mounts, WF_WRITABLE, config->commands, NULL);
}

/* Mounts a folder under a layer. A link that leads to it is made anew, as it may be in a folder that the
 * sandbox starts empty. */
static void add_layered(wf_mounts *mounts, const char *path)
{
    if (*path != '/' || !wf_exists(path))
        return;
    const char *real = wf_real_path(mounts->arena, path);
    if (!wf_streq(real, wf_path_resolve(mounts->arena, "/", path)))
        wf_mounts_add(mounts, WF_LINK, real, path);
    add_if_there(mounts, WF_LAYERED, real);
}

void wf_mount_for_sandbox(wf_mounts *mounts, const wf_job_run *job)
{
    static const char *const written[] = {
        "HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"};
    static const char *const read[] = {"WFRUN_BIN",      "SSL_CERT_FILE",      "SSL_CERT_DIR",
                                       "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"};
    wf_arena *arena = mounts->arena;
    const wf_run_config *config = job->config;
    add_if_there(mounts, WF_REVEALED, config->root);
    for (size_t i = 0; i < WF_COUNT(read); i++)
        add_if_there(mounts, WF_REVEALED, wf_get_text(config->outside_env, read[i]));
    wf_span rest = wf_span_of(wf_text_at(config->outside_env, "PATH"));
    wf_span entry;
    while (wf_split(&rest, ':', &entry))
        add_if_there(mounts, WF_REVEALED, wf_strndup(arena, entry.ptr, entry.len));
    for (size_t i = 0; i < WF_COUNT(written); i++)
        add_layered(mounts, wf_text_at(config->outside_env, written[i]));
    /* Other jobs' folders hold their scripts and layers. */
    const char *work = wf_path_parent(arena, config->record.work);
    const char *shared = wf_path_join(arena, config->store.state, "work");
    wf_mounts_add(mounts, WF_SCRATCH, "mode=755", work);
    if (!wf_streq(work, shared))
        wf_mounts_add(mounts, WF_SCRATCH, "mode=755", shared);
    if (config->commands)
        wf_mounts_add(mounts, WF_SCRATCH, "mode=755",
                      wf_path_parent(arena, wf_path_parent(arena, config->commands)));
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

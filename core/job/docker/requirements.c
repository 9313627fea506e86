/* What a job's engine needs of this machine. A job and `doctor` both ask here, so they say the same. */
#include "job/docker/container_filters.h"
#include "job/docker/settings.h"
#include "job/internal.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#define INSTALL "run `sudo apt install podman runc netavark aardvark-dns catatonit iptables`"
#define CNI_FOLDERS "/usr/local/libexec/cni:/usr/libexec/cni:/usr/local/lib/cni:/usr/lib/cni:/opt/cni/bin"

enum { MAX_SCRIPT = 4096 };

/* Says whether `program` is podman-docker's script, which runs a podman of its own in the engine's place. */
static bool runs_podman(const wf_fs *files, const char *program)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error too_long;
    return wf_fs_read(&text, files, program, MAX_SCRIPT, &too_long) == 0 &&
           strstr(wf_buf_text(&text), "Emulate Docker CLI using podman");
}

int wf_job_docker_check_client(const char **program, wf_arena *arena, const wf_fs *files, const wf_value *env,
                               wf_error *err)
{
    *program = wf_find_program(arena, files, wf_text_at(env, "PATH"), "docker");
    if (!*program)
        return wf_fail(err, WF_ENOTFOUND,
                       "the docker command is not installed; run `sudo apt install docker.io`");
    if (runs_podman(files, *program))
        return wf_fail(err, WF_EINVAL,
                       "the docker command is only a script for podman; run `sudo apt remove podman-docker "
                       "&& sudo apt install docker.io`");
    return WF_OK;
}

static bool has_cni_plugin(wf_arena *arena, const char *name)
{
    return wf_find_program(arena, &wf_host_fs, CNI_FOLDERS, name) != NULL;
}

static int check_programs(wf_arena *arena, const wf_value *env, wf_error *err)
{
    const char *path = wf_podman_search_path(arena, env);
    if (!wf_find_program(arena, &wf_host_fs, path, "podman"))
        return wf_fail(err, WF_ENOTFOUND, "podman is not installed; " INSTALL);
    if (!wf_find_program(arena, &wf_host_fs, path, "iptables") &&
        !wf_find_program(arena, &wf_host_fs, path, "nft"))
        return wf_fail(err, WF_ENOTFOUND, "podman's networks need iptables; " INSTALL);
    if (!wf_podman_find_helper(arena, env, "netavark") && !has_cni_plugin(arena, "bridge"))
        return wf_fail(err, WF_ENOTFOUND, "podman's networks need netavark; " INSTALL);
    return WF_OK;
}

int wf_job_docker_check(const wf_value *env, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    struct statfs info;
    WF_TRY(check_programs(&arena, env, err));
    if (statfs(folder, &info) == 0 && info.f_type == OVERLAYFS_SUPER_MAGIC)
        return wf_fail(err, WF_EINVAL, "the state folder is on an overlay; " WF_MOVE_STATE);
    return wf_arena_check(&arena, err);
}

int wf_job_docker_check_names(const wf_value *env, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    bool has_netavark = wf_podman_find_helper(&arena, env, "netavark") != NULL;
    if (has_netavark ? wf_podman_find_helper(&arena, env, "aardvark-dns") != NULL
                     : has_cni_plugin(&arena, "dnsname"))
        return WF_OK;
    return wf_fail(err, WF_ENOTFOUND,
                   "aardvark-dns is not installed; run `sudo apt install netavark aardvark-dns`");
}

int wf_docker_filter_network(wf_docker_request *request, wf_error *err)
{
    wf_job_run *job = request->job;
    if (wf_job_docker_check_names(job->config->machine_env, err) < 0 &&
        !atomic_exchange(&job->docker.has_warned_of_names, true))
        wf_job_warn(job, "containers cannot find each other by name, since %s", err->message);
    return WF_OK;
}

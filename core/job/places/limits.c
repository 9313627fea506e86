#include "job/places/limits.h"

#include "job/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Lists where a container has file systems in memory. */
static const wf_value *tmpfs_paths(wf_container *container)
{
    wf_arena *arena = &container->arena;
    const wf_mounts *volumes = &container->options.volumes;
    wf_value *paths = wf_array(arena);
    wf_push(arena, paths, wf_string(arena, "/dev/shm"));
    for (const wf_mount *mount = volumes->items; mount < volumes->items + volumes->count; mount++)
        if (mount->kind == WF_SCRATCH)
            wf_push(arena, paths, wf_string(arena, mount->target));
    return paths;
}

/* The files of a process in the job's engine. */
typedef struct process_fs {
    wf_fs fs;
    int root;
} process_fs;

static int open_in_process(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    (void)mode;
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    return (int)syscall(SYS_openat2, ((const process_fs *)fs)->root, path, &how, sizeof how);
}

/* Starts to measure a service in the job's engine, unless it has ended already. No step has run there yet. */
static int guard_in_job_engine(wf_container *service, wf_job_run *job, wf_error *err)
{
    const wf_limits *limits = &service->options.limits;
    const char *path = wf_format(&service->arena, "/proc/%d", service->engine_pid);
    WF_AUTO_FD int process = wf_fs_open(&job->docker.box->place.fs, path, O_PATH | O_DIRECTORY);
    WF_AUTO_FD int root = process < 0 ? -1 : openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 && (errno == ENOENT || errno == ESRCH))
        return WF_OK;
    if (root < 0)
        return wf_fail_errno(err, "open its files");
    process_fs files = {.fs.open = open_in_process, .root = root};
    service->limiter.guard.counts_first = true;
    return wf_memory_guard_start(&service->limiter.guard, &files.fs, tmpfs_paths(service),
                                 limits->memory + limits->swap, err);
}

/* Starts to measure a container's memory. Docker's and podman's are measured too: without a cgroup they
 * ignore the limit, and with one it is never passed. */
static int start_guard(wf_container *container, wf_job_run *job, wf_error *err)
{
    const wf_limits *limits = &container->options.limits;
    int status;
    if (container->in_job_engine)
        status = guard_in_job_engine(container, job, err);
    else
        status = wf_memory_guard_start(&container->limiter.guard, &container->box->place.fs,
                                       tmpfs_paths(container), limits->memory + limits->swap, err);
    if (status == WF_ENOTFOUND && container->runtime != WF_BUILTIN) {
        wf_job_warn_routinely(job, "%s: only %s sees to --memory, as %s", container->label,
                              wf_runtime_name(container->runtime), err->message);
        return WF_OK;
    }
    if (status < 0)
        return wf_wrap(err, "%s: its memory cannot be measured", container->label);
    return WF_OK;
}

int wf_limits_start(wf_container *container, wf_job_run *job, wf_error *err)
{
    const wf_limits *limits = &container->options.limits;
    wf_limiter *limiter = &container->limiter;
    limiter->job = job;
    if (container->runtime == WF_BUILTIN && !container->in_job_engine &&
        (limits->memory || limits->cpus > 0)) {
        wf_cgroup_owner owner = wf_cgroup_this_process();
        int supervisor = atomic_load(&container->box->place.root);
        limiter->cgroup = wf_cgroup_make(&container->arena, &owner, limits, supervisor);
        if (limiter->cgroup.limits_memory)
            limiter->kills = wf_oom_open("", supervisor);
        if (limits->cpus > 0 && !limiter->cgroup.limits_cpus)
            wf_job_warn_routinely(
                job, "%s: --cpus is not applied, as no cgroup is delegated for it; see `wfrun doctor`",
                container->label);
    }
    if (!limits->memory || limiter->cgroup.limits_memory || limits->swap == UINT64_MAX)
        return WF_OK;
    return start_guard(container, job, err);
}

/* Describes the limit in the unit that Docker's "m" stands for. */
static const char *describe_limit(wf_arena *arena, const wf_limits *limits)
{
    const char *memory = wf_format(arena, "its --memory limit of %" PRIu64 " MiB", limits->memory >> 20);
    if (!limits->swap || limits->swap == UINT64_MAX)
        return memory;
    return wf_format(arena, "%s, with %" PRIu64 " MiB of swap", memory, limits->swap >> 20);
}

static int report_excess(const wf_container *container, uint64_t used, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    uint64_t rounded_up = (used + (1 << 20) - 1) >> 20;
    return wf_fail(err, WF_ESYSTEM, "%s ran out of memory: it reached %" PRIu64 " MiB, over %s",
                   container->label, rounded_up, describe_limit(&arena, &container->options.limits));
}

static int check_container(wf_container *container, wf_error *err)
{
    uint64_t used = atomic_load(&container->limiter.guard.excess_use);
    if (used && !atomic_exchange(&container->limiter.is_reported, true))
        return report_excess(container, used, err);
    return WF_OK;
}

int wf_limits_check(wf_job_run *job, wf_error *err)
{
    pthread_mutex_lock(&job->places.lock);
    wf_container *latest = job->places.containers;
    pthread_mutex_unlock(&job->places.lock);
    for (wf_container *container = latest; container; container = container->next)
        WF_TRY(check_container(container, err));
    return WF_OK;
}

int wf_limits_end(wf_container *container, wf_error *err)
{
    wf_limiter *limiter = &container->limiter;
    wf_memory_guard_end(&limiter->guard);
    int64_t kills = wf_oom_kills(&limiter->kills);
    if (kills > 0)
        wf_job_warn(limiter->job,
                    "%s ran out of memory: the kernel killed %" PRId64 " of its processes at %s",
                    container->label, kills, describe_limit(&container->arena, &container->options.limits));
    wf_oom_close(&limiter->kills);
    wf_cgroup_remove(&limiter->cgroup);
    return check_container(container, err);
}

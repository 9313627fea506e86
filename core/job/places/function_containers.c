/* The containers that a step's function starts with ctx:container. */
#include "job/internal.h"

/* Resolves a mount's source, which may be relative to the step's folder, and fails unless it exists. */
static int find_source(const char **out, wf_arena *arena, const wf_step_run *run, const char *given,
                       wf_error *err)
{
    *out = wf_path_resolve(arena, run->cwd, given);
    if (!wf_exists(wf_job_host_path(arena, run->job, *out)))
        return wf_fail(err, WF_ENOTFOUND, "the mount's source %s does not exist", *out);
    return WF_OK;
}

/* Reads SOURCE[:TARGET][:ro]. The source is its own target unless one is given. */
static int read_mount_text(wf_container_options *options, const char *text, const wf_step_run *run,
                           wf_error *err)
{
    wf_arena *arena = options->arena;
    size_t length = strcspn(text, ":");
    const char *source;
    WF_TRY(find_source(&source, arena, run, wf_strndup(arena, text, length), err));
    const char *rest = text + length;
    bool has_target = *rest && !wf_streq(rest, ":ro");
    if (has_target)
        return wf_container_options_add_volume(options, wf_format(arena, "%s%s", source, rest), err);
    return wf_container_options_add_volume(options, wf_format(arena, "%s:%s%s", source, source, rest), err);
}

/* Reads a mount: {source, target, read-only}, or a text. */
static int read_mount(wf_container_options *options, const wf_value *mount, const wf_step_run *run,
                      wf_error *err)
{
    if (wf_kind_of(mount) != WF_OBJECT)
        return read_mount_text(options, mount->text, run, err);
    const char *source;
    WF_TRY(find_source(&source, options->arena, run, wf_text_at(mount, "source"), err));
    const char *target = wf_get_text(mount, "target");
    if (target && *target != '/')
        return wf_fail(err, WF_EINVAL, "a mount's target must be an absolute path, not '%s'", target);
    wf_mount_kind kind = wf_flag_at(mount, "read-only") ? WF_READ_ONLY : WF_WRITABLE;
    wf_mounts_add(&options->volumes, kind, source, target);
    return WF_OK;
}

/* Fills in a container's options. `given` and `lease` must last as long as the container. */
static int read_options(wf_container *container, const wf_value *given, const wf_value *lease,
                        const wf_step_run *run, wf_error *err)
{
    wf_arena *arena = &container->arena;
    wf_container_options *options = &container->options;
    options->image.reference = wf_text_at(given, "image");
    options->user = wf_get_text(given, "user");
    options->network = wf_get_text(given, "network");
    if (wf_get_text(given, "workdir"))
        options->workdir = wf_path_resolve(arena, run->cwd, wf_get_text(given, "workdir"));
    if (wf_find(given, "shm-size"))
        WF_TRY(wf_container_options_set_shm_size(options, wf_text_at(given, "shm-size"), err));
    WF_EACH(mount, wf_value_get(given, "mounts"))
        WF_TRY(read_mount(options, mount->value, run, err));
    WF_EACH(file, wf_value_get(given, "devices"))
        wf_mounts_add(&options->volumes, WF_DEVICE, wf_value_text(file->value), NULL);
    container->devices =
        (wf_device_set){.kind = wf_get_text(lease, "kind"), .within = "", .ids = wf_value_get(lease, "ids")};
    wf_extend(arena, options->env, wf_value_get(lease, "env"));
    wf_extend(arena, options->env, wf_value_get(given, "env"));
    return wf_arena_check(arena, err);
}

int wf_step_add_container(wf_container **out, wf_step_run *run, const wf_value *options,
                          const wf_value *lease, wf_error *err)
{
    wf_container *container = wf_container_new(run->job, WF_FOR_FUNCTION, "the container");
    if (!container)
        return wf_fail_memory(err);
    *out = container;
    const wf_value *own_options = wf_value_copy(&container->arena, options);
    const wf_value *own_lease = wf_value_copy(&container->arena, lease);
    return read_options(container, own_options, own_lease, run, err);
}

int wf_step_start_container(int *number, wf_step_run *run, wf_container *container, wf_error *err)
{
    wf_step_ref caller = {.job = run->job, .step = run->number, .stop = run->stop};
    WF_TRY(wf_containers_prepare(container, false, &caller, err));
    *number = container->number;
    return wf_container_start(container, &caller, err);
}

int wf_step_find_container(wf_container **out, wf_step_run *run, double number, wf_error *err)
{
    wf_job_places *places = &run->job->places;
    pthread_mutex_lock(&places->lock);
    wf_container *container = places->containers;
    while (container && container->number != number)
        container = container->next;
    pthread_mutex_unlock(&places->lock);
    if (!container || container->role != WF_FOR_FUNCTION || !container->box)
        return wf_fail(err, WF_EINVAL, "there is no such container");
    *out = container;
    return WF_OK;
}

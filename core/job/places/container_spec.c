/* The variables, mounts and devices that a container's role calls for. */
#include "job/actions/internal.h"

#include <unistd.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* The variables that describe this machine, and would be wrong in an image. */
#define LOCAL_VARIABLES                                                                                      \
    "PATH HOME USER LOGNAME SHELL TMPDIR LANG LANGUAGE PWD OLDPWD HOSTNAME SSL_CERT_FILE SSL_CERT_DIR "      \
    "CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS WFRUN_BIN WFRUN_HOME WFRUN_LEASES"

static bool describes_this_machine(const char *variable)
{
    return wf_word_in(variable, LOCAL_VARIABLES) || wf_starts_with(variable, "XDG_") ||
           wf_starts_with(variable, "LC_") || wf_starts_with(variable, "LD_");
}

/* Starts a container's variables: its image's and, unless it is a service, those that steps inherit. */
static void gather_env(wf_container *container, const wf_job_run *job)
{
    wf_arena *arena = &container->arena;
    wf_value *env = wf_map(arena);
    wf_set_text(arena, env, "PATH", USUAL_PATH);
    WF_EACH(entry, wf_value_get(container->image.config, "Env")) {
        const char *pair = wf_value_text(entry->value);
        const char *equals = strchr(pair, '=');
        if (equals)
            wf_set_text(arena, env, wf_strndup(arena, pair, (size_t)(equals - pair)), equals + 1);
    }
    if (container->role != WF_FOR_SERVICE) {
        WF_EACH(entry, job->config->machine_env) {
            if (!describes_this_machine(entry->key))
                wf_set(arena, env, entry->key, entry->value);
        }
    }
    wf_set_text(arena, env, "CI", "true");
    wf_set_text(arena, env, "GITHUB_ACTIONS", "true");
    container->env = env;
}

/* Says whether GitHub would have this container too, and would give it folders at fixed paths. */
static bool is_as_on_github(const wf_container *container, const wf_job_run *job)
{
    return container->role == WF_FOR_ACTION ||
           (container->role == WF_FOR_JOB && !job->places.stands_for_runner);
}

/* Says whether a path leads through a symbolic link, which a step may have put there. */
static bool has_link(wf_arena *arena, const char *path)
{
    return !wf_streq(wf_resolve_links(arena, path), path);
}

/* Mounts a folder of the job's, which it makes if it is missing. */
static int mount_job_folder(wf_mounts *mounts, const wf_container *container, const char *path,
                            const char *target, wf_error *err)
{
    const wf_job_run *job = container->job;
    if (container->in_job_engine) {
        WF_AUTO_FD int folder = wf_fs_open_folder(&job->place->fs, path);
        if (folder < 0)
            return wf_fail_errno(err, "make the folder %s", path);
        wf_mounts_add(mounts, WF_WRITABLE, path, target);
        return WF_OK;
    }
    const char *source = wf_job_host_path(mounts->arena, job, path);
    if (has_link(mounts->arena, source))
        return wf_fail(err, WF_EINVAL, "%s has become a link", source);
    WF_TRY(wf_make_folders(source, 0777, err));
    wf_mounts_add(mounts, WF_WRITABLE, source, target);
    return WF_OK;
}

/* Links the event's file from where GitHub has it. The job's engine makes no links, so for it the link is
 * made in the job's `folder`, which the container mounts. */
static void link_event(wf_mounts *mounts, const wf_container *container, const char *folder)
{
    const wf_job_run *job = container->job;
    const char *event = wf_value_text(wf_dig(job->contexts, "github.event_path"));
    if (!container->in_job_engine) {
        wf_mounts_add(mounts, WF_LINK, event, "/github/workflow/event.json");
        return;
    }
    WF_AUTO_FD int at = wf_fs_open(&job->place->fs, folder, O_PATH | O_DIRECTORY);
    if (symlinkat(event, at, "event.json") < 0) /* an earlier action has had it made */
        return;
}

/* Mounts the job's folders also at the paths that scripts written for GitHub count on. */
static int mount_as_on_github(wf_mounts *mounts, const wf_container *container, const wf_job_run *job,
                              wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const char *temp = wf_value_text(wf_dig(job->contexts, "runner.temp"));
    const char *workflow = wf_path_join(arena, temp, "_github_workflow");
    const struct {
        const char *source, *target;
        bool only_for_actions;
    } folders[] = {{wf_path_join(arena, temp, "_github_home"), "/github/home", false},
                   {workflow, "/github/workflow", false},
                   {job->view.work, "/__w", false},
                   {job->workspace, "/github/workspace", true},
                   {job->commands, "/github/file_commands", true},
                   {temp, "/github/runner_temp", true}};
    for (size_t i = 0; i < WF_COUNT(folders); i++) {
        if (!folders[i].only_for_actions || container->role == WF_FOR_ACTION)
            WF_TRY(mount_job_folder(mounts, container, folders[i].source, folders[i].target, err));
    }
    link_event(mounts, container, workflow);
    wf_set_text(arena, container->env, "HOME", "/github/home");
    return WF_OK;
}

/* Leases the devices for `--gpus`, so that two jobs cannot both have "all". */
static int lease_gpus(wf_container *container, const wf_step_ref *caller, wf_error *err)
{
    wf_arena *arena = &container->arena;
    wf_value *request = wf_object(arena);
    wf_set_text(arena, request, "kind", "cuda");
    double count;
    if (wf_parse_decimal(wf_span_of(container->options.gpus), &count))
        wf_set_number(arena, request, "count", count);
    else
        wf_set_text(arena, request, "count", "all");
    const wf_value *granted;
    if (wf_job_lease(&granted, arena, caller, &(wf_lease_options){.request = request}, err) < 0)
        return wf_wrap(err, "--gpus %s", container->options.gpus);
    container->devices = (wf_device_set){.kind = "cuda", .within = "", .ids = wf_value_get(granted, "ids")};
    wf_extend(arena, container->options.env, wf_value_get(granted, "env"));
    return WF_OK;
}

/* Gives a container devices that its job holds already. */
static void share_devices(wf_container *container, const wf_job_run *job, wf_device_set devices)
{
    wf_arena *arena = &container->arena;
    container->devices = devices;
    wf_extend(arena, container->env, wf_inventory_bind(arena, wf_session_devices(job->session), &devices));
}

/* Chooses a container's devices, and adds what it needs to use them. A service gets none without `--gpus`. */
static int add_devices(wf_box_spec *spec, wf_container *container, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_value *libraries = wf_array(&container->arena);
    const wf_container *own = job->places.container;
    bool wants_gpus = container->options.gpus != NULL;
    if (!container->devices.kind && job->lease && (container->role != WF_FOR_SERVICE || wants_gpus))
        share_devices(container, job, wf_device_set_of(job->lease));
    else if (wants_gpus && own && own->devices.kind)
        share_devices(container, job, own->devices);
    else if (wants_gpus)
        WF_TRY(lease_gpus(container, caller, err));
    spec->libraries = libraries;
    if (!container->devices.kind || container->in_job_engine) /* there, the relay adds them */
        return WF_OK;
    wf_device_access access = {.mounts = &spec->mounts, .env = container->env, .libraries = libraries};
    return wf_add_device_access(&access, job->session, &container->devices, err);
}

/* Gives an action in the job's engine the engine's socket, and what any action's container has of the job's
 * files: its folder, the folders that stand in for repositories, and the user's grants. */
static void mount_from_sandbox(wf_mounts *mounts, const wf_job_run *job)
{
    const wf_run_config *config = job->config;
    const wf_value *const lists[] = {config->folders, config->shares, config->mounts};
    for (size_t i = 0; i < WF_COUNT(lists); i++) {
        WF_EACH(entry, lists[i]) {
            const char *path = wf_value_text(entry->value);
            struct stat info;
            if (*path == '/' && path[1] && wf_fs_stat(&job->place->fs, path, true, &info) == 0)
                wf_mounts_add(mounts, WF_WRITABLE, path, NULL); /* no more so than for the job */
        }
    }
    wf_mounts_add(mounts, WF_WRITABLE, job->view.target, NULL);
    if (config->commands)
        wf_mounts_add(mounts, WF_WRITABLE, config->commands, NULL);
    wf_mounts_add(mounts, WF_WRITABLE, WF_DOCKER_SOCKET, "/var/run/docker.sock");
}

int wf_container_describe(wf_box_spec *spec, wf_container *container, const wf_step_ref *caller,
                          wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_arena *arena = &container->arena;
    const wf_value *flags =
        wf_container_engine_flags(&container->options, wf_container_gets_privileges(container, job));
    *spec = (wf_box_spec){.runtime = container->runtime,
                          .image = &container->image,
                          .layer = container->layer,
                          .mounts = {.arena = arena},
                          .shm_size = container->options.shm_size,
                          .needs_sudo = container->role == WF_FOR_JOB && job->places.stands_for_runner,
                          .user = container->options.user,
                          .hostname = container->options.hostname,
                          .groups = container->options.groups,
                          .job_folder = job->view.source,
                          .job_folder_target = job->view.target,
                          .flags = flags};
    if (!spec->user)
        spec->user = wf_get_text(container->image.config, "User");
    gather_env(container, job);
    WF_TRY(wf_give_network(spec, container, caller, err));
    bool sees_job = container->role != WF_FOR_SERVICE;
    if (sees_job && container->in_job_engine) {
        mount_from_sandbox(&spec->mounts, job);
    } else if (sees_job) {
        spec->commands = job->commands;
        spec->scripts = job->commands;
        spec->script_use = container->role == WF_FOR_JOB ? WF_SCRIPTS_OWN : WF_SCRIPTS_SHARED;
        WF_TRY(wf_mount_job(&spec->mounts, job, err));
    }
    if (container->role == WF_FOR_JOB)
        WF_TRY(wf_mount_nodejs(&spec->mounts, job->config, err));
    if (container->role == WF_FOR_JOB)
        WF_TRY(wf_tool_cache_mount(spec, job, err));
    if (is_as_on_github(container, job))
        WF_TRY(mount_as_on_github(&spec->mounts, container, job, err));
    if (spec->needs_sudo && wf_streq(job->view.target, WF_RUNNER_HOME) && !wf_find(container->env, "HOME"))
        wf_set_text(arena, container->env, "HOME", WF_RUNNER_HOME);
    if (sees_job && !container->in_job_engine) {
        const char *home = container->role == WF_FOR_JOB ? wf_get_text(container->env, "HOME") : NULL;
        WF_TRY(wf_mount_grants(&spec->mounts, job, home, false, err));
    }
    wf_mount_engines(&spec->mounts, container->env, job->config, true);
    WF_TRY(add_devices(spec, container, caller, err));
    if (spec->needs_sudo)
        wf_set_text(arena, container->env, "PATH",
                    wf_format(arena, "%s:" WF_BOX_TOOLS, wf_text_at(container->env, "PATH")));
    wf_extend(arena, container->env, container->options.env);
    WF_TRY(wf_mount_volumes(spec, container, job, err));
    if (container->role == WF_FOR_JOB)
        wf_lasting_caches_provide(spec, container->env, job);
    return WF_OK;
}

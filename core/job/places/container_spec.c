/* The variables, mounts and devices that a container's role calls for. */
#include "job/actions/internal.h"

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

/* Mounts the job's folders also at the paths that scripts written for GitHub count on. */
static int mount_as_on_github(wf_mounts *mounts, const wf_container *container, const wf_job_run *job,
                              wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const char *temp = wf_value_text(wf_dig(job->contexts, "runner.temp"));
    const struct {
        const char *source, *target;
        bool only_for_actions;
    } folders[] = {{wf_path_join(arena, temp, "_github_home"), "/github/home", false},
                   {wf_path_join(arena, temp, "_github_workflow"), "/github/workflow", false},
                   {job->view.work, "/__w", false},
                   {job->workspace, "/github/workspace", true},
                   {job->commands, "/github/file_commands", true},
                   {temp, "/github/runner_temp", true}};
    for (size_t i = 0; i < WF_COUNT(folders); i++) {
        const char *source = wf_job_host_path(arena, job, folders[i].source);
        if (folders[i].only_for_actions && container->role != WF_FOR_ACTION)
            continue;
        if (has_link(arena, source))
            return wf_fail(err, WF_EINVAL, "%s has become a link", source);
        WF_TRY(wf_make_folders(source, 0777, err));
        wf_mounts_add(mounts, WF_WRITABLE, source, folders[i].target);
    }
    wf_mounts_add(mounts, WF_LINK, wf_value_text(wf_dig(job->contexts, "github.event_path")),
                  "/github/workflow/event.json");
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
    if (!container->devices.kind)
        return WF_OK;
    wf_device_access access = {.mounts = &spec->mounts, .env = container->env, .libraries = libraries};
    return wf_add_device_access(&access, job->session, &container->devices, err);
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
    if (container->role != WF_FOR_SERVICE) {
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
    if (container->role != WF_FOR_SERVICE) {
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

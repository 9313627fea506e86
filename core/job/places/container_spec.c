/* The variables, mounts, network and devices that a container's role calls for. */
#include "job/actions/internal.h"
#include "process/subids.h"

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* The variables that describe this machine, and would be wrong in an image. */
#define LOCAL_VARIABLES                                                                                      \
    "PATH HOME USER LOGNAME SHELL TMPDIR LANG LANGUAGE PWD OLDPWD HOSTNAME SSL_CERT_FILE SSL_CERT_DIR "      \
    "CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS WFRUN_BIN WFRUN_HOME WFRUN_LEASES"

static void gather_env(wf_container *c, const wf_job_run *job)
{
    wf_arena *arena = &c->arena;
    c->env = wf_map(arena);
    wf_set_text(arena, c->env, "PATH", USUAL_PATH);
    WF_EACH(entry, wf_value_get(c->image.config, "Env")) {
        const char *pair = wf_value_text(entry->value), *equals = strchr(pair, '=');
        if (equals)
            wf_set_text(arena, c->env, wf_strndup(arena, pair, (size_t)(equals - pair)), equals + 1);
    }
    WF_EACH(entry, c->role == WF_FOR_SERVICE ? NULL : job->config->machine_env) {
        if (!wf_word_in(entry->key, LOCAL_VARIABLES) && !wf_starts_with(entry->key, "XDG_") &&
            !wf_starts_with(entry->key, "LC_") && !wf_starts_with(entry->key, "LD_"))
            wf_set(arena, c->env, entry->key, entry->value);
    }
    wf_set_text(arena, c->env, "CI", "true");
    wf_set_text(arena, c->env, "GITHUB_ACTIONS", "true");
}

static bool is_as_on_github(const wf_container *c, const wf_job_run *job)
{
    return c->role == WF_FOR_ACTION || (c->role == WF_FOR_JOB && !job->places.stands_for_runner);
}

/* Everything is at its usual path. These are the others that scripts written for GitHub count on. */
static int mount_as_on_github(wf_mounts *mounts, const wf_container *c, const wf_job_run *job, wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const char *temp = wf_value_text(wf_dig(job->contexts, "runner.temp")),
               *work = wf_path_parent(arena, temp);
    const char *const links[][2] = {{wf_path_join(arena, temp, "_github_home"), "/github/home"},
                                    {wf_path_join(arena, temp, "_github_workflow"), "/github/workflow"},
                                    {work, "/__w"},
                                    {job->workspace, "/github/workspace"},
                                    {job->commands, "/github/file_commands"},
                                    {temp, "/github/runner_temp"}};
    for (size_t i = 0; i < (c->role == WF_FOR_ACTION ? WF_COUNT(links) : 3); i++) {
        if (!wf_streq(wf_resolve_links(arena, links[i][0]), links[i][0]))
            return wf_fail(err, WF_EINVAL, "%s has become a link", links[i][0]);
        WF_TRY(wf_make_folders(links[i][0], 0777, err));
        wf_mounts_add(mounts, WF_WRITABLE, links[i][0], links[i][1]);
    }
    wf_mounts_add(mounts, WF_LINK, wf_value_text(wf_dig(job->contexts, "github.event_path")),
                  "/github/workflow/event.json");
    wf_set_text(arena, c->env, "HOME", "/github/home");
    return WF_OK;
}

/* `--gpus` becomes a lease, so that two jobs cannot both have "all". */
static int lease_gpus(wf_container *c, const wf_step_ref *caller, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_value *request = wf_object(arena);
    const wf_value *granted;
    double count;
    wf_set_text(arena, request, "kind", "cuda");
    wf_set(arena, request, "count",
           wf_parse_decimal(wf_span_of(c->options.gpus), &count) ? wf_number(arena, count)
                                                                 : wf_string(arena, "all"));
    if (wf_job_lease(&granted, arena, caller, &(wf_lease_options){.request = request}, err) < 0)
        return wf_wrap(err, "--gpus %s", c->options.gpus);
    c->devices = (wf_device_set){"cuda", "", wf_value_get(granted, "ids")};
    wf_extend(arena, c->options.env, wf_value_get(granted, "env"));
    return WF_OK;
}

static int add_devices(wf_box_spec *spec, wf_container *c, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_value *libraries = wf_array(&c->arena);
    const wf_container *own = job->places.container;
    if (!c->devices.kind && job->lease && (c->role != WF_FOR_SERVICE || c->options.gpus)) {
        c->devices = wf_device_set_of(job->lease);
        wf_extend(&c->arena, c->env,
                  wf_inventory_bind(&c->arena, wf_session_devices(job->session), &c->devices));
    } else if (c->options.gpus && own && own->devices.kind) {
        c->devices = own->devices;
        wf_extend(&c->arena, c->env,
                  wf_inventory_bind(&c->arena, wf_session_devices(job->session), &c->devices));
    } else if (c->options.gpus) {
        WF_TRY(lease_gpus(c, caller, err));
    }
    spec->libraries = libraries;
    return c->devices.kind ? wf_add_device_access(&(wf_device_access){&spec->mounts, c->env, libraries},
                                                  job->session, &c->devices, err)
                           : WF_OK;
}

static wf_network *network_for(wf_container *c, wf_job_run *job)
{
    wf_job_places *places = &job->places;
    const char *asked = c->options.network;
    bool offline = job->config->net.offline;
    if (c->role == WF_FOR_JOB)
        return places->is_in_network ? &places->network : NULL;
    if (c->role == WF_FOR_SERVICE ||
        (places->has_network && (!asked || (offline && wf_streq(asked, "host")))))
        return &places->network;
    c->network.loopback_only = offline || wf_streq(asked, "none");
    return offline || (asked ? !wf_streq(asked, "host") : c->runtime != WF_BUILTIN) ? &c->network : NULL;
}

static const char *hosts_for(wf_container *c, const wf_job_run *job, const wf_network *network)
{
    WF_AUTO_BUF wf_buf lines = {0};
    const char *services = network != &c->network ? wf_service_hosts(&c->arena, &job->places) : NULL;
    wf_buf_puts(&lines, services ? services : "");
    WF_EACH(entry, c->options.hosts) {
        const char *pair = wf_value_text(entry->value);
        size_t length = strcspn(pair, ":=");
        const char *address = pair + length + (pair[length] != '\0');
        wf_buf_printf(&lines, "%s %.*s\n", wf_streq(address, "host-gateway") ? "127.0.0.1" : address,
                      (int)length, pair);
    }
    return lines.len ? wf_buf_keep(&lines, &c->arena) : NULL;
}

/* Offline nothing can be downloaded again, so the shared cache's versions show in `own`, for reading. */
static int show_shared_tools(wf_mounts *mounts, const char *shared, const char *own, wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const wf_value *tools = wf_names_in(arena, shared);
    WF_EACH(tool, tools) {
        const char *folder = wf_path_join(arena, shared, wf_value_text(tool->value)),
                   *place = wf_path_join(arena, own, wf_value_text(tool->value));
        const wf_value *versions = wf_names_in(arena, folder);
        WF_EACH(version, wf_streq(wf_resolve_links(arena, place), place) ? versions : NULL) {
            const char *path = wf_path_join(arena, folder, wf_value_text(version->value));
            if (!wf_streq(wf_resolve_links(arena, path), path) ||
                (!wf_exists(wf_path_join(arena, path, "x64.complete")) &&
                 !wf_exists(wf_path_join(arena, path, "arm64.complete"))))
                continue;
            WF_TRY(wf_make_folders(place, 0755, err));
            wf_mounts_add(mounts, WF_READ_ONLY, path, NULL);
        }
    }
    return WF_OK;
}

/* The shared tool cache is closed to other users, so such a one gets a cache that is lent with the job's
 * folder. */
static int mount_own_tools(wf_box_spec *spec, const wf_job_run *job, wf_error *err)
{
    wf_arena *arena = spec->mounts.arena;
    const char *user = spec->user ? wf_strndup(arena, spec->user, strcspn(spec->user, ":")) : "";
    if (!*user || wf_word_in(user, "0 root") || (spec->runtime == WF_BUILTIN && wf_id_count() == 1))
        return WF_OK;
    const char *folder = wf_path_join(arena, job->folder, "_tool");
    if (!wf_streq(wf_resolve_links(arena, folder), folder))
        return wf_fail(err, WF_EINVAL, "%s has become a link", folder);
    WF_TRY(wf_make_folders(folder, 0755, err));
    const char *shared = wf_path_join(arena, job->config->tools_parent, "tools");
    wf_mounts_add(&spec->mounts, WF_WRITABLE, folder, shared);
    return job->config->net.offline ? show_shared_tools(&spec->mounts, shared, folder, err) : WF_OK;
}

int wf_container_describe(wf_box_spec *spec, wf_container *c, const wf_step_ref *caller, wf_error *err)
{
    wf_job_run *job = caller->job;
    wf_arena *arena = &c->arena;
    wf_value *flags = wf_array(arena);
    wf_network *network = network_for(c, job);
    wf_extend(arena, flags, c->options.hints);
    wf_extend(arena, flags, c->options.limits);
    wf_extend(arena, flags, c->options.privileges);
    *spec = (wf_box_spec){c->runtime,
                          &c->image,
                          c->layer,
                          {arena},
                          network,
                          hosts_for(c, job, network),
                          c->options.shm_size,
                          .needs_sudo = c->role == WF_FOR_JOB && job->places.stands_for_runner,
                          .user = c->options.user ? c->options.user : wf_get_text(c->image.config, "User"),
                          .hostname = c->options.hostname,
                          .groups = c->options.groups,
                          .job_folder = job->folder,
                          .flags = flags};
    gather_env(c, job);
    if (c->role != WF_FOR_SERVICE) {
        spec->commands = spec->scripts = job->commands;
        spec->script_use = c->role == WF_FOR_JOB ? WF_SCRIPTS_OWN : WF_SCRIPTS_SHARED;
        wf_mount_job(&spec->mounts, job);
        WF_TRY(mount_own_tools(spec, job, err));
    }
    if (c->role == WF_FOR_JOB)
        WF_TRY(wf_mount_nodejs(&spec->mounts, job->config, err));
    if (is_as_on_github(c, job))
        WF_TRY(mount_as_on_github(&spec->mounts, c, job, err));
    wf_mount_engines(&spec->mounts, c->env, job->config, true);
    WF_TRY(add_devices(spec, c, caller, err));
    if (spec->needs_sudo)
        wf_set_text(arena, c->env, "PATH", wf_format(arena, "%s:" WF_BOX_TOOLS, wf_text_at(c->env, "PATH")));
    wf_extend(arena, c->env, c->options.env);
    return wf_mount_volumes(spec, c, job, err);
}

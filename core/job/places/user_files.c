/* Mounts the user's toolchains in a job's sandbox, and adapts the job's variables to what it then sees. */
#include "job/places/user_files.h"

#include "base/digest.h"
#include "container/sandbox/system.h"
#include "job/internal.h"

/* The variables that send programs to the user's own folders, which a job must not follow even into a grant.
 */
#define PERSONAL_VARIABLES                                                                                   \
    "TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR XDG_BIN_HOME"
/* Those that are of no use, or do harm, where they name what the sandbox hides. So is any *_HOME. */
#define TOOL_VARIABLES                                                                                       \
    "TMP TEMP OLDPWD GOPATH GOBIN GOCACHE GOMODCACHE GOROOT VIRTUAL_ENV CONDA_PREFIX CONDA_EXE "             \
    "MAMBA_ROOT_PREFIX PYTHONUSERBASE PYTHONSTARTUP PIP_CACHE_DIR UV_CACHE_DIR NPM_CONFIG_PREFIX "           \
    "NPM_CONFIG_CACHE CARGO_TARGET_DIR CCACHE_DIR SCCACHE_DIR SSH_AUTH_SOCK XAUTHORITY BASH_ENV ENV"

/* Shows wfrun's own program, and the certificates that the user's variables name. A single file is shown
 * wherever it is. */
static void find_named_files(wf_user_files *files)
{
    static const char *const variables[] = {"WFRUN_BIN",      "SSL_CERT_FILE",      "SSL_CERT_DIR",
                                            "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"};
    for (size_t i = 0; i < WF_COUNT(variables); i++) {
        const char *value = wf_text_at(files->inherited, variables[i]);
        for (wf_span rest = wf_span_of(value), entry; wf_split(&rest, ':', &entry);) {
            const char *path = wf_strndup(files->arena, entry.ptr, entry.len);
            if (wf_exists(value)) /* a name may hold a colon */
                path = value;
            struct stat info;
            if (wf_show_path(files, WF_READ_ONLY, path) || stat(path, &info) < 0 || !S_ISREG(info.st_mode))
                continue;
            const char *real = wf_follow_links(&files->shown, path);
            if (real)
                wf_mounts_add(&files->shown, WF_READ_ONLY, real, NULL);
        }
    }
}

/* Drops the mounts and links that the system or another mount has already. */
static wf_mounts without_repeats(const wf_user_files *files)
{
    wf_mounts needed = {.arena = files->arena};
    for (size_t i = 0; i < files->shown.count; i++) {
        const wf_mount *mount = &files->shown.items[i];
        if (wf_is_system_path(files, mount->target) || wf_mounts_cover(&needed, WF_LAYERED, mount->target))
            continue;
        if (mount->kind == WF_LAYERED || !wf_mounts_cover(&needed, WF_READ_ONLY, mount->target))
            wf_mounts_add(&needed, mount->kind, mount->source, mount->target);
    }
    return needed;
}

/* Only the user's own variables count here, and not those of --env, which a repository can set too. */
static const wf_user_files *find_user_files(wf_arena *arena, const wf_run_config *config)
{
    wf_user_files *files = WF_NEW(arena, wf_user_files);
    if (!files)
        return NULL;
    wf_value *env = wf_object_clone(arena, config->net.env);
    wf_extend(arena, env, config->machine_env);
    *files = (wf_user_files){.arena = arena,
                             .env = env,
                             .inherited = config->machine_env,
                             .checkout = wf_real_path(arena, config->root),
                             .state = wf_real_path(arena, config->store.state),
                             .cache = wf_real_path(arena, config->store.cache),
                             .system = wf_system_folders(arena),
                             .shown = {.arena = arena},
                             .credentials = wf_map(arena),
                             .variables = wf_map(arena),
                             .home_files = wf_map(arena),
                             .home_links = wf_map(arena),
                             .programs = wf_map(arena),
                             .visited = wf_map(arena)};
    const char *home = wf_real_path(arena, wf_text_at(env, "HOME"));
    /* The accounts of services may have a system folder as their home. */
    if (*home == '/' && !wf_find(files->system, home) && !wf_word_in(home, "/ /usr/bin /usr/sbin /usr/lib"))
        files->home = home;
    wf_find_version_managers(files);
    wf_find_toolchains(files);
    find_named_files(files);
    files->shown = without_repeats(files);
    return arena->failed ? NULL : files;
}

const wf_user_files *wf_user_files_of(const wf_job_run *job)
{
    wf_user_files_cache *cache = wf_session_user_files(job->session);
    pthread_mutex_lock(&cache->lock);
    if (!cache->found) {
        wf_arena_free(&cache->arena);
        cache->found = find_user_files(&cache->arena, job->config);
    }
    const wf_user_files *files = cache->found;
    pthread_mutex_unlock(&cache->lock);
    return files;
}

/* Gives a text that the program which reads a file of this name takes for no settings at all. */
static const char *empty_settings(const char *path)
{
    if (wf_ends_with(path, ".xml"))
        return "<settings/>\n";
    if (wf_ends_with(path, ".json") || wf_ends_with(path, "conda-meta/state"))
        return "{}\n";
    return "";
}

int wf_cover_path(wf_mounts *mounts, const wf_job_run *job, const char *path, wf_error *err)
{
    if (wf_is_folder(path)) {
        wf_mounts_add(mounts, WF_SCRATCH, "mode=755", path);
        return WF_OK;
    }
    wf_arena *arena = mounts->arena;
    const char *folder = wf_path_join(arena, job->places.layers, "volumes");
    const char *empty = wf_format(arena, "%s/empty-%s", folder, wf_digest_name(arena, path));
    WF_TRY(wf_make_folders(folder, 0700, err));
    if (!wf_exists(empty))
        WF_TRY(wf_write_file(empty, wf_span_of(empty_settings(path)), err));
    wf_mounts_add(mounts, WF_WRITABLE, empty, path);
    return WF_OK;
}

/* Tells whether an absolute path of this machine leads to nothing in the sandbox. */
static bool is_hidden(wf_arena *arena, const wf_user_files *files, const wf_job_run *job, const char *path)
{
    const char *real = wf_resolve_links(arena, wf_path_resolve(arena, "/", path));
    return !wf_is_shown(files, real) && !wf_is_granted(arena, job, real, false);
}

static const char *without_hidden_entries(wf_arena *arena, const wf_user_files *files, const wf_job_run *job,
                                          const char *path)
{
    const char *users = wf_format(arena, ":%s:", wf_text_at(files->inherited, "PATH"));
    WF_AUTO_BUF wf_buf kept = {0};
    for (wf_span rest = wf_span_of(path), entry; wf_split(&rest, ':', &entry);) {
        const char *folder = wf_strndup(arena, entry.ptr, entry.len);
        bool is_users = *folder == '/' && !wf_path_within(WF_RUNNER_HOME, folder) &&
                        strstr(users, wf_format(arena, ":%s:", folder));
        if (!is_users || !is_hidden(arena, files, job, folder))
            wf_buf_printf(&kept, "%s%s", kept.len ? ":" : "", folder);
    }
    return wf_buf_keep(&kept, arena);
}

static bool is_dropped(wf_arena *arena, const wf_user_files *files, const wf_job_run *job, const char *name,
                       const char *value)
{
    if (!wf_streq(value, wf_get_text(files->inherited, name)))
        return false; /* the sandbox has set it */
    if (wf_word_in(name, PERSONAL_VARIABLES))
        return true;
    bool names_tool_folder = wf_word_in(name, TOOL_VARIABLES) || wf_ends_with(name, "_HOME");
    return names_tool_folder && *value == '/' && is_hidden(arena, files, job, value);
}

static void adapt_variables(wf_value *env, wf_arena *arena, const wf_user_files *files, const wf_job_run *job)
{
    wf_value *kept = wf_map(arena);
    WF_EACH(variable, env) {
        if (!is_dropped(arena, files, job, variable->key, wf_value_text(variable->value)))
            wf_set(arena, kept, variable->key, variable->value);
    }
    wf_extend(arena, kept, files->variables);
    wf_set_text(arena, kept, "PATH", without_hidden_entries(arena, files, job, wf_text_at(env, "PATH")));
    if (env && kept)
        *env = *kept;
}

/* Tells whether a folder of programs that jobs are to have lies at or below a path. */
static bool holds_programs(const wf_user_files *files, const char *real)
{
    WF_EACH(folder, files->visited) {
        if (wf_path_within(real, wf_value_text(folder->value)))
            return true;
    }
    return false;
}

int wf_show_user_files(wf_mounts *mounts, wf_value *env, const wf_job_run *job, wf_error *err)
{
    wf_arena *arena = mounts->arena;
    const wf_user_files *files = wf_user_files_of(job);
    if (!files)
        return wf_fail(err, WF_ESYSTEM, "ran out of memory or file descriptors while looking for toolchains");
    for (size_t i = 0; i < files->shown.count; i++) {
        const wf_mount *mount = &files->shown.items[i];
        if (!wf_is_granted(arena, job, mount->target, false))
            wf_mounts_add(mounts, mount->kind, mount->source, mount->target);
    }
    WF_EACH(file, files->credentials) {
        if (wf_is_shown(files, file->key) && !holds_programs(files, file->key) &&
            !wf_is_granted(arena, job, file->key, false))
            WF_TRY(wf_cover_path(mounts, job, file->key, err));
    }
    WF_EACH(link, files->home_links) {
        const char *path = wf_path_join(arena, WF_RUNNER_HOME, link->key);
        if (!wf_streq(path, wf_value_text(link->value)))
            wf_mounts_add(mounts, WF_LINK, wf_value_text(link->value), path);
    }
    WF_EACH(file, files->home_files)
        WF_TRY(
            wf_add_home_file(mounts, job, WF_RUNNER_HOME, file->key, wf_value_span(file->value), 0644, err));
    WF_TRY(wf_mount_grants(mounts, job, WF_RUNNER_HOME, true, err));
    adapt_variables(env, arena, files, job);
    return WF_OK;
}

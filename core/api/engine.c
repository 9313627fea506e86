/* An engine's life, and what it knows of the repository and the user. */
#include "api/internal.h"

#include "base/api_scope.h"
#include "git/repo_info.h"
#include "job/actions/extension.h"
#include "process/place.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

const char *wf_version(void)
{
    return WF_VERSION;
}

/* Sets the login and HOME, from the user database where the environment lacks them. */
static void read_user(wf_engine *engine, wf_value *environment)
{
    wf_arena *arena = &engine->arena;
    engine->login = wf_get_text(environment, "USER");
    if (!engine->login)
        engine->login = wf_get_text(environment, "LOGNAME");
    bool has_home = *wf_text_at(environment, "HOME");
    struct passwd entry;
    struct passwd *found = NULL;
    char storage[4096];
    if ((!engine->login || !has_home) && !arena->failed)
        getpwuid_r(geteuid(), &entry, storage, sizeof storage, &found);
    if (!engine->login)
        engine->login = found ? wf_strdup(arena, found->pw_name) : "local";
    if (!has_home)
        wf_set_text(arena, environment, "HOME", found ? wf_strdup(arena, found->pw_dir) : "/");
}

static void read_environment(wf_engine *engine, const char *const *list)
{
    wf_arena *arena = &engine->arena;
    if (!list)
        list = (const char *const *)environ;
    wf_value *environment = wf_variable_map(arena, list);
    read_user(engine, environment);
    if (!wf_find(environment, "PATH"))
        wf_set_text(arena, environment, "PATH",
                    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    engine->config_home = wf_text_at(environment, "XDG_CONFIG_HOME");
    if (*engine->config_home != '/')
        engine->config_home = wf_path_join(arena, wf_text_at(environment, "HOME"), ".config");
    engine->environment = environment;
}

static const wf_value *make_info(wf_engine *engine)
{
    wf_arena *arena = &engine->arena;
    wf_value *info = wf_object(arena);
    wf_set_text(arena, info, "directory", engine->cwd);
    wf_set_text(arena, info, "root", engine->root);
    wf_set(arena, info, "is_repository", wf_bool(engine->is_repository));
    wf_set_text(arena, info, "state", engine->store.state);
    wf_set_number(arena, info, "log_limit", (double)engine->settings.log_limit);
    return info;
}

static int init_engine(wf_engine *engine, const wf_engine_options *options, wf_error *err)
{
    wf_arena *arena = &engine->arena;
    const char *directory = options->directory ? options->directory : ".";
    char real[PATH_MAX];
    WF_AUTO_FD int opened = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (opened < 0 || !realpath(directory, real))
        return wf_fail_errno(err, "enter %s", options->directory ? directory : "the current folder");
    engine->cwd = wf_strdup(arena, real);
    engine->root = wf_git_find_root(arena, engine->cwd);
    engine->is_repository = engine->root != NULL;
    if (!engine->is_repository)
        engine->root = engine->cwd;
    if (options->program && strchr(options->program, '/')) /* steps run in other folders */
        engine->program = wf_path_resolve(arena, engine->cwd, options->program);
    else
        engine->program = wf_strdup(arena, options->program);
    read_environment(engine, options->environment);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_store_locate(&engine->store, arena, engine->environment, engine->cwd, err));
    if (wf_settings_read(engine, err) < 0 && !arena->failed)
        return wf_error_code(err);
    engine->info = make_info(engine);
    return wf_arena_check(arena, err);
}

int wf_engine_new(wf_engine **out, const wf_engine_options *options, wf_error *err)
{
    static const wf_engine_options defaults = {.version = WF_ENGINE_OPTIONS_VERSION};
    WF_ENTER(err);
    WF_NEED(err, out);
    if (!options)
        options = &defaults;
    if (options->version != WF_ENGINE_OPTIONS_VERSION)
        return wf_fail(err, WF_EINVAL, "wf_engine_options has the unknown version %u", options->version);
    wf_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return wf_fail_memory(err);
    int status = init_engine(wf_engine_keep(engine), options, err);
    if (status < 0)
        wf_engine_free(engine);
    else
        *out = engine;
    return status;
}

const wf_value *wf_engine_info(const wf_engine *engine)
{
    return engine ? engine->info : NULL;
}

wf_engine *wf_engine_keep(wf_engine *engine)
{
    atomic_fetch_add(&engine->users, 1);
    return engine;
}

void wf_engine_free(wf_engine *engine)
{
    if (!engine || atomic_fetch_sub(&engine->users, 1) > 1)
        return;
    wf_extension *extension = atomic_load(&engine->extensions);
    while (extension) {
        wf_extension *next = extension->next;
        free(extension);
        extension = next;
    }
    wf_arena_free(&engine->arena);
    free(engine);
}

const char *wf_engine_cwd(const wf_engine *engine)
{
    return engine->cwd;
}

const char *wf_engine_root(const wf_engine *engine)
{
    return engine->root;
}

bool wf_engine_is_repository(const wf_engine *engine)
{
    return engine->is_repository;
}

const wf_value *wf_engine_environment(const wf_engine *engine)
{
    return engine->environment;
}

const char *wf_engine_login(const wf_engine *engine)
{
    return engine->login;
}

const char *wf_engine_config_home(const wf_engine *engine)
{
    return engine->config_home;
}

const char *wf_engine_program(const wf_engine *engine)
{
    return engine->program;
}

const wf_store *wf_engine_store(const wf_engine *engine)
{
    return &engine->store;
}

const wf_settings *wf_engine_settings(const wf_engine *engine)
{
    return &engine->settings;
}

bool wf_engine_is_guarded(const wf_engine *engine)
{
    return engine->is_guarded;
}

void wf_engine_set_guarded(wf_engine *engine, bool is_guarded)
{
    engine->is_guarded = is_guarded;
}

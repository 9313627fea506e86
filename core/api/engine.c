#include "api/engine.h"

#include "git/facts.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static void read_environment(wf_engine *engine, const char *const *list)
{
    wf_arena *arena = &engine->arena;
    wf_value *environment = wf_map(arena);
    for (; list && *list; list++) {
        const char *equals = strchr(*list, '=');
        if (equals && equals != *list)
            wf_set_text(arena, environment, wf_strndup(arena, *list, (size_t)(equals - *list)),
                        wf_strdup(arena, equals + 1));
    }
    engine->login = wf_get_text(environment, "USER") ? wf_get_text(environment, "USER")
                                                     : wf_get_text(environment, "LOGNAME");
    struct passwd entry, *found = NULL;
    char storage[4096];
    if (!engine->login || !*wf_text_at(environment, "HOME"))
        getpwuid_r(geteuid(), &entry, storage, sizeof storage, &found);
    engine->login = engine->login ? engine->login : found ? wf_strdup(arena, found->pw_name) : "local";
    if (!*wf_text_at(environment, "HOME"))
        wf_set_text(arena, environment, "HOME", found ? wf_strdup(arena, found->pw_dir) : "/");
    if (!wf_find(environment, "PATH"))
        wf_set_text(arena, environment, "PATH",
                    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    const char *config = wf_text_at(environment, "XDG_CONFIG_HOME");
    engine->config_home =
        *config == '/' ? config : wf_path_join(arena, wf_text_at(environment, "HOME"), ".config");
    engine->environment = environment;
}

static int fill(wf_engine *engine, const wf_engine_options *options, wf_error *err)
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
    engine->root = engine->root ? engine->root : engine->cwd;
    engine->program = wf_strdup(arena, options->program);
    read_environment(engine, options->environment ? options->environment : (const char *const *)environ);
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_store_locate(&engine->store, arena, engine->environment, engine->cwd, err));
    return wf_settings_read(engine, err);
}

int wf_engine_new(wf_engine **out, const wf_engine_options *options, wf_error *err)
{
    static const wf_engine_options defaults = {WF_ENGINE_OPTIONS_VERSION};
    options = options ? options : &defaults;
    if (options->version != WF_ENGINE_OPTIONS_VERSION)
        return wf_fail(err, WF_EINVAL, "wf_engine_options has the unknown version %u", options->version);
    wf_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return wf_fail_memory(err);
    int status = fill(engine, options, err);
    if (status < 0)
        wf_engine_free(engine);
    else
        *out = engine;
    return status;
}

void wf_engine_free(wf_engine *engine)
{
    if (engine)
        wf_arena_free(&engine->arena);
    free(engine);
}

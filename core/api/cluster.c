#include "api/cluster.h"

#include "cluster/submit.h"

#include <sys/resource.h>

/* Enough to keep a small cluster busy, and few enough for a login node and a site's limits. */
enum { USUAL_QUEUE = 64 };

/* The node reads no settings and no value file, so that it need not see the repository or the user's home. */
static const wf_value *describe(wf_request *request, const char *path)
{
    wf_arena *arena = &request->arena;
    const wf_engine *engine = request->engine;
    const wf_executor *executor = request->setup.cluster->executor;
    wf_value *about = wf_map(arena);
    wf_set_text(arena, about, "cwd", engine->cwd);
    wf_set_text(arena, about, "root", engine->root);
    wf_set_text(arena, about, "state", engine->store.state);
    wf_set_text(arena, about, "cache", engine->store.cache);
    wf_set(arena, about, "environment", engine->environment);
    wf_set_text(arena, about, "path", wf_strdup(arena, path));
    wf_set(arena, about, "only_jobs", request->given.jobs);
    wf_set(arena, about, "allow_lua", wf_bool(request->loader.allow_lua));
    wf_set(arena, about, "is_guarded", wf_bool(request->loader.is_guarded));
    wf_set_text(arena, about, "program", executor->program);
    wf_set_text(arena, about, "workspaces", executor->workspaces);
    return about;
}

/* The file as it was loaded, since a node may not see the links that led to it. */
static const char *whole_path(wf_request *request, const char *path)
{
    wf_arena *arena = &request->arena;
    const char *whole = wf_path_resolve(arena, request->engine->cwd, path);
    return wf_path_join(arena, wf_real_path(arena, wf_path_parent(arena, whole)), wf_path_name(whole));
}

/* Slurm's commands get a few of the user's variables by name, and none of those may be a secret. */
static const wf_value *without_secrets(wf_request *request)
{
    wf_value *env = wf_map(&request->arena);
    WF_EACH(variable, request->engine->environment) {
        if (!wf_streq(wf_get_text(request->given.secrets, variable->key), wf_value_text(variable->value)))
            wf_set(&request->arena, env, variable->key, variable->value);
    }
    return env;
}

static unsigned queue_bound(wf_request *request)
{
    enum { EACH_JOB = 6, RESERVED = 100 }; /* descriptors */
    wf_setup *setup = &request->setup;
    unsigned wanted =
        request->parallel || request->engine->settings.names_parallel ? setup->parallel : USUAL_QUEUE;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur >= (rlim_t)wanted * EACH_JOB + RESERVED)
        return wanted;
    unsigned most =
        files.rlim_cur < RESERVED + EACH_JOB ? 1 : (unsigned)(files.rlim_cur - RESERVED) / EACH_JOB;
    wf_emit_message(&setup->events, setup->masker, "notice",
                    "at most %u jobs are queued at once; a higher `ulimit -n` allows more", most);
    return most;
}

int wf_request_open_executor(wf_request *request, const char *path, wf_error *err)
{
    const wf_engine *engine = request->engine;
    wf_setup *setup = &request->setup;
    if (!request->executor || wf_streq(request->executor, "local"))
        return WF_OK;
    if (!engine->program)
        return wf_fail(
            err, WF_EINVAL,
            "the executor '%s' starts the wfrun program on each node, but the engine's options name no "
            "`program`",
            request->executor);
    if (setup->debugger.on_failure || wf_value_count(setup->debugger.breaks))
        return wf_fail(
            err, WF_EINVAL,
            "--break and --shell-on-failure need the job on this machine. Add --executor local, or open a "
            "failed job with `wfrun shell`");
    wf_executor_options options = {request->executor, engine->settings.slurm, without_secrets(request),
                                   wf_path_resolve(&request->arena, engine->cwd, engine->program),
                                   &request->cancel};
    if (!(setup->cluster = WF_NEW(&request->arena, wf_cluster)))
        return wf_fail_memory(err);
    WF_TRY(wf_executor_open(&setup->cluster->executor, &options, err));
    setup->cluster->most = queue_bound(request);
    setup->cluster->about = describe(request, whole_path(request, path));
    return wf_arena_check(&request->arena, err);
}

/* Opens the executor that --executor names, for a run whose jobs go to a cluster. */
#include "api/internal.h"

#include "cluster/submit.h"

/* How many jobs are submitted at once by default: enough to keep a small cluster busy, and few enough for a
 * login node and a site's limits. */
enum { DEFAULT_QUEUE_LIMIT = 64 };

/* Describes the engine and the request for a worker. That reads no settings and no value file, so that its
 * node need not see the repository or the user's home. */
static wf_value *describe(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_engine *engine = request->engine;
    const wf_schedule_input *input = &request->config.input;
    wf_value *about = wf_map(arena);
    wf_set_text(arena, about, "cwd", engine->cwd);
    wf_set_text(arena, about, "root", engine->root);
    wf_set_text(arena, about, "state", engine->store.state);
    wf_set_text(arena, about, "cache", engine->store.cache);
    wf_set(arena, about, "environment", engine->environment);
    /* The path is the one that was loaded, since a node may not see the links that led to it. */
    wf_set_text(arena, about, "path", input->workflow->path);
    if (input->workflow->is_set)
        wf_set(arena, about, "workflows", request->workflows);
    wf_set(arena, about, "only_jobs", input->selection.jobs);
    wf_set(arena, about, "allow_lua", wf_bool(request->loader.allow_lua));
    wf_set(arena, about, "is_guarded", wf_bool(request->loader.is_guarded));
    return about;
}

/* Gives the user's environment without the secrets, since Slurm's commands get a few of its variables by
 * name. */
static const wf_value *without_secrets(wf_request *request)
{
    wf_value *env = wf_map(&request->arena);
    WF_EACH(variable, request->engine->environment) {
        if (!wf_streq(wf_get_text(request->given.secrets, variable->key), wf_value_text(variable->value)))
            wf_set(&request->arena, env, variable->key, variable->value);
    }
    return env;
}

int wf_request_open_executor(wf_request *request, wf_error *err)
{
    const wf_engine *engine = request->engine;

    if (!request->executor || wf_streq(request->executor, "local"))
        return WF_OK;
    if (!engine->program)
        return wf_fail(
            err, WF_EINVAL,
            "the executor '%s' starts the wfrun program on each node, but the engine's options name no "
            "`program`",
            request->executor);
    if (request->config.debugger.on_failure || wf_value_count(request->config.debugger.breaks))
        return wf_fail(
            err, WF_EINVAL,
            "--break and --shell-on-failure need the job on this machine. Add --executor local, or open a "
            "failed job with `wfrun shell`");
    bool names_parallel = request->parallel || engine->settings.names_parallel;
    wf_cluster_options options = {
        .executor = {.name = request->executor,
                     .settings = engine->settings.slurm,
                     .env = without_secrets(request),
                     .program = wf_path_resolve(&request->arena, engine->cwd, engine->program),
                     .stop = &request->cancel},
        .queue_limit = names_parallel ? request->config.parallel : DEFAULT_QUEUE_LIMIT,
        .about = describe(request)};
    request->config.has_cluster = true;
    return wf_cluster_open(&request->cluster, &request->arena, request->session, &options, err);
}

/* Where a step's commands run, and the variables and PATH that they get. */
#include "job/context_parts.h"

/* Gives a PATH with the folders from GITHUB_PATH before it, latest first. */
static const char *with_added_paths(const wf_step_sequence *sequence, wf_arena *arena, const char *path)
{
    WF_AUTO_BUF wf_buf all = {0};
    for (size_t left = wf_value_count(sequence->paths); left > 0; left--) {
        wf_buf_puts(&all, wf_value_text(wf_value_at(sequence->paths, left - 1)));
        if (left > 1 || *path)
            wf_buf_putc(&all, ':');
    }
    wf_buf_puts(&all, path);
    return wf_buf_keep(&all, arena);
}

const char *wf_step_tool_path(const wf_step_run *run, wf_arena *arena)
{
    return with_added_paths(run->sequence, arena, run->job->places.tool_path);
}

/* Keeps calls to the job's own server away from a proxy, which could not reach it. Programs differ in which
 * of the two variables they read first, so both get the address. */
static void exempt_loopback_from_proxy(wf_arena *arena, wf_value *env)
{
    static const char *const names[] = {"no_proxy", "NO_PROXY"};
    if (!wf_value_count(wf_pick(arena, env, WF_PROXY_VARIABLES)))
        return;
    const char *const lists[] = {wf_text_at(env, names[0]), wf_text_at(env, names[1])};
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        const char *list = *lists[i] ? lists[i] : lists[1 - i];
        if (!wf_streq(list, "*") && !strstr(wf_format(arena, ",%s,", list), ",127.0.0.1,"))
            list = wf_format(arena, "%s%s127.0.0.1", list, *list ? "," : "");
        wf_set_text(arena, env, names[i], list);
    }
}

/* Has make remove what a failed recipe has half written, which the next warm run would take for finished. */
static void delete_failed_targets(wf_arena *arena, wf_value *env)
{
    const char *flags = wf_text_at(env, "GNUMAKEFLAGS");
    wf_set_text(arena, env, "GNUMAKEFLAGS",
                wf_format(arena, "%s%s--eval=.DELETE_ON_ERROR:", flags, *flags ? " " : ""));
}

/* Makes a step's exec context in a place whose commands start from the variables `inherited`. */
static wf_exec_context exec_context_in(wf_step_run *run, wf_arena *arena, wf_place *place,
                                       const wf_value *inherited)
{
    static const struct {
        const char *variable, *key;
    } from_github[] = {{"GITHUB_ACTION", "action"},
                       {"GITHUB_ACTION_PATH", "action_path"},
                       {"GITHUB_ACTION_REF", "action_ref"},
                       {"GITHUB_ACTION_REPOSITORY", "action_repository"},
                       {"GITHUB_ARTIFACTS", "artifacts"},
                       {"GITHUB_ARTIFACTS_LIST", "artifacts_list"},
                       {"GITHUB_ENV", "env"},
                       {"GITHUB_OUTPUT", "output"},
                       {"GITHUB_PATH", "path"},
                       {"GITHUB_STATE", "state"},
                       {"GITHUB_STEP_SUMMARY", "step_summary"}};
    wf_job_run *job = run->job;
    wf_value *env = wf_object_clone(arena, inherited);
    /* Before a checkout, git must not find a repository that the state folder happens to be in. */
    if (!job->places.box)
        wf_set_text(arena, env, "GIT_CEILING_DIRECTORIES", wf_path_parent(arena, job->folder));
    wf_extend(arena, env, run->env);
    wf_extend(arena, env, run->action_env);
    wf_extend(arena, env, job->variables);
    exempt_loopback_from_proxy(arena, env);
    if (job->warm)
        delete_failed_targets(arena, env);
    const wf_value *github = wf_value_get(run->contexts, "github");
    for (size_t i = 0; i < WF_COUNT(from_github); i++)
        wf_set_text(arena, env, from_github[i].variable, wf_get_text(github, from_github[i].key));
    return (wf_exec_context){.place = place,
                             .env = env,
                             .cwd = run->cwd,
                             .stop = run->stop,
                             .output = wf_step_output_stream(run),
                             .usage = &run->usage,
                             .warm = job->warm,
                             .oom = place == job->place ? &job->monitor.oom : NULL};
}

wf_exec_context wf_step_exec_context(wf_step_run *run, wf_arena *arena)
{
    wf_exec_context exec_context = exec_context_in(run, arena, run->job->place, run->job->places.env);
    if (wf_value_count(run->sequence->paths))
        wf_set_text(arena, (wf_value *)exec_context.env, "PATH",
                    with_added_paths(run->sequence, arena, wf_text_at(exec_context.env, "PATH")));
    return exec_context;
}

wf_exec_context wf_step_exec_context_in(wf_step_run *run, wf_arena *arena, const wf_container *container)
{
    return exec_context_in(run, arena, &container->box->place, container->env);
}

wf_exec_context wf_step_function_context(wf_step_run *run, wf_arena *arena, const wf_container *container,
                                         const wf_value *more_env)
{
    wf_exec_context exec_context;
    if (container)
        exec_context = wf_step_exec_context_in(run, arena, container);
    else
        exec_context = wf_step_exec_context(run, arena);
    wf_extend(arena, (wf_value *)exec_context.env, more_env);
    exec_context.reclaims = true;
    if (!container)
        return exec_context;

    wf_extend(arena, (wf_value *)exec_context.env, container->options.env);
    if (container->workdir && container->workdir[1] != '\0' /* an image's "/" is only the default */)
        exec_context.cwd = container->workdir;
    wf_place_reclaim(run->job->place);
    return exec_context;
}

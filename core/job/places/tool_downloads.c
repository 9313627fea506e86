/* Stores the toolchains that a job's actions download into its tool cache, before later steps change them. */
#include "base/open_beneath.h"
#include "cache/toolchains.h"
#include "job/internal.h"

/* Says whether an action may use the tool cache. Of the built-in ones, only the setup actions do. */
static bool may_install(const wf_step_run *run)
{
    if (!run->action_run || !run->action_run->action || !run->job->places.tools.path)
        return false;
    return run->action_run->action->kind != WF_ACTION_BUILTIN || strcasestr(run->step->uses, "/setup-");
}

/* Gives the name of a step's action, without its version. */
static const char *maker_of(wf_arena *arena, const wf_step_run *run)
{
    return wf_strndup(arena, run->step->uses, strcspn(run->step->uses, "@"));
}

/* Says whether an action was asked to add packages to its download, as setup-python can be. The built-in one
 * has it stored before that. */
static bool adds_packages(const wf_step_run *run)
{
    if (run->action_run->action->kind == WF_ACTION_BUILTIN)
        return false;
    return *wf_text_at(run->inputs, "pip-install") || *wf_text_at(run->inputs, "pip-version");
}

static int open_tool_cache(wf_job_run *job)
{
    return wf_fs_open(&job->place->fs, job->places.tools.path, O_PATH | O_DIRECTORY);
}

/* Lists the toolchains in the tool cache `root` that no earlier call has listed. */
static const wf_value *take_unseen(wf_arena *arena, wf_tool_cache *tools, int root)
{
    wf_value *unseen = wf_array(arena);
    const wf_value *names = wf_toolchains_list(arena, root, ".");
    pthread_mutex_lock(&tools->lock);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (wf_find(tools->seen, name))
            continue;
        wf_set(&tools->arena, tools->seen, wf_strdup(&tools->arena, name), NULL);
        wf_push(arena, unseen, entry->value);
    }
    pthread_mutex_unlock(&tools->lock);
    return unseen;
}

/* Gives the job copies of the toolchains that this action once made. It may write to one before it puts that
 * on the PATH. */
static void copy_own_toolchains(wf_arena *arena, wf_step_run *run)
{
    const wf_tool_cache *tools = &run->job->places.tools;
    const char *maker = maker_of(arena, run);
    WF_EACH(link, tools->links) {
        if (wf_equal_folded(wf_toolchain_maker(arena, tools->store, link->key), maker))
            wf_tool_cache_use(run, wf_span_of(wf_path_join(arena, tools->path, link->key)));
    }
}

void wf_tool_cache_before_action(wf_step_run *run)
{
    if (!may_install(run))
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_place_reclaim(run->job->place);
    WF_AUTO_FD int root = open_tool_cache(run->job);
    take_unseen(&arena, &run->job->places.tools, root);
    if (run->action_run->action->kind != WF_ACTION_BUILTIN && run->stage == WF_MAIN)
        copy_own_toolchains(&arena, run);
}

static int store_toolchain(wf_arena *arena, wf_step_run *run, int root, const char *name, wf_error *err)
{
    const wf_tool_cache *tools = &run->job->places.tools;
    WF_AUTO_FD int from = wf_open_beneath(root, wf_span_of(name), WF_BENEATH_FIND);
    if (from < 0)
        return wf_fail_errno(err, "open it as a folder");
    wf_tree_copy how = {.stop = run->stop};
    if (tools->has_machine_paths) { /* a link shows it as it is, and no other job has this one's path */
        how.read_only = true;
        how.old_prefix = tools->path;
        how.new_prefix = wf_toolchains_folder(arena, tools->store);
    }
    return wf_toolchain_add(tools->store, name, from, maker_of(arena, run), how, err);
}

void wf_tool_cache_after_action(wf_step_run *run, bool passed)
{
    if (!may_install(run))
        return;
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_place_reclaim(run->job->place);
    WF_AUTO_FD int root = open_tool_cache(run->job);
    const wf_value *names = take_unseen(&arena, &run->job->places.tools, root);
    if (!passed)
        return;
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        wf_error err;
        int status;
        if (adds_packages(run))
            status = wf_fail(&err, WF_EINVAL,
                             "the step has added packages to it. `wfrun fetch` keeps one without");
        else
            status = store_toolchain(&arena, run, root, name, &err);
        if (status < 0)
            wf_log_line(&run->job->log, run->number, "%s is not kept for later jobs: %s", name, err.message);
    }
}

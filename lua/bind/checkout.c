/* ctx:checkout, and what the built-in setup actions need. */
#include "job/repositories.h"
#include "lua/bind/bindings.h"
#include "lua/workers.h"

#include <math.h>

/* The target is emptied, so neither `..` nor a link may lead out of the workspace. */
static int find_target(const char **out, wfl_call *call, const char *path)
{
    const char *workspace = call->step->job->workspace;
    const char *target = wf_path_resolve(call->arena, call->step->cwd, path), *existing = target;
    while (*existing == '/' && !wf_exists(existing))
        existing = wf_path_parent(call->arena, existing);
    const char *real = wf_real_path(call->arena, existing);
    if (!wf_path_within(workspace, target) ||
        (!wf_path_within(workspace, real) && !(wf_streq(real, existing) && wf_path_within(real, workspace))))
        return wf_fail(call->err, WF_EINVAL, "the path '%s' is outside the workspace", path);
    *out = wf_format(call->arena, "%s%s", real, target + strlen(existing));
    return WF_OK;
}

static void note_own_source(wf_job_run *job, const wf_value *options, const char *path,
                            const wf_checked_out *result)
{
    const char *repository = wf_text_at(options, "repository");
    bool is_merged = wf_value_truthy(wf_value_get(options, "merge"));
    if ((!*repository ||
         wf_equal_folded(repository, wf_value_text(wf_dig(job->contexts, "github.repository")))) &&
        (is_merged || !result->commit ||
         wf_streq(result->commit, wf_text_at(job->config->snapshot, "commit"))))
        wf_checkpoints_add_checkout(job, path,
                                    !is_merged && !wf_flag_at(options, "lfs") &&
                                        !wf_value_truthy(wf_value_get(options, "sparse-checkout")));
}

static int checkout(wfl_call *call)
{
    wf_arena *arena = call->arena;
    wf_job_run *job = call->step->job;
    const wf_value *options = call->args[0];
    double depth = wf_number_at(options, "fetch-depth");
    if (!(depth >= 0) || depth != floor(depth))
        return wf_fail(call->err, WF_EINVAL, "'fetch_depth' must be a whole number; 0 means all history");
    const char *path = NULL;
    WF_AUTO_FD int target = -1;
    wf_checkout_request order = {options, wf_value_get(job->contexts, "github"), &job->place->fs,
                                 job->masker};
    WF_TRY(find_target(&path, call, wf_text_at(options, "path")));
    WF_TRY(wf_job_open_folder(&target, &order.scratch, arena, job, path, call->err));
    order.target = target;
    wf_fetch_log log = {job, call->step->number};
    wf_fetch_context fetch = wf_job_fetch_context(&log, arena, call->step->stop, call->err);
    wf_checked_out result;
    wfl_pause(NULL);
    int status = wf_remote_checkout(&result, &fetch, &order);
    if (status == WF_EUNREACHABLE && job->config->net.offline)
        return wf_wrap(call->err, "--offline needs `wfrun fetch`, or a run with a network, first");
    WF_TRY(status);
    note_own_source(job, options, path, &result);
    wfl_say(call, "checked out %zu file%s%s%.12s%s", result.files, result.files == 1 ? "" : "s",
            result.commit ? " of " : "", result.commit ? result.commit : "",
            result.with_changes && result.commit ? ", with uncommitted changes" : "");
    call->results[0] = wf_string(arena, result.commit);
    call->results[1] = wf_string(arena, result.ref);
    return WF_OK;
}

static int use_real_action(wfl_call *call)
{
    if (call->step->action_run)
        call->step->action_run->action = NULL;
    return WF_OK;
}

static int add_path(wfl_call *call)
{
    wf_step_sequence_add_path(call->step->sequence, wf_value_span(call->args[0]));
    return WF_OK;
}

/* (argv) -> stdout, or nothing if it fails. Outside a job it runs on this machine, and so without the
 * variables that a repository can set. */
static int ask(wfl_call *call)
{
    WF_AUTO_BUF wf_buf output = {0};
    wf_exec_context exec_context;
    wf_child ended;
    WF_TRY(wfl_exec_context(&exec_context, call->invocation, call->arena, call->err));
    if (!call->step)
        exec_context.env = wf_session_config(call->invocation->session)->machine_env;
    WF_TRY(wf_exec_run(&ended, &exec_context, wf_string_list(call->arena, call->args[0]), -1, &output,
                       call->err));
    call->results[0] = ended.code ? NULL : wf_string_from(call->arena, &output);
    return wf_stop_fail(exec_context.stop, call->err);
}

const wfl_primitive wfl_checkout_primitives[] = {
    {"checkout",
     checkout,
     WFL_METHOD,
     {{"options",
       WF_RECORD({"repository", &wf_name_schema}, {"ref", &wf_name_schema}, {"path", &wf_string_schema},
                 {"submodules", WF_SCHEMA(.kinds = WF_IS_BOOL | WF_IS_STRING, .choices = "recursive")},
                 {"fetch-depth", &wf_number_schema}, {"fetch-tags", &wf_bool_schema},
                 {"clean", &wf_bool_schema}, {"sparse-checkout", &wfl_lines_schema},
                 {"sparse-checkout-cone-mode", &wf_bool_schema}, {"lfs", &wf_bool_schema},
                 {"merge", WF_SCHEMA(.kinds = WF_IS_BOOL | WF_IS_STRING)},
                 {"merge-repository", &wf_name_schema}, {"token", &wf_string_schema},
                 {"ssh-key", &wf_string_schema}, {"ssh-user", &wf_string_schema},
                 {"ssh-known-hosts", &wf_string_schema}, {"ssh-strict", &wf_bool_schema},
                 {"github-server-url", &wf_string_schema})}}},
    {"use_real_action", use_real_action},
    {"add_path", add_path, 0, {{"folder", &wf_name_schema, WF_REQUIRED}}},
    {"ask", ask, WFL_ANYWHERE, {{"command", WF_LIST_OF(&wf_text_schema), WF_REQUIRED}}},
    {0},
};

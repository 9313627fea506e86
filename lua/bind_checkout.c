/* ctx:checkout. */
#include "git/checkout.h"
#include "lua/bindings.h"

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
    *out = target;
    return WF_OK;
}

static int checkout(wfl_call *call)
{
    wf_arena *arena = call->arena;
    const wf_job_run *job = call->step->job;
    const wf_value *options = call->args[0], *submodules = wf_value_get(options, "submodules");
    const char *repository = wf_get_text(options, "repository"),
               *own = wf_value_text(wf_dig(job->contexts, "github.repository"));
    if (repository && !wf_equal_folded(repository, own))
        return wf_fail(
            call->err, WF_EINVAL,
            "only this repository (%s) can be checked out, not %s; --stub can stand in for the step", own,
            repository);
    double depth = wf_find(options, "fetch-depth") ? wf_number_at(options, "fetch-depth") : 1;
    if (!(depth >= 0) || depth != floor(depth))
        return wf_fail(call->err, WF_EINVAL, "'fetch_depth' must be a whole number; 0 means all history");
    const char *sparse = wf_join_lines(arena, wf_value_get(options, "sparse-checkout"));
    wf_checkout request = {.snapshot = job->setup->snapshot,
                           .run_ref = wf_value_text(wf_dig(job->contexts, "github.ref")),
                           .ref = wf_get_text(options, "ref"),
                           .depth = (unsigned)WF_MIN(depth, 1e9),
                           .tags = wf_flag_at(options, "fetch-tags"),
                           .keep_untracked = wf_find(options, "clean") && !wf_flag_at(options, "clean"),
                           .submodules = wf_kind_of(submodules) == WF_STRING ? WF_ALL_SUBMODULES
                                         : wf_value_truthy(submodules)       ? WF_DIRECT_SUBMODULES
                                                                             : WF_NO_SUBMODULES,
                           .sparse = *sparse ? sparse : NULL,
                           .cone = !wf_find(options, "sparse-checkout-cone-mode") ||
                                   wf_flag_at(options, "sparse-checkout-cone-mode"),
                           .stop = call->step->stop};
    WF_TRY(find_target(&request.target, call, wf_text_at(options, "path")));
    wf_checked_out result;
    WF_TRY(wf_git_checkout(&result, arena, &request, call->err));
    wfl_say(call, "checked out %zu file%s%s%.12s%s", result.files, result.files == 1 ? "" : "s",
            result.commit ? " of " : "", result.commit ? result.commit : "",
            result.with_changes && result.commit ? ", with uncommitted changes" : "");
    call->results[0] = wf_string(arena, result.commit);
    call->results[1] = wf_string(arena, result.ref);
    return WF_OK;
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
                 {"sparse-checkout-cone-mode", &wf_bool_schema})}}},
    {0},
};

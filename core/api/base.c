/* Chooses what a run's source is compared with: see git/base.h. */
#include "api/internal.h"

#include "git/base.h"

static const wf_value *last_green_base(wf_request *request)
{
    wf_value *base = wf_object(&request->arena);
    wf_set_text(&request->arena, base, "kind", WF_LAST_GREEN);
    wf_set_text(&request->arena, base, "from", request->last_green);
    return base;
}

static const wf_value *merge_base(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_value *snapshot = request->config.snapshot;
    wf_value *base = wf_object(arena);
    wf_set_text(arena, base, "kind", WF_MERGE_BASE);
    if (!request->engine->is_repository) {
        wf_set_text(arena, base, "problem", "the folder is no git repository");
    } else if (wf_get_text(snapshot, "base")) {
        wf_set(arena, base, "from", wf_value_get(snapshot, "base"));
        wf_set_text(arena, base, "branch", "the pull request's base");
    } else if (wf_get_text(request->repo_info, "default_commit")) {
        wf_set(arena, base, "from", wf_value_get(request->repo_info, "default_commit"));
        wf_set(arena, base, "branch", wf_value_get(request->repo_info, "default_branch"));
    } else {
        wf_set_text(
            arena, base, "problem",
            "the repository has no default branch; fetch it, and run `git remote set-head origin BRANCH`");
    }
    return base;
}

static const wf_value *choose(wf_request *request)
{
    const wf_rerun_options *rerun = request->rerun_options;
    if (request->probe)
        return wf_value_get(request->probe->failed->record, "base");
    if (rerun) {
        const wf_value *earlier = wf_value_get(rerun->earlier->record, "base");
        bool was_night = wf_streq(wf_text_at(earlier, "kind"), WF_LAST_GREEN) && !rerun->earlier->imported;
        if (!rerun->current || was_night)
            return earlier;
    }
    return request->is_nightly ? last_green_base(request) : merge_base(request);
}

void wf_request_choose_base(wf_request *request)
{
    const wf_value *base = choose(request);
    request->config.base = base;
    if (!wf_streq(wf_text_at(base, "kind"), WF_LAST_GREEN))
        return;
    const char *commit = wf_get_text(base, wf_find(base, "from") ? "from" : "commit");
    if (commit)
        wf_set_text(&request->arena, request->given.machine_env, "WFRUN_LAST_GREEN", commit);
}

/* Chooses the commit that an event on a pull request tests: the merge, or for pull_request_target the default
 * branch. */
#include "api/internal.h"

#include "git/pull_request.h"
#include "git/repo_info.h"
#include "git/snapshot.h"
#include "schedule/payload.h"

/* Gives the commit of a branch of the user's repository, as GitHub would have it; or NULL. */
static const char *branch_commit(wf_request *request, const char *name)
{
    if (!request->engine->is_repository)
        return NULL;
    return wf_git_branch_commit(&request->arena, request->engine->root, name);
}

/* Gives the base that the payload names by its commit or its branch, or else the default branch's commit. */
static const char *wanted_base(wf_request *request, const wf_trigger *trigger)
{
    const char *given = wf_value_text(wf_dig(trigger->given, "pull_request.base.sha"));
    wf_value *found = NULL;
    wf_error absent;
    if (request->engine->is_repository && wf_git_is_id(given) &&
        wf_git_repo_info(&found, &request->arena, request->engine->root, given, &absent) == 0)
        return wf_text_at(found, "commit");
    const char *name = wf_base_branch(trigger);
    const char *commit = branch_commit(request, name);
    if (commit || wf_streq(name, wf_default_branch(trigger)))
        return commit;
    wf_session_warn(request->session,
                    "your repository has no branch '%s', so %s stands in as the pull request's base", name,
                    wf_default_branch(trigger));
    return branch_commit(request, wf_default_branch(trigger));
}

static int choose_base(wf_value *source, wf_request *request, const wf_trigger *trigger, wf_error *err)
{
    const char *ref = wf_text_at(source, "ref");
    if (wf_starts_with(ref, "refs/pull/") && wf_ends_with(ref, "/merge"))
        WF_TRY(wf_pull_request_from_merge(source, &request->arena, err));
    if (!wf_find(source, "base"))
        WF_TRY(wf_pull_request_choose_base(source, &request->arena, wanted_base(request, trigger), err));
    if (wf_streq(wf_text_at(source, "base"), wf_snapshot_tip(source)) && *wf_text_at(source, "shallow"))
        wf_session_warn(request->session,
                        "this shallow clone has no base for the pull request, which therefore changes "
                        "nothing; `git fetch --unshallow` gets one");
    return WF_OK;
}

/* Gives the commit of the default branch, which is the user's own work if they are on it. */
static const char *default_commit(wf_request *request, const wf_trigger *trigger, const wf_value *source)
{
    const char *name = wf_default_branch(trigger);
    if (wf_streq(wf_git_branch_name(wf_get_text(source, "ref")), name))
        return wf_snapshot_tip(source);
    const char *commit = branch_commit(request, name);
    return commit ? commit : wf_snapshot_tip(source);
}

/* Makes the merge commit. GitHub also runs pull_request_target for a pull request that has none. */
static int merge(wf_value *snapshot, wf_request *request, const wf_trigger *trigger, wf_error *err)
{
    if (wf_find(snapshot, "merge"))
        return WF_OK;
    wf_promisor promisor = wf_request_promisor(request);
    WF_TRY(wf_snapshot_keep_objects(snapshot, err));
    int status = wf_pull_request_merge(snapshot, &request->arena, wf_base_branch(trigger),
                                       wf_flag_at(snapshot, "partial") ? &promisor : NULL, err);
    if (status != WF_EEXISTS && status != WF_EINVAL)
        return status;
    if (wf_streq(trigger->event, "pull_request_target"))
        return WF_OK;
    wf_recode(err, WF_EINVAL);
    return wf_wrap(err, "%s tests the merge commit, and there is none", trigger->event);
}

static int test_commit(wf_value *snapshot, wf_request *request, const char *commit, wf_error *err)
{
    WF_TRY(wf_snapshot_keep_objects(snapshot, err));
    WF_TRY(wf_snapshot_test_commit(snapshot, &request->arena, commit, err));
    return wf_request_set_snapshot(request, snapshot, err);
}

int wf_request_choose_commit(wf_request *request, const char *event, wf_error *err)
{
    if (!wf_starts_with(event, "pull_request") || request->github)
        return WF_OK;
    WF_TRY(wf_request_read_repository(request, err));
    const wf_value *snapshot = request->config.snapshot;
    wf_trigger trigger = {.event = event,
                          .facts = request->repo_info,
                          .given = request->given.payload,
                          .env = request->given.env};
    wf_value *source = request->repo_info;
    if (snapshot)
        source = wf_object_clone(&request->arena, snapshot);
    if (!wf_snapshot_tip(source) || wf_find(source, "base"))
        return wf_arena_check(&request->arena, err);
    WF_TRY(choose_base(source, request, &trigger, err));
    bool is_target = wf_streq(event, "pull_request_target");
    if (!snapshot) { /* a plan or an expression, which stores nothing */
        if (is_target)
            wf_set_text(&request->arena, source, "sha", default_commit(request, &trigger, source));
        return WF_OK;
    }
    WF_TRY(merge(source, request, &trigger, err));
    if (is_target)
        return test_commit(source, request, default_commit(request, &trigger, source), err);
    return test_commit(source, request, wf_text_at(source, "merge"), err);
}

/* The guard of actions/checkout against running a fork's code with the base repository's secrets. */
#include "remote/internal.h"

/* Where a payload has a pull request's head. */
typedef struct head_paths {
    const char *repository;
    const char *commits[2];
} head_paths;

/* Gives the paths for an event that is guarded, or NULL. */
static const head_paths *paths_for(const wf_value *github)
{
    static const head_paths target = {"pull_request.head.repo",
                                      {"pull_request.head.sha", "pull_request.merge_commit_sha"}};
    static const head_paths after_target = {"workflow_run.head_repository", {"workflow_run.head_commit.id"}};
    static const head_paths after_other = {"workflow_run.head_repository",
                                           {"workflow_run.head_commit.id", "workflow_run.head_sha"}};
    const char *event = wf_text_at(github, "event_name");
    const char *earlier = wf_value_text(wf_dig(github, "event.workflow_run.event"));
    if (wf_streq(event, "pull_request_target"))
        return &target;
    if (!wf_streq(event, "workflow_run") || !wf_starts_with(earlier, "pull_request"))
        return NULL;
    return wf_streq(earlier, "pull_request_target") ? &after_target : &after_other;
}

static bool is_pull_request_ref(const char *ref)
{
    if (!wf_starts_with(ref, "refs/pull/"))
        return false;
    const char *number = ref + strlen("refs/pull/");
    size_t digits = strspn(number, "0123456789");
    return digits && wf_word_in(number + digits, "/head /merge");
}

static bool names_head(const wf_value *payload, const head_paths *paths, const char *ref)
{
    for (size_t i = 0; i < WF_COUNT(paths->commits) && paths->commits[i]; i++)
        if (wf_git_is_id(ref) && wf_equal_folded(ref, wf_value_text(wf_dig(payload, paths->commits[i]))))
            return true;
    return is_pull_request_ref(ref);
}

int wf_check_fork_checkout(const wf_value *github, const char *repository, const char *ref, wf_error *err)
{
    const head_paths *paths = paths_for(github);
    if (!paths)
        return WF_OK;
    const wf_value *payload = wf_value_get(github, "event");
    const wf_value *head = wf_dig(payload, paths->repository);
    const wf_value *base_id = wf_dig(payload, "repository.id");
    const wf_value *head_id = wf_value_get(head, "id");
    if (wf_kind_of(base_id) != WF_NUMBER || wf_kind_of(head_id) != WF_NUMBER ||
        base_id->number == head_id->number)
        return WF_OK;
    if (!wf_equal_folded(repository, wf_text_at(head, "full_name")) &&
        !(ref && names_head(payload, paths, ref)))
        return WF_OK;
    return wf_fail(
        err, WF_EINVAL,
        "this would check out a fork's pull request on %s, where a job has the base repository's secrets; "
        "if none of that code is run, set allow-unsafe-pr-checkout to true",
        wf_text_at(github, "event_name"));
}

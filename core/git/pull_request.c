#include "git/pull_request.h"

#include "git/history.h"
#include "git/merge.h"
#include "git/ref_name.h"
#include "git/snapshot.h"

int wf_pull_request_choose_base(wf_value *snapshot, wf_arena *arena, const char *wanted, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_commit, commit);
    const char *tip = wf_snapshot_tip(snapshot);
    const char *shallow = wf_text_at(snapshot, "shallow");
    wf_git_comparison comparison = {0};
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), wf_get_text(snapshot, "borrowed"),
                             err));
    WF_TRY(wf_git_find_commit(&commit, repository, tip, err));
    if (wanted)
        WF_TRY(wf_git_compare(&comparison, arena, repository, shallow, wanted, tip, err));
    const char *base = tip;
    if (wf_value_count(comparison.ahead))
        base = wanted;
    else if (git_commit_parentcount(commit) && !strstr(shallow, tip))
        base = wf_git_hex(arena, git_commit_parent_id(commit, 0));
    wf_set_text(arena, snapshot, "base", base);
    return wf_arena_check(arena, err);
}

int wf_pull_request_from_merge(wf_value *snapshot, wf_arena *arena, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_commit, commit);
    const char *merge = wf_text_at(snapshot, "commit");
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), wf_get_text(snapshot, "borrowed"),
                             err));
    WF_TRY(wf_git_find_commit(&commit, repository, merge, err));
    if (git_commit_parentcount(commit) != 2 || strstr(wf_text_at(snapshot, "shallow"), merge))
        return WF_OK;
    wf_set_text(arena, snapshot, "base", wf_git_hex(arena, git_commit_parent_id(commit, 0)));
    wf_set_text(arena, snapshot, "tip", wf_git_hex(arena, git_commit_parent_id(commit, 1)));
    wf_set_text(arena, snapshot, "merge", merge);
    wf_set_text(arena, snapshot, "sha", merge);
    return wf_arena_check(arena, err);
}

int wf_pull_request_merge(wf_value *snapshot, wf_arena *arena, const char *base_name,
                          const wf_promisor *promisor, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    const char *branch = wf_git_branch_name(wf_get_text(snapshot, "ref"));
    wf_merge merge = {.repository = repository,
                      .shallow = wf_text_at(snapshot, "shallow"),
                      .promisor = promisor,
                      .head = wf_snapshot_tip(snapshot),
                      .base = wf_text_at(snapshot, "base"),
                      .head_name = branch && !wf_streq(branch, base_name) ? branch : "your commit",
                      .base_name = base_name,
                      .as_pull_request = true};
    const char *commit = NULL;
    WF_TRY(wf_git_merge(&commit, arena, &merge, err));
    wf_set_text(arena, snapshot, "merge", commit);
    return WF_OK;
}

int wf_snapshot_test_commit(wf_value *snapshot, wf_arena *arena, const char *commit, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, tested);
    WF_GIT(git_tree, own);
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    WF_TRY(wf_git_find_tree(&tested, repository, commit, err));
    WF_TRY(wf_git_find_tree(&own, repository, wf_snapshot_tip(snapshot), err));
    wf_set_text(arena, snapshot, "sha", commit);
    if (!git_oid_equal(git_tree_id(tested), git_tree_id(own)) || wf_find(snapshot, "tested_tree"))
        wf_set_text(arena, snapshot, "tested_tree", wf_git_hex(arena, git_tree_id(tested)));
    return wf_arena_check(arena, err);
}

int wf_pull_request_follow_tip(wf_value *snapshot, wf_arena *arena, const wf_value *before, wf_error *err)
{
    const char *sha = wf_get_text(before, "sha");
    const char *merge = wf_get_text(before, "merge");
    if (wf_streq(wf_get_text(before, "base"), wf_snapshot_tip(before)))
        wf_set_text(arena, snapshot, "base", wf_snapshot_tip(snapshot));
    if (merge)
        WF_TRY(wf_pull_request_merge(snapshot, arena, "the base", NULL, err));
    if (wf_streq(sha, merge))
        return wf_snapshot_test_commit(snapshot, arena, wf_text_at(snapshot, "merge"), err);
    if (wf_streq(sha, wf_snapshot_tip(before)))
        return wf_snapshot_test_commit(snapshot, arena, wf_snapshot_tip(snapshot), err);
    return WF_OK;
}

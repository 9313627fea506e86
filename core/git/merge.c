#include "git/merge.h"

enum { MAX_NAMES = 700 };

/* Writes a merged index as a tree, or fails with the names of its conflicts. `what` names our side. */
static int write_result(git_oid *out, const wf_merge *merge, git_index *index, const char *what,
                        wf_error *err)
{
    if (!git_index_has_conflicts(index))
        return wf_git_try(git_index_write_tree_to(out, index, merge->repository), err, "write the merge");
    WF_AUTO_BUF wf_buf names = {0};
    const char *last = NULL;
    size_t more = 0;
    for (size_t i = 0; i < git_index_entrycount(index); i++) {
        const git_index_entry *entry = git_index_get_byindex(index, i);
        if (!git_index_entry_is_conflict(entry) || wf_streq(entry->path, last))
            continue;
        if (names.len < MAX_NAMES)
            wf_buf_printf(&names, "%s%s", last ? ", " : "", entry->path);
        else
            more++;
        last = entry->path;
    }
    if (more)
        wf_buf_printf(&names, " and %zu more", more);
    return wf_fail(err, WF_EEXISTS, "merging %s with %s gives a conflict in %s", merge->base_name, what,
                   wf_buf_text(&names));
}

static int merge_commits(git_oid *out, const wf_merge *merge, const git_commit *head, const git_commit *base,
                         wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_index, index);
    git_oid tree;
    WF_TRY(wf_git_try(git_merge_commits(&index, merge->repository, head, base, NULL), err, "merge %s",
                      merge->base_name));
    WF_TRY(write_result(&tree, merge, index, merge->head_name, err));
    if (merge->as_pull_request) {
        const char *message = wf_format(&arena, "Merge %s into %s\n", merge->head, merge->base);
        return wf_git_make_commit(out, merge->repository, &tree, (const git_commit *[]){base, head}, message,
                                  err);
    }
    const char *message = wf_format(&arena, "Merge %s into %s\n", merge->base_name, merge->head_name);
    return wf_git_make_commit(out, merge->repository, &tree, (const git_commit *[]){head, base}, message,
                              err);
}

/* Lays what was not committed over the merged files. */
static int merge_uncommitted(wf_merge *merge, const git_commit *head, const git_oid *merged_id, wf_error *err)
{
    WF_GIT(git_commit, merged);
    WF_GIT(git_tree, before);
    WF_GIT(git_tree, ours);
    WF_GIT(git_tree, theirs);
    WF_GIT(git_index, index);
    WF_TRY(wf_git_try(git_commit_lookup(&merged, merge->repository, merged_id), err, "read the merge"));
    if (git_oid_equal(&merge->tree, git_commit_tree_id(head))) {
        merge->tree = *git_commit_tree_id(merged);
        return WF_OK;
    }
    if (git_commit_tree(&before, head) < 0 || git_tree_lookup(&ours, merge->repository, &merge->tree) < 0 ||
        git_commit_tree(&theirs, merged) < 0 ||
        git_merge_trees(&index, merge->repository, before, ours, theirs, NULL) < 0)
        return wf_git_try(-1, err, "merge %s", merge->base_name);
    return write_result(&merge->tree, merge, index, "the uncommitted changes", err);
}

int wf_git_merge(wf_merge *merge, wf_arena *arena, wf_error *err)
{
    WF_GIT(git_commit, head);
    WF_GIT(git_commit, base);
    git_oid head_id, base_id, common, result;
    if (git_oid_fromstr(&head_id, merge->head) < 0 ||
        git_commit_lookup(&head, merge->repository, &head_id) < 0 ||
        git_oid_fromstr(&base_id, merge->base) < 0 ||
        git_commit_lookup(&base, merge->repository, &base_id) < 0)
        return wf_git_try(-1, err, "read the commits to merge");
    int status = git_merge_base(&common, merge->repository, &head_id, &base_id);
    if (status == GIT_ENOTFOUND)
        return wf_fail(err, WF_EINVAL, "%s and %s have no commit in common, or a shallow clone lacks it",
                       merge->head_name, merge->base_name);
    WF_TRY(wf_git_try(status, err, "merge %s", merge->base_name));
    if (git_oid_equal(&head_id, &base_id) || (!merge->as_pull_request && git_oid_equal(&common, &base_id)))
        result = head_id;
    else if (!merge->as_pull_request && git_oid_equal(&common, &head_id))
        result = base_id;
    else
        WF_TRY(merge_commits(&result, merge, head, base, err));
    merge->commit = wf_git_hex(arena, &result);
    return merge_uncommitted(merge, head, &result, err);
}

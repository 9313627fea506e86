#include "git/merge.h"

#include "git/history.h"
#include "git/object_list.h"

enum { MAX_NAMES = 700 };

/* Writes a merged index as a tree, or fails with the names of its conflicts. */
static int write_result(git_oid *out, const wf_merge *merge, git_index *index, wf_error *err)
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
    return wf_fail(err, WF_EEXISTS, "merging %s with %s gives a conflict in %s", merge->base_name,
                   merge->head_name, wf_buf_text(&names));
}

/* Merges the files of two commits that have gone apart since their `merge_bases`. */
static int merge_files(git_oid *out, const wf_merge *merge, const git_commit *head, const git_commit *base,
                       const wf_value *merge_bases, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_index, index);
    WF_GIT(git_tree, common);
    WF_GIT(git_tree, ours);
    WF_GIT(git_tree, theirs);
    const char *commits =
        wf_format(&arena, "%s\n%s\n%s", merge->head, merge->base, wf_join_lines(&arena, merge_bases));
    WF_TRY(wf_git_complete_files(merge->repository, merge->promisor, commits, err));
    WF_TRY(wf_git_find_tree(&common, merge->repository, wf_value_text(wf_value_at(merge_bases, 0)), err));
    WF_TRY(wf_git_find_tree(&ours, merge->repository, merge->head, err));
    WF_TRY(wf_git_find_tree(&theirs, merge->repository, merge->base, err));
    int status;
    if (wf_value_count(merge_bases) > 1 && !*merge->shallow) /* libgit2 merges those first, as git does */
        status = git_merge_commits(&index, merge->repository, head, base, NULL);
    else
        status = git_merge_trees(&index, merge->repository, common, ours, theirs, NULL);
    WF_TRY(wf_git_try(status, err, "merge %s", merge->base_name));
    return write_result(out, merge, index, err);
}

static int make_merge_commit(git_oid *out, const wf_merge *merge, const wf_value *merge_bases, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_commit, head);
    WF_GIT(git_commit, base);
    WF_TRY(wf_git_find_commit(&head, merge->repository, merge->head, err));
    WF_TRY(wf_git_find_commit(&base, merge->repository, merge->base, err));
    git_oid tree = *git_commit_tree_id(head);
    if (!wf_streq(wf_value_text(wf_value_at(merge_bases, 0)), merge->base))
        WF_TRY(merge_files(&tree, merge, head, base, merge_bases, err));
    const git_commit *parents[] = {head, base};
    const char *message = wf_format(&arena, "Merge %s into %s\n", merge->base_name, merge->head_name);
    if (merge->as_pull_request) {
        parents[0] = base;
        parents[1] = head;
        message = wf_format(&arena, "Merge %s into %s\n", merge->head, merge->base);
    }
    WF_TRY(wf_arena_check(&arena, err));
    return wf_git_make_commit(out, merge->repository, &tree, parents, message, err);
}

int wf_git_merge(const char **out, wf_arena *arena, const wf_merge *merge, wf_error *err)
{
    wf_git_comparison comparison = {0};
    WF_TRY(
        wf_git_compare(&comparison, arena, merge->repository, merge->shallow, merge->base, merge->head, err));
    const char *common = wf_value_text(wf_value_at(comparison.merge_bases, 0));
    if (!*common && *merge->shallow)
        return wf_fail(
            err, WF_EINVAL,
            "%s and %s have no commit in common in this shallow clone; `git fetch --unshallow` gets the rest",
            merge->head_name, merge->base_name);
    if (!*common)
        return wf_fail(err, WF_EINVAL, "%s and %s have no commit in common", merge->head_name,
                       merge->base_name);
    if (wf_streq(merge->head, merge->base) || (!merge->as_pull_request && wf_streq(common, merge->base))) {
        *out = merge->head;
    } else if (!merge->as_pull_request && wf_streq(common, merge->head)) {
        *out = merge->base;
    } else {
        git_oid id;
        WF_TRY(make_merge_commit(&id, merge, comparison.merge_bases, err));
        *out = wf_git_hex(arena, &id);
    }
    return wf_arena_check(arena, err);
}

#include "git/work_commit.h"

#include "git/libgit2.h"
#include "git/pull_request.h"
#include "git/ref_name.h"
#include "git/snapshot.h"

/* Gives the user's files, with each dirty submodule at its work commit. */
static int find_work_tree(git_tree **out, git_repository *repository, const wf_value *snapshot, wf_error *err)
{
    WF_GIT(git_tree, files);
    WF_AUTO_BUF wf_buf updates = {0};
    WF_TRY(wf_git_find_tree(&files, repository, wf_text_at(snapshot, "tree"), err));
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        git_tree_update update = {
            .action = GIT_TREE_UPDATE_UPSERT, .filemode = GIT_FILEMODE_COMMIT, .path = submodule->key};
        if (wf_flag_at(submodule->value, "dirty") &&
            git_oid_fromstr(&update.id, wf_text_at(submodule->value, "tip")) == 0)
            wf_buf_add(&updates, &update, sizeof update);
    }
    WF_TRY(wf_buf_check(&updates, err));
    git_oid id = *git_tree_id(files);
    if ((updates.len && git_tree_create_updated(&id, repository, files, updates.len / sizeof(git_tree_update),
                                                (const git_tree_update *)updates.ptr) < 0) ||
        git_tree_lookup(out, repository, &id) < 0)
        return wf_git_try(-1, err, "record the submodules' uncommitted work");
    return WF_OK;
}

/* Commits `tree` on top of `head`, unless that has just these files. */
static int commit_on(git_oid *out, git_repository *repository, const git_tree *tree, const char *head,
                     wf_error *err)
{
    WF_GIT(git_commit, parent);
    WF_TRY(wf_git_find_commit(&parent, repository, head, err));
    *out = *git_commit_id(parent);
    if (git_oid_equal(git_commit_tree_id(parent), git_tree_id(tree)))
        return WF_OK;
    int status = git_commit_create(out, repository, NULL, git_commit_author(parent),
                                   git_commit_committer(parent), git_commit_message_encoding(parent),
                                   git_commit_message_raw(parent), tree, 1, (const git_commit *[]){parent});
    return wf_git_try(status, err, "make a commit of the uncommitted work");
}

int wf_snapshot_commit_work(wf_value *snapshot, wf_arena *arena, wf_error *err)
{
    if (!wf_flag_at(snapshot, "dirty"))
        return WF_OK;
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, tree);
    git_oid id;
    const char *head = wf_get_text(snapshot, "commit");
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    WF_TRY(find_work_tree(&tree, repository, snapshot, err));
    if (head)
        WF_TRY(commit_on(&id, repository, tree, head, err));
    else
        WF_TRY(wf_git_make_commit(&id, repository, git_tree_id(tree), NULL, "Uncommitted work\n", err));
    const char *tip = wf_git_hex(arena, &id);
    wf_set_text(arena, snapshot, "tip", tip);
    wf_set(arena, snapshot, "dirty", wf_bool(!wf_streq(tip, head)));
    return wf_arena_check(arena, err);
}

/* Notes in `after` that the commit `was` is now `is`. Either may be NULL. */
static void note_renamed(wf_arena *arena, wf_value *after, const char *was, const char *is)
{
    if (!was || !is || wf_streq(was, is))
        return;
    wf_value *renamed = wf_object_clone(arena, wf_value_get(after, "renamed"));
    WF_EACH(earlier, wf_value_get(after, "renamed")) {
        if (wf_streq(wf_value_text(earlier->value), was))
            wf_set_text(arena, renamed, earlier->key, is);
    }
    wf_set_text(arena, renamed, was, is);
    wf_set(arena, after, "renamed", renamed);
}

int wf_snapshot_remake(const wf_value **out, wf_arena *arena, const wf_value *snapshot, wf_error *err)
{
    wf_value *remade = wf_object_clone(arena, snapshot);
    wf_value *submodules = wf_map(arena);
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        const wf_value *inner = NULL;
        WF_TRY(wf_snapshot_remake(&inner, arena, submodule->value, err));
        wf_set(arena, submodules, submodule->key, inner);
    }
    wf_set(arena, remade, "submodules", submodules);
    WF_TRY(wf_snapshot_commit_work(remade, arena, err));
    const char *old_tip = wf_snapshot_tip(snapshot);
    if (!wf_streq(old_tip, wf_snapshot_tip(remade)))
        WF_TRY(wf_pull_request_follow_tip(remade, arena, snapshot, err));
    note_renamed(arena, remade, old_tip ? old_tip : WF_NO_COMMIT, wf_snapshot_tip(remade));
    note_renamed(arena, remade, wf_get_text(snapshot, "merge"), wf_get_text(remade, "merge"));
    *out = remade;
    return wf_arena_check(arena, err);
}

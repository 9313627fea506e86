#include "git/snapshot_diff.h"

#include "git/tree_diff.h"

static int diff_trees(wf_value *paths, wf_arena *arena, const wf_value *before, const wf_value *after,
                      wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, old_tree);
    WF_GIT(git_tree, new_tree);
    if (wf_streq(wf_text_at(before, "tree"), wf_text_at(after, "tree")))
        return WF_OK;
    /* The two have different object folders if git has repacked in between. */
    WF_TRY(wf_git_open_store(&repository, wf_text_at(after, "objects"), wf_text_at(before, "objects"), err));
    WF_TRY(wf_git_find_tree(&old_tree, repository, wf_text_at(before, "tree"), err));
    WF_TRY(wf_git_find_tree(&new_tree, repository, wf_text_at(after, "tree"), err));
    return wf_git_changed_paths(paths, arena, repository, old_tree, new_tree, err);
}

/* Adds the files that differ in the submodule at `path`, or that path itself if only one snapshot has it
 * checked out. */
static int diff_submodule(wf_value *paths, wf_arena *arena, const wf_value *before, const wf_value *after,
                          const char *path, wf_error *err)
{
    before = wf_value_get(wf_value_get(before, "submodules"), path);
    after = wf_value_get(wf_value_get(after, "submodules"), path);
    if (!before || !after) {
        wf_set(arena, paths, wf_strdup(arena, path), NULL);
        return WF_OK;
    }
    wf_value *inner = wf_map(arena);
    WF_TRY(wf_snapshot_diff(inner, arena, before, after, err));
    WF_EACH(file, inner)
        wf_set(arena, paths, wf_path_join(arena, path, file->key), NULL);
    return WF_OK;
}

int wf_snapshot_diff(wf_value *paths, wf_arena *arena, const wf_value *before, const wf_value *after,
                     wf_error *err)
{
    wf_value *submodules = wf_map(arena);
    wf_extend(arena, submodules, wf_value_get(before, "submodules"));
    wf_extend(arena, submodules, wf_value_get(after, "submodules"));
    WF_TRY(diff_trees(paths, arena, before, after, err));
    WF_EACH(submodule, submodules)
        WF_TRY(diff_submodule(paths, arena, before, after, submodule->key, err));
    return wf_arena_check(arena, err);
}

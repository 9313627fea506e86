#include "git/changes.h"

#include "git/libgit2.h"
#include "git/tracked.h"

/* Compares the user's commit, if there is one, with the user's files. */
static int compare(git_diff **out, git_repository *repository, const wf_value *snapshot, wf_error *err)
{
    WF_GIT(git_tree, before);
    WF_GIT(git_tree, after);
    const char *commit = wf_get_text(snapshot, "commit");
    if (commit)
        WF_TRY(wf_git_find_tree(&before, repository, commit, err));
    WF_TRY(wf_git_find_tree(&after, repository, wf_text_at(snapshot, "tree"), err));
    return wf_git_try(git_diff_tree_to_tree(out, repository, before, after, NULL), err, "read the snapshot");
}

static int list_untracked(wf_value *paths, wf_arena *arena, const wf_value *snapshot, const char *prefix,
                          wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_diff, diff);
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    WF_TRY(compare(&diff, repository, snapshot, err));
    wf_value *added = wf_array(arena);
    for (size_t i = 0; i < git_diff_num_deltas(diff); i++) {
        const git_diff_delta *delta = git_diff_get_delta(diff, i);
        if (delta->status == GIT_DELTA_ADDED && delta->new_file.mode != GIT_FILEMODE_COMMIT)
            wf_push(arena, added, wf_string(arena, wf_strdup(arena, delta->new_file.path)));
    }
    const wf_value *untracked = wf_git_untracked(arena, wf_text_at(snapshot, "root"), added);
    WF_EACH(path, untracked)
        wf_push(arena, paths, wf_string(arena, wf_format(arena, "%s%s", prefix, wf_value_text(path->value))));
    WF_EACH(submodule, wf_value_get(snapshot, "submodules"))
        WF_TRY(list_untracked(paths, arena, submodule->value,
                              wf_format(arena, "%s%s/", prefix, submodule->key), err));
    return wf_arena_check(arena, err);
}

int wf_git_list_untracked(wf_value *paths, wf_arena *arena, const wf_value *snapshot, wf_error *err)
{
    return list_untracked(paths, arena, snapshot, "", err);
}

/* Writes a tree like `tree`, without `paths`. Returns libgit2's status. */
static int write_tree_without(git_oid *out, git_repository *repository, const git_tree *tree,
                              const wf_value *paths)
{
    WF_GIT(git_index, index);
    if (git_index_new(&index) < 0 || git_index_read_tree(index, tree) < 0)
        return -1;
    /* From the end, so that the index has little to move. */
    for (size_t i = wf_value_count(paths); i--;)
        if (git_index_remove(index, wf_value_text(wf_value_at(paths, i)), 0) < 0)
            return -1;
    return git_index_write_tree_to(out, index, repository);
}

static int remove_from_tree(wf_value *snapshot, wf_arena *arena, const wf_value *paths, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, tree);
    git_oid id;
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    WF_TRY(wf_git_find_tree(&tree, repository, wf_text_at(snapshot, "tree"), err));
    int status = write_tree_without(&id, repository, tree, paths);
    WF_TRY(wf_git_try(status, err, "leave files out of the snapshot"));
    wf_set_text(arena, snapshot, "tree", wf_git_hex(arena, &id));
    return WF_OK;
}

int wf_git_without_files(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                         const wf_value *paths, wf_error *err)
{
    wf_value *reduced = wf_object_clone(arena, snapshot);
    wf_value *submodules = wf_map(arena);
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        wf_value *inside = wf_array(arena);
        wf_value *others = wf_array(arena);
        WF_EACH(path, paths) {
            const char *within = wf_path_within(submodule->key, wf_value_text(path->value));
            if (within)
                wf_push(arena, inside, wf_string(arena, within));
            else
                wf_push(arena, others, path->value);
        }
        const wf_value *inner = NULL;
        WF_TRY(wf_git_without_files(&inner, arena, submodule->value, inside, err));
        wf_set(arena, submodules, submodule->key, inner);
        paths = others;
    }
    wf_set(arena, reduced, "submodules", submodules);
    if (wf_value_count(paths))
        WF_TRY(remove_from_tree(reduced, arena, paths, err));
    *out = reduced;
    return wf_arena_check(arena, err);
}

/* Reads the old or new content of a changed file. *text lives as long as *out. */
static int read_side(git_blob **out, wf_span *text, git_repository *repository, const git_diff_file *file,
                     wf_error *err)
{
    *text = wf_span_of("");
    if (!file->mode || file->mode == GIT_FILEMODE_COMMIT)
        return WF_OK;
    WF_TRY(wf_git_try(git_blob_lookup(out, repository, &file->id), err, "read %s from the snapshot",
                      file->path));
    *text = (wf_span){git_blob_rawcontent(*out), (size_t)git_blob_rawsize(*out)};
    return WF_OK;
}

static int each_change(const wf_value *snapshot, const char *prefix, wf_change_handler handle, void *user,
                       wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_repository, repository);
    WF_GIT(git_diff, diff);
    WF_TRY(wf_git_open_snapshot(&repository, snapshot, err));
    WF_TRY(compare(&diff, repository, snapshot, err));
    for (size_t i = 0; i < git_diff_num_deltas(diff); i++) {
        const git_diff_delta *delta = git_diff_get_delta(diff, i);
        WF_GIT(git_blob, old_blob);
        WF_GIT(git_blob, new_blob);
        wf_span before, after;
        WF_TRY(read_side(&old_blob, &before, repository, &delta->old_file, err));
        WF_TRY(read_side(&new_blob, &after, repository, &delta->new_file, err));
        handle(user, wf_format(&arena, "%s%s", prefix, delta->new_file.path), before, after);
    }
    WF_EACH(submodule, wf_value_get(snapshot, "submodules"))
        WF_TRY(each_change(submodule->value, wf_format(&arena, "%s%s/", prefix, submodule->key), handle, user,
                           err));
    return wf_arena_check(&arena, err);
}

int wf_git_each_change(const wf_value *snapshot, wf_change_handler handle, void *user, wf_error *err)
{
    return each_change(snapshot, "", handle, user, err);
}

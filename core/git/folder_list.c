#include "git/folder_list.h"

#include "git/libgit2.h"
#include "git/snapshot.h"

int wf_snapshot_list(const wf_value **names, wf_arena *arena, const wf_value *snapshot, const char *path,
                     wf_error *err)
{
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        if (wf_path_within(submodule->key, path))
            return wf_snapshot_list(names, arena, submodule->value, wf_path_within(submodule->key, path),
                                    err);
    }
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, root);
    WF_GIT(git_tree_entry, entry);
    WF_GIT(git_tree, inner);
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), NULL, err));
    WF_TRY(wf_git_find_tree(&root, repository, wf_snapshot_files(snapshot), err));
    if (*path) {
        int found = git_tree_entry_bypath(&entry, root, path);
        if (found == GIT_ENOTFOUND || (found == 0 && git_tree_entry_type(entry) != GIT_OBJECT_TREE))
            return wf_fail(err, WF_ENOTFOUND, "the snapshot has no folder %s", path);
        if (found == 0)
            found = git_tree_lookup(&inner, repository, git_tree_entry_id(entry));
        WF_TRY(wf_git_try(found, err, "read %s from the snapshot", path));
    }
    const git_tree *folder = inner ? inner : root;
    wf_value *list = wf_array(arena);
    for (size_t i = 0; i < git_tree_entrycount(folder); i++) {
        const git_tree_entry *file = git_tree_entry_byindex(folder, i);
        if (git_tree_entry_type(file) == GIT_OBJECT_BLOB)
            wf_push(arena, list, wf_string_copy(arena, wf_span_of(git_tree_entry_name(file))));
    }
    *names = list;
    return wf_arena_check(arena, err);
}

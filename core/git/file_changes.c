#include "git/file_changes.h"

#include "git/snapshot.h"
#include "git/tree_diff.h"

typedef struct change_list {
    wf_arena *arena;
    wf_value *changes;
} change_list;

static bool is_file(const git_tree_entry *entry)
{
    return entry && git_tree_entry_type(entry) != GIT_OBJECT_TREE;
}

static bool has_content(const git_tree_entry *entry)
{
    return S_ISREG(git_tree_entry_filemode(entry)) &&
           git_oid_streq(git_tree_entry_id(entry), WF_EMPTY_BLOB) != 0;
}

static const char *kind_of_change(const git_tree_entry *before, const git_tree_entry *after)
{
    if (!is_file(before))
        return WF_FILE_ADDED;
    if (!is_file(after))
        return WF_FILE_REMOVED;
    if (has_content(before) && has_content(after) &&
        git_tree_entry_filemode(before) == git_tree_entry_filemode(after))
        return WF_FILE_EDITED;
    return WF_FILE_RESHAPED;
}

static void add_change(void *user, const char *path, const git_tree_entry *before,
                       const git_tree_entry *after)
{
    const change_list *list = user;
    if ((is_file(before) || is_file(after)) && !wf_git_is_same_entry(before, after))
        wf_set_text(list->arena, list->changes, wf_strdup(list->arena, path), kind_of_change(before, after));
}

int wf_snapshot_file_changes(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                             const char *commit, const char *objects, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, before);
    WF_GIT(git_tree, after);
    const char *own = wf_text_at(snapshot, "objects");
    change_list list = {.arena = arena, .changes = wf_map(arena)};
    WF_TRY(wf_git_open_store(&repository, own, wf_streq(own, objects) ? NULL : objects, err));
    WF_TRY(wf_git_find_tree(&before, repository, commit, err));
    WF_TRY(wf_git_find_tree(&after, repository, wf_snapshot_sha(snapshot), err));
    WF_TRY(wf_git_walk_difference(repository, before, after, add_change, &list, err));
    *out = list.changes;
    return wf_arena_check(arena, err);
}

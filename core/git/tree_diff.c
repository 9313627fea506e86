#include "git/tree_diff.h"

enum { MAX_FOLDER_DEPTH = 2048 }; /* git's own */

typedef struct difference_walk {
    git_repository *repository;
    wf_tree_entry_handler handle;
    void *user;
    int depth;
    wf_error *err;
} difference_walk;

bool wf_git_is_same_entry(const git_tree_entry *a, const git_tree_entry *b)
{
    return a && b && git_oid_equal(git_tree_entry_id(a), git_tree_entry_id(b)) &&
           git_tree_entry_filemode(a) == git_tree_entry_filemode(b);
}

static bool is_folder(const git_tree_entry *entry)
{
    return entry && git_tree_entry_type(entry) == GIT_OBJECT_TREE;
}

/* Looks up the folder of an entry. *out stays NULL if the entry is NULL or no folder. */
static int open_folder(git_tree **out, const difference_walk *walk, const git_tree_entry *entry,
                       const char *path)
{
    if (!is_folder(entry))
        return WF_OK;
    return wf_git_try(git_tree_lookup(out, walk->repository, git_tree_entry_id(entry)), walk->err,
                      "read the folder %s", path);
}

static int walk_folder(difference_walk walk, const char *folder, const git_tree *before,
                       const git_tree *after);

static int walk_entry(const difference_walk *walk, wf_arena *arena, const char *folder,
                      const git_tree_entry *before, const git_tree_entry *after)
{
    const char *path = wf_path_join(arena, folder, git_tree_entry_name(before ? before : after));
    WF_TRY(wf_arena_check(arena, walk->err));
    walk->handle(walk->user, path, before, after);
    if (wf_git_is_same_entry(before, after) || (!is_folder(before) && !is_folder(after)))
        return WF_OK;
    WF_GIT(git_tree, old_folder);
    WF_GIT(git_tree, new_folder);
    WF_TRY(open_folder(&old_folder, walk, before, path));
    WF_TRY(open_folder(&new_folder, walk, after, path));
    return walk_folder(*walk, path, old_folder, new_folder);
}

static const git_tree_entry *entry_named(const git_tree *tree, const git_tree_entry *other)
{
    return tree ? git_tree_entry_byname(tree, git_tree_entry_name(other)) : NULL;
}

static int walk_folder(difference_walk walk, const char *folder, const git_tree *before,
                       const git_tree *after)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (++walk.depth > MAX_FOLDER_DEPTH)
        return wf_fail(walk.err, WF_EINVAL, "a commit's folders are more than %d deep", MAX_FOLDER_DEPTH);
    for (size_t i = 0; before && i < git_tree_entrycount(before); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(before, i);
        WF_TRY(walk_entry(&walk, &arena, folder, entry, entry_named(after, entry)));
    }
    for (size_t i = 0; after && i < git_tree_entrycount(after); i++) {
        const git_tree_entry *entry = git_tree_entry_byindex(after, i);
        if (!entry_named(before, entry))
            WF_TRY(walk_entry(&walk, &arena, folder, NULL, entry));
    }
    return WF_OK;
}

int wf_git_walk_difference(git_repository *repository, const git_tree *before, const git_tree *after,
                           wf_tree_entry_handler handle, void *user, wf_error *err)
{
    difference_walk walk = {.repository = repository, .handle = handle, .user = user, .err = err};
    return walk_folder(walk, "", before, after);
}

typedef struct path_list {
    wf_arena *arena;
    wf_value *paths;
} path_list;

static void add_if_changed(void *user, const char *path, const git_tree_entry *before,
                           const git_tree_entry *after)
{
    const path_list *list = user;
    bool is_file = (before && !is_folder(before)) || (after && !is_folder(after));
    if (is_file && !wf_git_is_same_entry(before, after))
        wf_set(list->arena, list->paths, wf_strdup(list->arena, path), NULL);
}

int wf_git_changed_paths(wf_value *paths, wf_arena *arena, git_repository *repository, const git_tree *before,
                         const git_tree *after, wf_error *err)
{
    path_list list = {.arena = arena, .paths = paths};
    WF_TRY(wf_git_walk_difference(repository, before, after, add_if_changed, &list, err));
    return wf_arena_check(arena, err);
}

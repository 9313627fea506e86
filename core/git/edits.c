#include "git/edits.h"

#include "git/libgit2.h"
#include "git/snapshot.h"

#include <git2/sys/repository.h>

enum { LARGEST_NEW_FILE = 1 << 20 };

WF_GIT_CLEANUP(git_patch)

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec > b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec > b.tv_nsec);
}

/* Whether the nearest folder that is left above `path` has changed, as adding, moving or removing a file
 * makes it. */
static bool has_folder_changed(wf_arena *arena, const char *path, struct timespec since)
{
    struct stat info = {0};
    do
        path = wf_path_parent(arena, path);
    while (lstat(path, &info) < 0 && strlen(path) > 1);
    return is_later(info.st_mtim, since);
}

/* Whether a file has changed since the search's time. The time of its last change of status is not enough: a
 * container's user, or a restored backup, sets that. */
static bool has_changed(const wf_edit_search *search, const git_diff_delta *delta, const char *path)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return has_folder_changed(search->arena, path, search->since);
    bool has_new_mode = delta->status == GIT_DELTA_MODIFIED && delta->old_file.mode != delta->new_file.mode;
    if (!is_later(info.st_ctim, search->since))
        return false;
    return is_later(info.st_mtim, search->since) || has_new_mode ||
           has_folder_changed(search->arena, path, search->since);
}

static bool is_edit(const wf_edit_search *search, const git_diff_delta *delta, const char *path)
{
    if (delta->old_file.mode == GIT_FILEMODE_COMMIT || delta->new_file.mode == GIT_FILEMODE_TREE ||
        (delta->status == GIT_DELTA_DELETED && search->is_sparse))
        return false;
    return wf_find(search->edited, path) || has_changed(search, delta, path);
}

static int add_line(const git_diff_delta *delta, const git_diff_hunk *hunk, const git_diff_line *line,
                    void *added)
{
    (void)delta;
    (void)hunk;
    if (line->origin == GIT_DIFF_LINE_ADDITION)
        wf_buf_add(added, line->content, line->content_len);
    return 0;
}

/* Completes an edit from the delta at `index`, and gives it to the search's callback. */
static int pass_on_diff(const wf_edit_search *search, wf_edit edit, const char *file, git_diff *diff,
                        size_t index, wf_error *err)
{
    WF_GIT(git_patch, patch);
    WF_AUTO_BUF wf_buf added = {0};
    WF_TRY(wf_git_try(git_patch_from_diff(&patch, diff, index), err, "compare %s", file));
    if (!patch)
        return WF_OK;
    const git_diff_delta *delta = git_patch_get_delta(patch);
    if ((delta->flags & GIT_DIFF_FLAG_BINARY) && S_ISREG(delta->new_file.mode))
        WF_TRY(wf_read_file(&added, file, delta->new_file.size, err));
    else
        WF_TRY(wf_git_try(git_patch_print(patch, add_line, &added), err, "compare %s", file));
    WF_TRY(wf_buf_check(&added, err));
    git_buf text = {0};
    int status = git_patch_to_buf(&text, patch);
    edit.diff = (wf_span){text.ptr, text.size};
    edit.added = (wf_span){wf_buf_text(&added), added.len};
    if (status == 0)
        search->found(search->user, &edit);
    git_buf_dispose(&text);
    return wf_git_try(status, err, "write the edits as a patch");
}

static const char *why_not_diffed(const git_diff_delta *delta)
{
    if (delta->status == GIT_DELTA_IGNORED)
        return "git ignores it";
    if (delta->status == GIT_DELTA_UNTRACKED && delta->new_file.size > LARGEST_NEW_FILE)
        return "it is new, and over 1 MiB";
    return NULL;
}

/* Gives a repository a working tree, an empty index and no settings. Returns libgit2's status. */
static int attach_folder(git_repository *repository, const char *folder)
{
    WF_GIT(git_index, index);
    WF_GIT(git_config, config);
    if (git_index_new(&index) < 0 || git_repository_set_index(repository, index) < 0)
        return -1;
    if (git_config_new(&config) < 0 || git_repository_set_config(repository, config) < 0)
        return -1;
    return git_repository_set_workdir(repository, folder, 0);
}

/* Compares the snapshot's tree with `folder`. `prefix` leads from the outermost repository to this one, and
 * is "" or ends in a slash. */
static int compare(git_diff **out, git_repository *repository, const char *folder, const wf_value *snapshot,
                   const char *prefix, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_GIT(git_tree, tree);
    git_diff_options options = {.version = GIT_DIFF_OPTIONS_VERSION,
                                .flags = GIT_DIFF_INCLUDE_UNTRACKED | GIT_DIFF_RECURSE_UNTRACKED_DIRS |
                                         GIT_DIFF_SHOW_UNTRACKED_CONTENT | GIT_DIFF_SHOW_BINARY |
                                         GIT_DIFF_INCLUDE_IGNORED | GIT_DIFF_RECURSE_IGNORED_DIRS |
                                         GIT_DIFF_IGNORE_SUBMODULES,
                                .context_lines = 3,
                                .old_prefix = wf_format(&arena, "a/%s", prefix),
                                .new_prefix = wf_format(&arena, "b/%s", prefix)};
    if (wf_snapshot_files(snapshot))
        WF_TRY(wf_git_find_tree(&tree, repository, wf_snapshot_files(snapshot), err));
    if (attach_folder(repository, folder) < 0 ||
        git_diff_tree_to_workdir(out, repository, tree, &options) < 0)
        return wf_git_try(-1, err, "look for edits in %s", folder);
    return WF_OK;
}

static int find_edits(wf_edit_search *search, const char *folder, const wf_value *snapshot,
                      const char *prefix, wf_error *err)
{
    wf_arena *arena = search->arena;
    /* A link that a job put in the folder's place could lead to any of the user's files. */
    if (!wf_is_folder(folder) || !wf_streq(wf_real_path(arena, folder), folder))
        return WF_OK;
    WF_GIT(git_repository, repository);
    WF_GIT(git_diff, diff);
    WF_TRY(wf_git_open_store(&repository, wf_text_at(snapshot, "objects"), NULL, err));
    WF_TRY(compare(&diff, repository, folder, snapshot, prefix, err));
    for (size_t i = 0; i < git_diff_num_deltas(diff); i++) {
        const git_diff_delta *delta = git_diff_get_delta(diff, i);
        const char *path = wf_path_join(arena, folder, delta->new_file.path);
        if (!is_edit(search, delta, path))
            continue;
        wf_set(arena, search->edited, path, NULL);
        wf_edit edit = {.path = wf_format(arena, "%s%s", prefix, delta->new_file.path),
                        .not_diffed = why_not_diffed(delta)};
        if (edit.not_diffed)
            search->found(search->user, &edit);
        else
            WF_TRY(pass_on_diff(search, edit, path, diff, i, err));
    }
    WF_EACH(submodule, wf_value_get(snapshot, "submodules")) {
        const char *inner = wf_path_join(arena, folder, submodule->key);
        if (wf_exists(wf_path_join(arena, inner, ".git")))
            WF_TRY(find_edits(search, inner, submodule->value,
                              wf_format(arena, "%s%s/", prefix, submodule->key), err));
    }
    return wf_arena_check(arena, err);
}

int wf_git_find_edits(wf_edit_search *search, const char *folder, const wf_value *snapshot, wf_error *err)
{
    return find_edits(search, folder, snapshot, "", err);
}

#include "git/update.h"

#include "base/open_beneath.h"
#include "git/snapshot.h"
#include "git/tree_writer.h"

#include <errno.h>
#include <unistd.h>

static int remove_file(int target, const char *path, wf_error *err)
{
    WF_AUTO_FD int folder = wf_open_beneath(target, wf_folder_part(path), WF_BENEATH_FIND);
    if (folder >= 0 && unlinkat(folder, wf_path_name(path), 0) < 0 && errno != ENOENT && errno != EISDIR)
        return wf_fail_errno(err, "remove %s", path);
    return WF_OK;
}

static int update_files(size_t *changed, wf_arena *arena, int target, const wf_value *from,
                        const wf_value *to, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, old_tree);
    WF_GIT(git_tree, new_tree);
    WF_GIT(git_diff, diff);
    WF_TRY(wf_git_open_store(&repository, wf_text_at(to, "objects"), wf_text_at(from, "objects"), err));
    WF_TRY(wf_git_find_tree(&old_tree, repository, wf_snapshot_files(from), err));
    WF_TRY(wf_git_find_tree(&new_tree, repository, wf_snapshot_files(to), err));
    WF_TRY(wf_git_try(git_diff_tree_to_tree(&diff, repository, old_tree, new_tree, NULL), err,
                      "compare the snapshots"));
    wf_value *written = wf_map(arena);
    for (size_t i = 0; i < git_diff_num_deltas(diff); i++) {
        const git_diff_delta *delta = git_diff_get_delta(diff, i);
        if (delta->status == GIT_DELTA_DELETED)
            WF_TRY(remove_file(target, delta->old_file.path, err));
        else
            wf_set(arena, written, wf_strdup(arena, delta->new_file.path), NULL);
        if (delta->new_file.mode != GIT_FILEMODE_COMMIT)
            ++*changed;
    }
    WF_TRY(wf_arena_check(arena, err));
    wf_tree_writer writer = {.repository = repository, .target = target, .only = written};
    return wf_write_tree(&writer, arena, git_tree_id(new_tree), err);
}

int wf_git_update(size_t *changed, wf_arena *arena, int target, const wf_value *from, const wf_value *to,
                  wf_error *err)
{
    WF_TRY(update_files(changed, arena, target, from, to, err));
    WF_EACH(submodule, wf_value_get(to, "submodules")) {
        const wf_value *before = wf_value_get(wf_value_get(from, "submodules"), submodule->key);
        if (!before)
            continue;
        WF_AUTO_FD int inner = wf_open_beneath(target, wf_span_of(submodule->key), WF_BENEATH_FIND);
        if (inner >= 0 && faccessat(inner, ".git", F_OK, 0) == 0)
            WF_TRY(wf_git_update(changed, arena, inner, before, submodule->value, err));
    }
    return WF_OK;
}

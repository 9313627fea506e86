#include "git/base.h"

#include "git/history.h"
#include "git/libgit2.h"
#include "git/snapshot.h"

enum { LARGEST_TEXT_FILE = 64 << 20 };
enum { MAX_EXPORTED_RANGES = 100000 }; /* a bundle's manifest has to stay within the limits of JSON */

static int open_history(git_repository **out, const wf_value *snapshot, wf_error *err)
{
    return wf_git_open_store(out, wf_text_at(snapshot, "objects"), wf_get_text(snapshot, "borrowed"), err);
}

static int find_merge_base(const char **out, wf_arena *arena, git_repository *repository,
                           const wf_value *base, const wf_value *snapshot, wf_error *err)
{
    const char *shallow = wf_text_at(snapshot, "shallow");
    const char *branch = wf_text_at(base, "branch");
    wf_git_comparison comparison = {0};
    WF_TRY(wf_git_compare(&comparison, arena, repository, shallow, wf_text_at(base, "from"),
                          wf_snapshot_sha(snapshot), err));
    if (wf_value_count(comparison.merge_bases)) {
        *out = wf_value_text(wf_value_at(comparison.merge_bases, 0));
        return WF_OK;
    }
    if (*shallow)
        return wf_fail(err, WF_ENOTFOUND,
                       "this shallow clone has no commit in common with %s; `git fetch --unshallow` gets one",
                       branch);
    return wf_fail(err, WF_ENOTFOUND, "the source has no commit in common with %s", branch);
}

static int find_commit(const char **out, wf_arena *arena, const wf_value *base, const wf_value *snapshot,
                       wf_error *err)
{
    WF_GIT(git_repository, repository);
    const char *from = wf_get_text(base, "from");
    if (!base)
        return wf_fail(err, WF_ENOTFOUND, "the stored run has none; `wfrun rerun --current` looks for one");
    if (wf_get_text(base, "problem"))
        return wf_fail(err, WF_ENOTFOUND, "%s", wf_text_at(base, "problem"));
    *out = wf_get_text(base, "commit");
    if (!from)
        return WF_OK;
    WF_TRY(open_history(&repository, snapshot, err));
    if (wf_streq(wf_text_at(base, "kind"), WF_MERGE_BASE))
        return find_merge_base(out, arena, repository, base, snapshot, err);
    *out = wf_git_peel_id(arena, repository, from);
    if (!*out)
        return wf_fail(err, WF_ENOTFOUND,
                       "the repository no longer has %s, the commit of the last green night", from);
    return WF_OK;
}

int wf_base_commit(const char **out, wf_arena *arena, const wf_value *base, const wf_value *snapshot,
                   wf_error *err)
{
    if (find_commit(out, arena, base, snapshot, err) < 0)
        return wf_wrap(err, "cannot find the base");
    return wf_arena_check(arena, err);
}

/* The lines that a diff has given so far. */
typedef struct changed_lines {
    wf_arena *arena;
    wf_value *files;
} changed_lines;

static int add_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *user)
{
    const changed_lines *changed = user;
    wf_arena *arena = changed->arena;
    const char *path = delta->new_file.path;
    if (!hunk->new_lines || !S_ISREG(delta->new_file.mode))
        return 0;
    if (!wf_find(changed->files, path))
        wf_set(arena, changed->files, wf_strdup(arena, path), wf_array(arena));
    wf_value *range = wf_array(arena);
    wf_push(arena, range, wf_number(arena, hunk->new_start));
    wf_push(arena, range, wf_number(arena, hunk->new_start + hunk->new_lines - 1));
    wf_push(arena, (wf_value *)wf_value_get(changed->files, path), range);
    return 0;
}

static int compare(changed_lines *changed, const char *commit, const wf_value *snapshot, wf_error *err)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_tree, before);
    WF_GIT(git_tree, after);
    WF_GIT(git_diff, diff);
    WF_TRY(open_history(&repository, snapshot, err));
    WF_TRY(wf_git_find_tree(&before, repository, commit, err));
    WF_TRY(wf_git_find_tree(&after, repository, wf_snapshot_files(snapshot), err));
    /* The heuristic is git's default, so the lines are those that `git diff` shows. */
    git_diff_options options = {.version = GIT_DIFF_OPTIONS_VERSION,
                                .flags = GIT_DIFF_INDENT_HEURISTIC,
                                .context_lines = 0,
                                .max_size = LARGEST_TEXT_FILE};
    git_diff_find_options renames = {.version = GIT_DIFF_FIND_OPTIONS_VERSION,
                                     .flags = GIT_DIFF_FIND_RENAMES};
    int status = git_diff_tree_to_tree(&diff, repository, before, after, &options);
    if (status == 0)
        status = git_diff_find_similar(diff, &renames);
    if (status == 0)
        status = git_diff_foreach(diff, NULL, NULL, add_hunk, NULL, changed);
    return wf_git_try(status, err, "compare the source with its base, %.8s", commit);
}

int wf_base_changed_lines(const wf_value **out, wf_arena *arena, const wf_value *base,
                          const wf_value *snapshot, wf_error *err)
{
    const char *commit = NULL;
    WF_TRY(wf_base_commit(&commit, arena, base, snapshot, err));
    *out = wf_value_get(base, "lines");
    if (!commit || *out)
        return WF_OK;
    changed_lines changed = {.arena = arena, .files = wf_map(arena)};
    *out = changed.files;
    int status = compare(&changed, commit, snapshot, err);
    if (status < 0 && wf_flag_at(snapshot, "partial"))
        return wf_wrap(err, "this partial clone lacks files, which `git diff --stat %.8s` fetches", commit);
    WF_TRY(status);
    return wf_arena_check(arena, err);
}

static int work_out(wf_value *into, wf_arena *arena, const wf_value *base, const wf_value *snapshot,
                    const wf_value *left_out, wf_error *err)
{
    const char *commit = NULL;
    const wf_value *files = NULL;
    WF_TRY(find_commit(&commit, arena, base, snapshot, err));
    if (!commit)
        return WF_OK;
    WF_TRY(wf_base_changed_lines(&files, arena, base, snapshot, err));
    wf_value *is_left_out = wf_map(arena);
    WF_EACH(path, left_out)
        wf_set(arena, is_left_out, wf_value_text(path->value), NULL);
    wf_value *lines = wf_map(arena);
    size_t ranges = 0;
    WF_EACH(file, files) {
        if (wf_find(is_left_out, file->key))
            continue;
        wf_set(arena, lines, file->key, file->value);
        ranges += wf_value_count(file->value);
    }
    if (ranges > MAX_EXPORTED_RANGES)
        return wf_fail(err, WF_EINVAL, "a bundle holds at most %d ranges of changed lines",
                       MAX_EXPORTED_RANGES);
    wf_set_text(arena, into, "commit", commit);
    wf_set(arena, into, "lines", lines);
    return WF_OK;
}

wf_value *wf_base_for_export(wf_arena *arena, const wf_value *base, const wf_value *snapshot,
                             const wf_value *left_out)
{
    wf_value *exported = wf_pick(arena, base, "kind");
    wf_error err;
    if (work_out(exported, arena, base, snapshot, left_out, &err) < 0)
        wf_set_text(arena, exported, "problem", wf_strdup(arena, err.message));
    return exported;
}

/* Takes a scan through its stages, and decides what each candidate and each missing file means. */
#include "git/scan_parts.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

int wf_scan_read_index(wf_index_file *index, wf_arena *arena, const wf_scan *scan, wf_error *err)
{
    const char *path = wf_path_join(arena, git_repository_path(scan->repository), "index");
    WF_TRY(wf_arena_check(arena, err));
    int status = wf_index_file_read(index, path, err);
    if (status != WF_EUNSUPPORTED)
        return status;
    WF_AUTO_BUF wf_buf listing = {0};
    const char *argv[] = {"git", "ls-files", "-z", "--stage", "-t", NULL};
    if (wf_scan_run_git(&listing, arena, scan, argv, err) < 0)
        return wf_wrap(err, "the index of %s is split or sparse, and git is needed to read it", scan->root);
    return wf_index_file_from_listing(index, (wf_span){listing.ptr, listing.len}, err);
}

static int scan_submodule(wf_scan_state *state, const git_index_entry *tracked)
{
    const char *path = wf_path_join(state->arena, state->scan->root, tracked->path);
    if (!wf_exists(wf_path_join(state->arena, path, ".git")))
        return WF_OK;
    WF_GIT(git_repository, inner);
    WF_TRY(wf_git_open(&inner, path, state->err));
    git_oid head;
    const char *commit = "";
    if (git_reference_name_to_id(&head, inner, "HEAD") == 0) {
        wf_scan_record_change(state, (wf_scan_candidate){.name = tracked->path, .tracked = tracked},
                              GIT_FILEMODE_COMMIT, &head);
        commit = wf_git_hex(state->arena, &head);
    }
    wf_set_text(state->arena, state->scan->submodules, wf_strdup(state->arena, tracked->path), commit);
    return WF_OK;
}

/* Reads a candidate's status again, since much may have been stored since the walk. It is all zero for one
 * that has vanished. Fails if `scratch`, which holds the path, has. */
static int read_status(struct stat *out, wf_scan_state *state, const wf_arena *scratch, const char *path)
{
    WF_TRY(wf_arena_check(scratch, state->err));
    *out = (struct stat){0};
    if (lstat(path, out) < 0 && errno != ENOENT && errno != ENOTDIR)
        return wf_fail_errno(state->err, "read %s", path);
    return WF_OK;
}

static bool is_file_or_link(const struct stat *info)
{
    return S_ISREG(info->st_mode) || S_ISLNK(info->st_mode);
}

static int scan_tracked(wf_scan_state *state, wf_arena *scratch, wf_scan_candidate file, const char *path)
{
    struct stat info;
    git_oid id;
    bool is_excluded = wf_scan_is_excluded(state, scratch, file.name);
    WF_TRY(read_status(&info, state, scratch, path));
    if (S_ISDIR(info.st_mode) && file.tracked->mode == GIT_FILEMODE_COMMIT)
        return scan_submodule(state, file.tracked);
    if (!is_file_or_link(&info))
        state->seen[file.tracked - state->index.entries.first] = false;
    else if (!is_excluded)
        return wf_scan_file(&id, state, file, path, &info);
    return WF_OK;
}

static int scan_untracked(wf_scan_state *state, wf_arena *scratch, wf_scan_candidate file, const char *path)
{
    if (wf_scan_is_left_out(state, scratch, file.name)) {
        wf_push(state->arena, state->scan->left_out, wf_string_copy(state->arena, wf_span_of(file.name)));
        return WF_OK;
    }
    if (file.cached) {
        wf_scan_record_change(state, file, file.cached->mode, &file.cached->id);
        wf_untracked_cache_keep(state->scan->cache, file.cached);
        return wf_arena_check(scratch, state->err);
    }
    time_t now = time(NULL);
    struct stat info;
    WF_TRY(read_status(&info, state, scratch, path));
    if (!is_file_or_link(&info))
        return WF_OK;
    git_index_entry entry = {.mode = wf_scan_mode(state, &info, NULL), .path = file.name};
    WF_TRY(wf_scan_file(&entry.id, state, file, path, &info));
    wf_untracked_cache_add(state->scan->cache, entry, &info, now);
    return WF_OK;
}

static int scan_candidates(wf_scan_state *state)
{
    const wf_scan_candidate *candidates = (const wf_scan_candidate *)state->candidates.ptr;
    size_t count = state->candidates.len / sizeof *candidates;
    bool has_untracked = false;
    for (size_t i = 0; i < count; i++)
        has_untracked |= !candidates[i].tracked;
    bool cache_holds =
        has_untracked && wf_untracked_cache_check(state->scan->cache, state->scan->repository,
                                                  state->index.entries, state->attribute_files);
    for (size_t i = 0; i < count; i++) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        wf_scan_candidate file = candidates[i];
        const char *path = wf_path_join(&scratch, state->scan->root, file.name);
        if (!cache_holds)
            file.cached = NULL;
        if (file.tracked)
            WF_TRY(scan_tracked(state, &scratch, file, path));
        else
            WF_TRY(scan_untracked(state, &scratch, file, path));
    }
    return wf_buf_check(&state->changes, state->err);
}

/* Whether one of `files` has the name of a folder of `path`, or is in a folder that has the name `path`. */
static bool is_displaced(wf_buf *scratch, wf_index_range files, const char *path)
{
    wf_buf_resize(scratch, 0);
    wf_buf_puts(scratch, path);
    wf_buf_putc(scratch, '/');
    if (scratch->failed || wf_index_below(files, (wf_span){scratch->ptr, scratch->len}).count)
        return true;
    for (char *slash; (slash = strrchr(scratch->ptr, '/'));) {
        *slash = '\0';
        if (wf_index_find(files, scratch->ptr, 0))
            return true;
    }
    return false;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const git_index_entry *)a)->path, ((const git_index_entry *)b)->path);
}

/* Adds the removal of each tracked file that is missing. One that a sparse checkout has left out stays,
 * unless a new file is in its way. */
static int record_removals(wf_scan_state *state)
{
    WF_AUTO_BUF wf_buf removals = {0};
    WF_AUTO_BUF wf_buf scratch = {0};
    wf_index_range stored = wf_index_range_of(&state->changes);
    for (size_t i = 0; i < state->index.entries.count; i++) {
        const git_index_entry *entry = &state->index.entries.first[i];
        if (state->seen[i])
            continue;
        bool is_skipped = entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE;
        if (!is_skipped || is_displaced(&scratch, stored, entry->path))
            wf_buf_add(&removals, &(git_index_entry){.path = entry->path}, sizeof *entry);
    }
    WF_TRY(wf_buf_check(&scratch, state->err));
    WF_TRY(wf_buf_check(&removals, state->err));
    if (!removals.len)
        return WF_OK;
    wf_buf_add(&state->changes, removals.ptr, removals.len);
    WF_TRY(wf_buf_check(&state->changes, state->err));
    qsort(state->changes.ptr, wf_index_range_of(&state->changes).count, sizeof(git_index_entry),
          compare_paths);
    return WF_OK;
}

static int scan_only_submodules(wf_scan_state *state)
{
    wf_index_range entries = state->index.entries;
    for (size_t i = 0; i < entries.count; i++)
        if (entries.first[i].mode == GIT_FILEMODE_COMMIT)
            WF_TRY(scan_submodule(state, &entries.first[i]));
    return WF_OK;
}

static int run_scan(wf_scan_state *state)
{
    wf_scan *scan = state->scan;
    WF_TRY(wf_git_try(git_repository_odb(&state->objects, scan->repository), state->err, "open the objects"));
    if (!state->plain)
        WF_TRY(wf_scan_read_index(&state->index, state->arena, state->scan, state->err));
    if (scan->index_only)
        return scan_only_submodules(state);
    state->seen = WF_NEW_ARRAY(&state->names, bool, state->index.entries.count);
    if (!state->seen)
        return wf_fail_memory(state->err);
    state->trust_modes = state->plain || wf_git_flag(scan->repository, "core.fileMode", true);
    state->ignore_case = !state->plain && wf_git_flag(scan->repository, "core.ignoreCase", false);
    WF_TRY(wf_scan_walk(state));
    WF_TRY(scan_candidates(state));
    WF_TRY(record_removals(state));
    return wf_scan_write_trees(state);
}

int wf_scan_folder(wf_scan *scan, wf_arena *arena, wf_error *err)
{
    wf_scan_state state = {
        .scan = scan, .arena = arena, .err = err, .plain = !git_repository_workdir(scan->repository)};
    scan->submodules = wf_map(arena);
    scan->left_out = wf_array(arena);
    int status = run_scan(&state);
    git_index_free(state.shown);
    git_index_free(state.probe);
    git_odb_free(state.objects);
    wf_index_file_free(&state.index);
    wf_arena_free(&state.names);
    wf_buf_free(&state.candidates);
    wf_buf_free(&state.changes);
    WF_TRY(status);
    return wf_arena_check(arena, err);
}

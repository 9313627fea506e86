/* Reads the index, walks the folder by the ignore rules, and makes the tree. */
#include "git/scan_parts.h"

#include "git/ignore.h"

#include <errno.h>
#include <git2/sys/repository.h>
#include <stdlib.h>
#include <unistd.h>

/* Has git list a split or a sparse index, which libgit2 cannot read, and builds the index from that. */
static int list_index_with_git(wf_scan_state *state)
{
    WF_AUTO_BUF wf_buf listing = {0};
    WF_GIT(git_index, empty); /* or looking up attributes would try the real one again */
    /* Each line is "<tag> <mode> <id> <stage>\t<path>\0". */
    const char *argv[] = {"git", "ls-files", "-z", "--stage", "-t", NULL};
    if (wf_scan_run_git(&listing, state, argv) < 0)
        return wf_wrap(state->err, "libgit2 cannot read the index of %s, and git is needed for it",
                       state->scan->root);
    if (git_index_new(&empty) < 0 || git_repository_set_index(state->scan->repository, empty) < 0)
        return wf_git_try(-1, state->err, "make an index");
    WF_TRY(wf_git_try(git_index_new(&state->index), state->err, "make an index"));
    for (wf_span rest = {listing.ptr, listing.len}, line; wf_split(&rest, '\0', &line);) {
        const char *tab = strchr(line.ptr, '\t');
        git_index_entry entry = {0};
        if (line.ptr[0] == 'S')
            entry.flags_extended = GIT_INDEX_ENTRY_SKIP_WORKTREE;
        if (!tab || tab - line.ptr < 9 + GIT_OID_HEXSZ ||
            git_oid_fromstrn(&entry.id, line.ptr + 9, GIT_OID_HEXSZ) < 0)
            return wf_fail(state->err, WF_ESYSTEM, "git ls-files printed an unexpected line: %s", line.ptr);
        entry.mode = (uint32_t)strtoul(line.ptr + 2, NULL, 8);
        entry.path = tab + 1;
        WF_TRY(wf_git_try(git_index_add(state->index, &entry), state->err, "record %s", entry.path));
    }
    return WF_OK;
}

/* Turns the index's conflicts into ordinary entries. A file in conflict is tracked, and counts as changed. */
static int flatten_conflicts(wf_scan_state *state)
{
    WF_AUTO_BUF wf_buf entries = {0};
    for (size_t i = 0; i < git_index_entrycount(state->index); i++) {
        const git_index_entry *entry = git_index_get_byindex(state->index, i);
        if (git_index_entry_is_conflict(entry))
            wf_buf_add(&entries,
                       &(git_index_entry){.mode = entry->mode,
                                          .id = entry->id,
                                          .path = wf_strdup(state->arena, entry->path)},
                       sizeof *entry);
    }
    git_index_conflict_cleanup(state->index);
    const git_index_entry *flattened = (const git_index_entry *)entries.ptr;
    for (size_t i = 0; i < entries.len / sizeof *flattened; i++)
        WF_TRY(wf_git_try(git_index_add(state->index, &flattened[i]), state->err, "record %s",
                          flattened[i].path));
    return wf_buf_check(&entries, state->err);
}

static int read_index(wf_scan_state *state)
{
    if (state->plain)
        return wf_git_try(git_index_new(&state->index), state->err, "make an index");
    const char *path = wf_path_join(state->arena, git_repository_path(state->scan->repository), "index");
    struct stat info;
    if (stat(path, &info) == 0)
        state->index_time = info.st_mtim;
    if (git_index_open(&state->index, path) < 0)
        return list_index_with_git(state);
    return flatten_conflicts(state);
}

static int scan_submodule(wf_scan_state *state, const char *name, const char *path,
                          const git_index_entry *tracked)
{
    if (!wf_exists(wf_path_join(state->arena, path, ".git")))
        return WF_OK;
    WF_GIT(git_repository, inner);
    WF_TRY(wf_git_open(&inner, path, state->err));
    git_oid head;
    const char *commit = "";
    if (git_reference_name_to_id(&head, inner, "HEAD") == 0) {
        wf_scan_record_change(state, name, GIT_FILEMODE_COMMIT, &head, tracked);
        commit = wf_git_hex(state->arena, &head);
    }
    wf_set_text(state->arena, state->scan->submodules, wf_strdup(state->arena, name), commit);
    return WF_OK;
}

/* Puts the rules of the ignore file at `path` before `older`. */
static const wf_ignore *read_rules(wf_scan_state *state, wf_arena *arena, const wf_ignore *older,
                                   const char *folder, const char *path, int flags)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (fd < 0 || wf_read_all(&text, fd, SIZE_MAX) < 0) {
        /* Like git, go on without a file that is not for us. Other rules may guard secrets. */
        if (wf_is_resource_error(errno) || errno == EIO)
            state->unread_rules = wf_fail_errno(state->err, "read %s", path);
        return older;
    }
    return wf_ignore_add(arena, older, folder, (wf_span){wf_buf_text(&text), text.len}, state->ignore_case);
}

static int scan_level(wf_scan_state *state, const char *folder, const wf_ignore *rules, bool ignored);

static int scan_inner_folder(wf_scan_state *state, wf_arena *scratch, const char *name,
                             const wf_ignore *rules, bool ignored)
{
    const char *prefix = wf_format(scratch, "%s/", name);
    const char *path = wf_path_join(scratch, state->scan->root, name);
    size_t position;
    bool holds_tracked = git_index_find_prefix(&position, state->index, prefix) == 0;
    ignored = ignored || wf_ignore_matches(rules, name, true, false);
    /* Like git, stay out of a repository that is no submodule, and of a folder that cannot be read. */
    if (!holds_tracked) {
        if (ignored || access(path, R_OK | X_OK) < 0)
            return WF_OK;
        if (!state->plain && wf_exists(wf_path_join(scratch, path, ".git")))
            return WF_OK;
    }
    return scan_level(state, prefix, rules, ignored);
}

static int scan_name(wf_scan_state *state, wf_arena *scratch, const char *name, const wf_ignore *rules,
                     bool ignored)
{
    const char *path = wf_path_join(scratch, state->scan->root, name);
    struct stat info;
    if (lstat(path, &info) < 0) {
        if (errno == ENOENT)
            return WF_OK;
        return wf_fail_errno(state->err, "read %s", path);
    }
    size_t position = 0;
    const git_index_entry *tracked = NULL;
    if (git_index_find(&position, state->index, name) >= 0)
        tracked = git_index_get_byindex(state->index, position);
    bool excluded = wf_find(state->scan->options->excluded, path);
    if (S_ISDIR(info.st_mode) && (!tracked || tracked->mode != GIT_FILEMODE_COMMIT)) {
        if (excluded)
            return WF_OK;
        return scan_inner_folder(state, scratch, name, rules, ignored);
    }
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode) && !S_ISLNK(info.st_mode))
        return WF_OK;

    if (tracked) {
        state->seen[position] = true;
        if (S_ISDIR(info.st_mode))
            return scan_submodule(state, name, path, tracked);
        if (excluded)
            return WF_OK;
        return wf_scan_file(state, name, path, &info, tracked);
    }
    if (ignored || wf_ignore_matches(rules, name, false, false))
        return WF_OK;
    if (!excluded && !wf_word_in(wf_path_name(name), ".env .secrets"))
        return wf_scan_file(state, name, path, &info, NULL);
    wf_push(state->arena, state->scan->left_out, wf_string_copy(state->arena, wf_span_of(name)));
    return WF_OK;
}

/* Scans the names in `folder`, which is "" or ends in '/'. An ignored folder is entered only for its tracked
 * files. */
static int scan_level(wf_scan_state *state, const char *folder, const wf_ignore *rules, bool ignored)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *path = wf_path_join(&scratch, state->scan->root, folder);
    wf_value *names = NULL;
    WF_TRY(wf_list_folder(&names, &scratch, AT_FDCWD, path, state->err));
    if (!state->plain && !ignored)
        rules = read_rules(state, &scratch, rules, folder, wf_path_join(&scratch, path, ".gitignore"),
                           O_NOFOLLOW);
    WF_TRY(state->unread_rules);
    WF_EACH(name, names) {
        if (!wf_equal_folded(wf_value_text(name->value), ".git"))
            WF_TRY(scan_name(state, &scratch, wf_format(&scratch, "%s%s", folder, wf_value_text(name->value)),
                             rules, ignored));
    }
    return wf_arena_check(&scratch, state->err);
}

/* Reads the ignore rules that hold for the whole repository: the user's, and those in info/exclude. */
static const wf_ignore *standard_rules(wf_scan_state *state)
{
    const wf_snapshot_options *options = state->scan->options;
    const char *file = wf_git_setting(state->arena, state->scan->repository, "core.excludesFile");
    if (file && wf_starts_with(file, "~/") && options->home)
        file = wf_path_join(state->arena, options->home, file + 2);
    if (!file && options->config_home)
        file = wf_path_join(state->arena, options->config_home, "git/ignore");
    const wf_ignore *rules = NULL;
    if (file)
        rules = read_rules(state, state->arena, NULL, "",
                           wf_path_resolve(state->arena, state->scan->root, file), 0);
    return read_rules(
        state, state->arena, rules, "",
        wf_path_join(state->arena, git_repository_commondir(state->scan->repository), "info/exclude"), 0);
}

/* Writes the index as a tree. libgit2 calls an object that it could not open invalid, and errno is
 * overwritten by then. So a brief shortage gets a second try, and a lasting one is looked for. */
static int write_tree(wf_scan_state *state)
{
    wf_scan *scan = state->scan;
    int status = git_index_write_tree_to(&scan->tree, state->index, scan->repository);
    if (status < 0 && !wf_is_resource_error(errno)) {
        WF_AUTO_FD int probe = open("/", O_PATH | O_CLOEXEC);
        if (probe < 0)
            return wf_fail_errno(state->err, "store the snapshot of %s", scan->root);
        wf_close(&probe);
        status = git_index_write_tree_to(&scan->tree, state->index, scan->repository);
    }
    return wf_git_try(status, state->err, "store the snapshot of %s", scan->root);
}

static int apply_changes(wf_scan_state *state)
{
    for (size_t i = git_index_entrycount(state->index); i--;) {
        const git_index_entry *entry = git_index_get_byindex(state->index, i);
        if (!state->seen[i] && !(entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE))
            WF_TRY(wf_git_try(git_index_remove(state->index, wf_strdup(state->arena, entry->path), 0),
                              state->err, "record a deleted file"));
    }
    const git_index_entry *changes = (const git_index_entry *)state->changes.ptr;
    for (size_t i = 0; i < state->changes.len / sizeof *changes; i++)
        WF_TRY(
            wf_git_try(git_index_add(state->index, &changes[i]), state->err, "record %s", changes[i].path));
    WF_TRY(wf_buf_check(&state->changes, state->err));
    return write_tree(state);
}

static int scan_only_submodules(wf_scan_state *state)
{
    size_t count = git_index_entrycount(state->index);
    for (size_t i = 0; i < count; i++) {
        const git_index_entry *entry = git_index_get_byindex(state->index, i);
        if (entry->mode == GIT_FILEMODE_COMMIT)
            WF_TRY(scan_submodule(state, entry->path,
                                  wf_path_join(state->arena, state->scan->root, entry->path), entry));
    }
    return WF_OK;
}

static int run_scan(wf_scan_state *state)
{
    wf_scan *scan = state->scan;
    WF_TRY(wf_git_try(git_repository_odb(&state->objects, scan->repository), state->err, "open the objects"));
    WF_TRY(read_index(state));
    if (scan->index_only)
        return scan_only_submodules(state);
    size_t count = git_index_entrycount(state->index);
    state->seen = WF_NEW_ARRAY(state->arena, bool, count);
    if (!state->seen)
        return wf_fail_memory(state->err);
    const wf_ignore *rules = NULL;
    state->trust_modes = true;
    if (!state->plain) {
        state->trust_modes = wf_git_flag(scan->repository, "core.fileMode", true);
        state->ignore_case = wf_git_flag(scan->repository, "core.ignoreCase", false);
        rules = standard_rules(state);
    }
    WF_TRY(scan_level(state, "", rules, false));
    return apply_changes(state);
}

int wf_scan_folder(wf_scan *scan, wf_arena *arena, wf_error *err)
{
    wf_scan_state state = {
        .scan = scan, .arena = arena, .err = err, .plain = !git_repository_workdir(scan->repository)};
    scan->submodules = wf_map(arena);
    scan->left_out = wf_array(arena);
    int status = run_scan(&state);
    git_index_free(state.index);
    git_odb_free(state.objects);
    wf_buf_free(&state.changes);
    WF_TRY(status);
    return wf_arena_check(arena, err);
}

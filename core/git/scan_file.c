/* Decides whether a scanned file has changed, and stores its content. */
#include "git/scan_parts.h"

#include "process/child.h"

#include <errno.h>
#include <git2/sys/repository.h>
#include <limits.h>
#include <unistd.h>

uint32_t wf_scan_mode(const wf_scan_state *state, const struct stat *info, const git_index_entry *tracked)
{
    if (S_ISLNK(info->st_mode))
        return GIT_FILEMODE_LINK;
    if (tracked && !state->trust_modes && S_ISREG(tracked->mode))
        return tracked->mode;
    return info->st_mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
}

bool wf_scan_is_excluded(const wf_scan_state *state, wf_arena *scratch, const char *name)
{
    return wf_find(state->scan->options->excluded, wf_path_join(scratch, state->scan->root, name));
}

bool wf_scan_is_left_out(const wf_scan_state *state, wf_arena *scratch, const char *name)
{
    return wf_word_in(wf_path_name(name), ".env .secrets") || wf_scan_is_excluded(state, scratch, name);
}

int wf_scan_run_git(wf_buf *out, wf_arena *arena, const wf_scan *scan, const char *const *argv, wf_error *err)
{
    const wf_snapshot_options *options = scan->options;
    const char *home = options->home ? options->home : "/";
    const char *env[] = {wf_format(arena, "HOME=%s", home), wf_format(arena, "PATH=%s", options->search_path),
                         "GIT_OPTIONAL_LOCKS=0", NULL};
    wf_command command = {.argv = argv, .env = env, .cwd = scan->root, .search_path = options->search_path};
    return wf_capture(out, &command, NULL, err);
}

/* Lets libgit2 see the index's entry for a path, if there is one. An entry whose content a partial clone
 * lacks is refused, and would be of no use. */
static int show_entry(wf_scan_state *state, const char *name)
{
    const git_index_entry *entry = wf_index_find(state->index.entries, name, 0);
    if (!entry || git_index_get_bypath(state->shown, name, 0))
        return WF_OK;
    errno = 0;
    int status = git_index_add(state->shown, entry);
    return wf_is_resource_error(errno) ? wf_git_try(status, state->err, "record %s", name) : WF_OK;
}

/* Gives the repository an index with only what libgit2 looks up to convert a file: its own entry, for the
 * line ends that it has so far, and each .gitattributes above it. libgit2 would otherwise read the real one.
 */
static int show_index(wf_scan_state *state, const char *name)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (!state->shown && (git_index_new(&state->shown) < 0 ||
                          git_repository_set_index(state->scan->repository, state->shown) < 0))
        return wf_git_try(-1, state->err, "make an index");
    WF_TRY(show_entry(state, ".gitattributes"));
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        WF_TRY(show_entry(state, wf_format(&scratch, "%.*s/.gitattributes", (int)(slash - name), name)));
    WF_TRY(wf_arena_check(&scratch, state->err));
    return show_entry(state, name);
}

/* Asks git whether a file with a filter is unchanged. libgit2 runs no external filter, such as LFS's, and
 * would take a file that was only touched for changed. */
static bool is_unchanged_behind_filter(wf_scan_state *state, const git_index_entry *entry)
{
    const char *names[] = {"filter", "working-tree-encoding"};
    const char *values[2] = {0};
    if (git_attr_get_many(values, state->scan->repository, 0, entry->path, 2, names) != 0)
        return false;
    if (!GIT_ATTR_HAS_VALUE(values[0]) && !GIT_ATTR_HAS_VALUE(values[1]))
        return false;
    WF_AUTO_BUF wf_buf id = {0};
    const char *argv[] = {"git", "hash-object", "--", entry->path, NULL};
    if (wf_scan_run_git(&id, state->arena, state->scan, argv, state->err) != 0)
        return false;
    return wf_starts_with(wf_buf_text(&id), wf_git_hex(state->arena, &entry->id));
}

/* Stores a file as it is, without git's conversions. Returns libgit2's status. */
static int store_raw(git_oid *id, wf_scan_state *state, const char *path, const struct stat *info)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    git_odb_stream *stream = NULL;
    int status =
        git_odb_open_wstream(&stream, state->objects, (git_object_size_t)info->st_size, GIT_OBJECT_BLOB);
    char chunk[64 * 1024];
    while (status == 0) {
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got <= 0)
            break;
        status = git_odb_stream_write(stream, chunk, (size_t)got);
    }
    if (status == 0)
        status = git_odb_stream_finalize_write(id, stream);
    git_odb_stream_free(stream);
    return status;
}

/* Stores a plain file, and returns libgit2's status. Hashing first saves compressing a file that an earlier
 * run has stored. */
static int store_file(git_oid *id, wf_scan_state *state, const char *name, const char *path,
                      const struct stat *info)
{
    git_repository *repository = state->scan->repository;
    /* A filter that refuses the file, as core.safecrlf does, must not keep it out of the snapshot. */
    errno = 0;
    bool raw = state->plain || git_repository_hashfile(id, repository, path, GIT_OBJECT_BLOB, name) < 0;
    if (raw && wf_is_resource_error(errno))
        return -1;
    if (raw)
        WF_TRY(git_odb_hashfile(id, path, GIT_OBJECT_BLOB));
    if (git_odb_exists(state->objects, id))
        return 0;
    if (raw)
        return store_raw(id, state, path, info);
    return git_blob_create_from_workdir(id, repository, name);
}

/* Stores a file's content, or a link's target, as a blob. */
static int store_content(git_oid *id, wf_scan_state *state, const char *name, const char *path,
                         const struct stat *info)
{
    int status;
    if (S_ISLNK(info->st_mode)) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length < 0)
            return wf_fail_errno(state->err, "read %s", path);
        status = git_odb_write(id, state->objects, target, (size_t)length, GIT_OBJECT_BLOB);
    } else {
        status = store_file(id, state, name, path, info);
    }
    return wf_git_try(status, state->err, "copy %s into the snapshot", path);
}

void wf_scan_record_change(wf_scan_state *state, wf_scan_candidate file, uint32_t mode, const git_oid *id)
{
    const git_index_entry *tracked = file.tracked;
    if (!tracked || tracked->mode != mode || !git_oid_equal(&tracked->id, id) ||
        tracked->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD)
        wf_buf_add(&state->changes, &(git_index_entry){.mode = mode, .id = *id, .path = file.name},
                   sizeof *tracked);
}

/* Refuses a path that git would not add, such as one that some file systems take for .git. */
static int check_new_path(wf_scan_state *state, const char *name, uint32_t mode, const git_oid *id)
{
    int status = state->probe ? git_index_clear(state->probe) : git_index_new(&state->probe);
    if (status == 0)
        status = git_index_add(state->probe, &(git_index_entry){.mode = mode, .id = *id, .path = name});
    return wf_git_try(status, state->err, "record %s", name);
}

/* Gives the id of a file's content, which it stores unless the index has it. */
static int identify(git_oid *id, wf_scan_state *state, wf_scan_candidate file, const char *path,
                    const struct stat *info)
{
    if (file.tracked)
        *id = file.tracked->id;
    if (file.tracked && wf_index_file_is_current(&state->index, file.tracked, info))
        return WF_OK;
    if (S_ISREG(info->st_mode) && !state->plain) {
        WF_TRY(show_index(state, file.name));
        if (file.tracked && is_unchanged_behind_filter(state, file.tracked))
            return WF_OK;
    }
    return store_content(id, state, file.name, path, info);
}

int wf_scan_file(git_oid *id, wf_scan_state *state, wf_scan_candidate file, const char *path,
                 const struct stat *info)
{
    uint32_t mode = wf_scan_mode(state, info, file.tracked);
    WF_TRY(identify(id, state, file, path, info));
    if (!file.tracked)
        WF_TRY(check_new_path(state, file.name, mode, id));
    wf_scan_record_change(state, file, mode, id);
    return WF_OK;
}

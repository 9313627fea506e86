/* Decides whether a scanned file has changed, and stores its content. */
#include "git/scan_parts.h"

#include "process/child.h"

#include <limits.h>
#include <unistd.h>

/* Without a repository nothing is ignored, and the folder may well be someone's whole home. */
enum { MAX_PLAIN_FILES = 100000 };
#define MAX_PLAIN_BYTES ((uint64_t)2 << 30)

int wf_scan_run_git(wf_buf *out, wf_scan_state *state, const char *const *argv)
{
    const wf_snapshot_options *options = state->scan->options;
    const char *home = options->home ? options->home : "/";
    const char *env[] = {wf_format(state->arena, "HOME=%s", home),
                         wf_format(state->arena, "PATH=%s", options->search_path), "GIT_OPTIONAL_LOCKS=0",
                         NULL};
    wf_command command = {
        .argv = argv, .env = env, .cwd = state->scan->root, .search_path = options->search_path};
    return wf_capture(out, &command, NULL, state->err);
}

static bool is_same_time(git_index_time recorded, struct timespec now)
{
    return recorded.seconds == (int32_t)now.tv_sec &&
           (!recorded.nanoseconds || recorded.nanoseconds == now.tv_nsec);
}

/* Whether a file was written in the index's own moment, or later, and so could have changed again unseen. */
static bool is_racy(const wf_scan_state *state, const git_index_entry *entry, struct timespec modified)
{
    if (modified.tv_sec != state->index_time.tv_sec)
        return modified.tv_sec > state->index_time.tv_sec;
    return !entry->mtime.nanoseconds || modified.tv_nsec >= state->index_time.tv_nsec;
}

/* Whether a file's status alone shows that it is as the index has it. */
static bool is_unchanged(const wf_scan_state *state, const git_index_entry *entry, const struct stat *info)
{
    if (is_racy(state, entry, info->st_mtim) || (entry->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD))
        return false;
    return entry->file_size == (uint32_t)info->st_size && entry->ino == (uint32_t)info->st_ino &&
           is_same_time(entry->mtime, info->st_mtim) && is_same_time(entry->ctime, info->st_ctim);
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
    if (wf_scan_run_git(&id, state, (const char *[]){"git", "hash-object", "--", entry->path, NULL}) != 0)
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
    bool raw = state->plain || git_repository_hashfile(id, repository, path, GIT_OBJECT_BLOB, name) < 0;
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

void wf_scan_record_change(wf_scan_state *state, const char *name, uint32_t mode, const git_oid *id,
                           const git_index_entry *tracked)
{
    if (!tracked || tracked->mode != mode || !git_oid_equal(&tracked->id, id) ||
        tracked->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD)
        wf_buf_add(&state->changes,
                   &(git_index_entry){.mode = mode, .id = *id, .path = wf_strdup(state->arena, name)},
                   sizeof *tracked);
}

static uint32_t git_mode_of(const struct stat *info)
{
    if (S_ISLNK(info->st_mode))
        return GIT_FILEMODE_LINK;
    if (info->st_mode & S_IXUSR)
        return GIT_FILEMODE_BLOB_EXECUTABLE;
    return GIT_FILEMODE_BLOB;
}

/* Counts a file of a plain folder against the limits. */
static int count_plain_file(wf_scan_state *state, const struct stat *info)
{
    state->plain_files++;
    state->plain_bytes += (uint64_t)info->st_size;
    if (state->plain_files <= MAX_PLAIN_FILES && state->plain_bytes <= MAX_PLAIN_BYTES)
        return WF_OK;
    return wf_fail(state->err, WF_EINVAL,
                   "%s is no git repository, and is past the limit of 100,000 files or 2 GiB for copying a "
                   "plain folder; start wfrun in the project's folder",
                   state->scan->root);
}

int wf_scan_file(wf_scan_state *state, const char *name, const char *path, const struct stat *info,
                 const git_index_entry *tracked)
{
    uint32_t mode = git_mode_of(info);
    if (tracked && !state->trust_modes && S_ISREG(mode) && S_ISREG(tracked->mode))
        mode = tracked->mode;
    if (state->plain)
        WF_TRY(count_plain_file(state, info));
    git_oid id = {0};
    bool unchanged = false;
    if (tracked) {
        id = tracked->id;
        unchanged = is_unchanged(state, tracked, info) ||
                    (S_ISREG(mode) && is_unchanged_behind_filter(state, tracked));
    }
    if (!unchanged)
        WF_TRY(store_content(&id, state, name, path, info));
    wf_scan_record_change(state, name, mode, &id, tracked);
    return WF_OK;
}

#include "net/atomic_copy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

int wf_whole_file(wf_http_body *out, int fd, wf_error *err)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return wf_fail_errno(err, "measure a file");
    *out = wf_http_body_file(fd, 0, (uint64_t)info.st_size);
    return WF_OK;
}

const char *wf_draft_name(wf_arena *arena)
{
    uint64_t tag;
    if (getrandom(&tag, sizeof tag, 0) < 0)
        tag = (uint64_t)gettid() << 40 ^ (uint64_t)wf_wall_time() ^ arena->left << 24;
    return wf_format(arena, ".wfrun-%016" PRIx64 ".part", tag);
}

static int fill(int *fd, wf_atomic_copy *copy, wf_error *err)
{
    char chunk[128 * 1024];
    copy->progress.total = copy->body.size;
    for (uint64_t at = 0; at < copy->body.size; at += sizeof chunk) {
        size_t count = (size_t)WF_MIN(sizeof chunk, copy->body.size - at);
        WF_TRY(wf_stop_fail(copy->stop, err));
        WF_TRY(copy->body.read(&copy->body, at, chunk, count, err));
        if (wf_write_all(*fd, chunk, count) < 0)
            return wf_fail_errno(err, "write %s", copy->path);
        wf_progress_note(&copy->progress, at + count);
    }
    if (copy->durable && fdatasync(*fd) < 0 && errno != EINVAL)
        return wf_fail_errno(err, "write %s", copy->path);
    if (close(wf_take_fd(fd)) < 0)
        return wf_fail_errno(err, "write %s", copy->path);
    return WF_OK;
}

static int put_in_place(int folder, const char *draft, const wf_atomic_copy *copy, wf_error *err)
{
    /* Unlike RENAME_NOREPLACE, a link works on NFS. A file system without links gets a plain rename. */
    if (copy->only_new && linkat(folder, draft, folder, wf_path_name(copy->path), 0) == 0)
        return WF_OK;
    if (copy->only_new && errno == EEXIST)
        return wf_fail(err, WF_EEXISTS, "%s exists", copy->path);
    if (renameat(folder, draft, folder, wf_path_name(copy->path)) < 0)
        return wf_fail_errno(err, "write %s", copy->path);
    return WF_OK;
}

static int write_through_draft(int folder, const char *draft, wf_atomic_copy *copy, wf_error *err)
{
    mode_t mode = copy->executable ? 0777 : 0666;
    WF_AUTO_FD int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", copy->path);
    WF_TRY(fill(&fd, copy, err));
    return put_in_place(folder, draft, copy, err);
}

static bool is_in_place(int folder, wf_atomic_copy *copy)
{
    WF_AUTO_FD int fd =
        openat(folder, wf_path_name(copy->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) ||
        (uint64_t)info.st_size != copy->body.size || (bool)(info.st_mode & S_IXUSR) != copy->executable)
        return false;
    char wanted[64 * 1024], found[sizeof wanted];
    wf_error differs;
    for (uint64_t at = 0; at < copy->body.size; at += sizeof wanted) {
        size_t count = (size_t)WF_MIN(sizeof wanted, copy->body.size - at);
        if (wf_stop_fail(copy->stop, &differs) < 0 ||
            copy->body.read(&copy->body, at, wanted, count, &differs) < 0 ||
            read(fd, found, count) != (ssize_t)count || memcmp(wanted, found, count) != 0)
            return false;
    }
    return true;
}

int wf_atomic_copy_run(wf_atomic_copy *copy, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *draft = wf_draft_name(&arena);
    WF_AUTO_FD int folder = wf_fs_open_folder(copy->fs, wf_path_parent(&arena, copy->path));
    int status;
    if (folder < 0) {
        status = wf_fail_errno(err, "write %s", copy->path);
    } else if (copy->keeps_same && is_in_place(folder, copy)) {
        status = WF_OK;
    } else {
        status = write_through_draft(folder, draft, copy, err);
        unlinkat(folder, draft, 0);
    }
    /* A folder that cannot be made must not pass for a missing source. */
    if (status == WF_ENOTFOUND)
        return wf_recode(err, WF_ESYSTEM);
    return status;
}

#include "cache/tree_copy.h"

#include <errno.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { MAX_DEPTH = 128, MAX_SCRIPT = 1 << 20, BLOCK = 32 << 20 };

static mode_t mode_of_copy(const wf_tree_copy *how, bool is_executable)
{
    mode_t mode = is_executable ? 0555 : 0444;
    if (!how->read_only)
        mode |= S_IWUSR;
    return mode;
}

/* Appends `text`, with the new prefix in place of the old. */
static void relocate(wf_buf *out, wf_span text, const wf_tree_copy *how)
{
    size_t length = how->old_prefix ? strlen(how->old_prefix) : 0;
    const char *end = text.ptr + text.len;
    const char *at = text.ptr;
    for (const char *found; length && (found = memmem(at, (size_t)(end - at), how->old_prefix, length));) {
        wf_buf_add(out, at, (size_t)(found - at));
        at = found + length;
        bool is_whole_name = at == end || *at == '/';
        wf_buf_puts(out, is_whole_name ? how->new_prefix : how->old_prefix);
    }
    wf_buf_add(out, at, (size_t)(end - at));
}

static bool is_script(int fd, const struct stat *info)
{
    char start[2];
    return info->st_size <= MAX_SCRIPT && pread(fd, start, sizeof start, 0) == sizeof start &&
           memcmp(start, "#!", sizeof start) == 0;
}

static int copy_script(int from, int to, const char *name, const wf_tree_copy *how, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_BUF wf_buf moved = {0};
    if (wf_read_all(&text, from, MAX_SCRIPT) < 0)
        return wf_fail_errno(err, "read %s", name);
    wf_span script = {wf_buf_text(&text), text.len};
    if (memchr(script.ptr, '\0', script.len)) /* an archive follows, whose offsets must stay */
        wf_buf_add(&moved, script.ptr, script.len);
    else
        relocate(&moved, script, how);
    WF_TRY(wf_buf_check(&moved, err));
    if (wf_write_all(to, moved.ptr, moved.len) < 0)
        return wf_fail_errno(err, "copy %s", name);
    return WF_OK;
}

static int copy_bytes(int from, int to, const char *name, const wf_tree_copy *how, wf_error *err)
{
    for (;;) {
        WF_TRY(wf_stop_fail(how->stop, err));
        /* The first shares the blocks where it can, but does not cross file systems. */
        ssize_t copied = copy_file_range(from, NULL, to, NULL, BLOCK, 0);
        if (copied < 0)
            copied = sendfile(to, from, NULL, BLOCK);
        if (copied < 0)
            return wf_fail_errno(err, "copy %s", name);
        if (!copied)
            return WF_OK;
    }
}

static int copy_file(int from, int to, const char *name, const wf_tree_copy *how, wf_error *err)
{
    struct stat info;
    WF_AUTO_FD int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (source < 0 || fstat(source, &info) < 0)
        return wf_fail_errno(err, "read %s", name);
    if (!S_ISREG(info.st_mode))
        return wf_fail(err, WF_EINVAL, "%s changed while it was being copied", name);
    WF_AUTO_FD int copy = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return wf_fail_errno(err, "copy %s", name);
    if (how->old_prefix && is_script(source, &info))
        WF_TRY(copy_script(source, copy, name, how, err));
    else
        WF_TRY(copy_bytes(source, copy, name, how, err));
    /* Python tells by a source's time whether its compiled form is current. */
    if (fchmod(copy, mode_of_copy(how, info.st_mode & S_IXUSR)) < 0 ||
        futimens(copy, (struct timespec[]){info.st_atim, info.st_mtim}) < 0)
        return wf_fail_errno(err, "copy %s", name);
    return WF_OK;
}

static int copy_link(int from, int to, const char *name, const wf_tree_copy *how, wf_error *err)
{
    char target[PATH_MAX];
    WF_AUTO_BUF wf_buf moved = {0};
    ssize_t length = readlinkat(from, name, target, sizeof target);
    if (length < 0)
        return wf_fail_errno(err, "read %s", name);
    relocate(&moved, (wf_span){target, (size_t)length}, how);
    WF_TRY(wf_buf_check(&moved, err));
    if (symlinkat(wf_buf_text(&moved), to, name) < 0)
        return wf_fail_errno(err, "copy %s", name);
    return WF_OK;
}

static int copy_entries(int from, int to, int depth, const wf_tree_copy *how, wf_error *err);

static int copy_folder(int from, int to, const char *name, int depth, const wf_tree_copy *how, wf_error *err)
{
    enum { FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };
    if (depth == MAX_DEPTH)
        return wf_fail(err, WF_EINVAL, "%s is more than %d folders deep", name, MAX_DEPTH);
    WF_AUTO_FD int source = openat(from, name, FLAGS);
    if (source < 0 || mkdirat(to, name, 0700) < 0)
        return wf_fail_errno(err, "copy %s", name);
    WF_AUTO_FD int copy = openat(to, name, FLAGS);
    if (copy < 0)
        return wf_fail_errno(err, "copy %s", name);
    WF_TRY(copy_entries(source, copy, depth + 1, how, err));
    if (fchmod(copy, mode_of_copy(how, true)) < 0)
        return wf_fail_errno(err, "copy %s", name);
    return WF_OK;
}

static int copy_entries(int from, int to, int depth, const wf_tree_copy *how, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *names;
    WF_TRY(wf_list_folder(&names, &arena, from, ".", err));
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        struct stat info;
        if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            return wf_fail_errno(err, "read %s", name);
        if (S_ISREG(info.st_mode))
            WF_TRY(copy_file(from, to, name, how, err));
        else if (S_ISLNK(info.st_mode))
            WF_TRY(copy_link(from, to, name, how, err));
        else if (S_ISDIR(info.st_mode))
            WF_TRY(copy_folder(from, to, name, depth, how, err));
    }
    return WF_OK;
}

int wf_copy_tree(int from, int to, const wf_tree_copy *how, wf_error *err)
{
    return copy_entries(from, to, 0, how, err);
}

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK = 64 * 1024 };

void wf_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool wf_is_resource_error(int number)
{
    return number == EMFILE || number == ENFILE || number == ENOMEM || number == ENOSPC || number == EDQUOT;
}

int wf_read_all(wf_buf *out, int fd, size_t limit)
{
    size_t total = 0;
    for (size_t room = 4096;; room = WF_MIN(room * 2, (size_t)CHUNK)) {
        char *end = wf_buf_reserve(out, room);
        if (!end) {
            errno = ENOMEM;
            return -1;
        }
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, room));
        if (got <= 0)
            return (int)got;
        wf_buf_resize(out, out->len + (size_t)got);
        total += (size_t)got;
        if (total > limit) {
            errno = EFBIG;
            return -1;
        }
    }
}

int wf_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (wrote < 0)
            return -1;
        done += (size_t)wrote;
    }
    return 0;
}

int wf_memory_file(wf_span content)
{
    WF_AUTO_FD int fd = memfd_create("wfrun", MFD_CLOEXEC);
    if (fd < 0 || wf_write_all(fd, content.ptr, content.len) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return wf_take_fd(&fd);
}

static int open_on_host(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    (void)fs;
    return open(path, flags | O_CLOEXEC, mode);
}

const wf_fs wf_host_fs = {.open = open_on_host};

int wf_fs_open(const wf_fs *fs, const char *path, int flags)
{
    return fs->open(fs, path, flags | O_CLOEXEC, 0666);
}

/* Opens a folder, after making it and those above it if they are missing. Sets errno and returns -1 on
 * failure. */
static int open_made_folder(const wf_fs *fs, const char *path, mode_t mode)
{
    int fd = wf_fs_open(fs, path, O_PATH | O_DIRECTORY);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *above = wf_path_parent(&arena, path);
    const char *name = wf_path_name(path);
    if (!*above || wf_streq(above, path))
        return -1;
    WF_AUTO_FD int parent = open_made_folder(fs, above, mode);
    if (parent < 0)
        return -1;
    if (*name && mkdirat(parent, name, mode) < 0 && errno != EEXIST)
        return -1;
    return wf_fs_open(fs, path, O_PATH | O_DIRECTORY);
}

int wf_fs_open_folder(const wf_fs *fs, const char *path)
{
    if (fs->claim)
        fs->claim(fs, path);
    return open_made_folder(fs, path, 0777);
}

int wf_fs_stat(const wf_fs *fs, const char *path, bool follow, struct stat *out)
{
    WF_AUTO_FD int fd = wf_fs_open(fs, path, O_PATH | (follow ? 0 : O_NOFOLLOW));
    if (fd < 0)
        return -1;
    return fstat(fd, out);
}

const char *wf_fs_real_path(wf_arena *arena, const wf_fs *fs, const char *path)
{
    WF_AUTO_FD int fd = wf_fs_open(fs, path, O_PATH);
    char name[32], real[PATH_MAX];
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    ssize_t length = fd < 0 ? -1 : readlink(name, real, sizeof real);
    if (length < 0)
        return NULL;
    return wf_strndup(arena, real, (size_t)length);
}

int wf_fs_read(wf_buf *out, const wf_fs *fs, const char *path, size_t limit, wf_error *err)
{
    WF_AUTO_FD int fd = wf_fs_open(fs, path, O_RDONLY);
    if (fd >= 0 && wf_read_all(out, fd, limit) == 0)
        return WF_OK;
    if (errno == EFBIG)
        return wf_fail(err, WF_EINVAL, "%s is larger than the limit of %zu MiB", path, limit >> 20);
    return wf_fail_errno(err, "read %s", path);
}

int wf_fs_write(const wf_fs *fs, const char *path, wf_span content, wf_error *err)
{
    WF_AUTO_FD int fd = wf_fs_open(fs, path, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0 || wf_write_all(fd, content.ptr, content.len) < 0 || close(wf_take_fd(&fd)) < 0)
        return wf_fail_errno(err, "write %s", path);
    return WF_OK;
}

int wf_read_file(wf_buf *out, const char *path, size_t limit, wf_error *err)
{
    return wf_fs_read(out, &wf_host_fs, path, limit, err);
}

int wf_write_file(const char *path, wf_span content, wf_error *err)
{
    return wf_fs_write(&wf_host_fs, path, content, err);
}

int wf_create_file(const char *path, wf_span content, wf_error *err)
{
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && errno == EEXIST)
        return wf_fail(err, WF_EEXISTS, "%s exists already", path);
    if (fd < 0)
        return wf_fail_errno(err, "create %s", path);
    if (wf_write_all(fd, content.ptr, content.len) == 0 && close(wf_take_fd(&fd)) == 0)
        return WF_OK;
    int status = wf_fail_errno(err, "write %s", path);
    unlink(path);
    return status;
}

int wf_open_draft_file(int *fd, const char **path, wf_arena *arena, const char *folder, wf_error *err)
{
    char *name = (char *)wf_path_join(arena, folder, WF_DRAFT_MARK "XXXXXX");
    WF_TRY(wf_arena_check(arena, err));
    *fd = mkostemp(name, O_CLOEXEC);
    if (*fd < 0)
        return wf_fail_errno(err, "write in %s", folder);
    *path = name;
    return WF_OK;
}

int wf_open_nameless_file(int *fd, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *path = "";
    WF_TRY(wf_open_draft_file(fd, &path, &arena, folder, err));
    unlink(path);
    return WF_OK;
}

int wf_replace_file_by(const char *path, wf_content_writer *writer, void *user, wf_error *err)
{
    char draft[PATH_MAX + 16];
    snprintf(draft, sizeof draft, "%s" WF_DRAFT_MARK "XXXXXX", path);
    WF_AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", path);
    int status = writer(user, fd, path, err);
    if (status == 0 && (close(wf_take_fd(&fd)) < 0 || rename(draft, path) < 0))
        status = wf_fail_errno(err, "write %s", path);
    if (status < 0)
        unlink(draft);
    return status;
}

static int write_span(void *user, int fd, const char *path, wf_error *err)
{
    const wf_span *content = user;
    if (wf_write_all(fd, content->ptr, content->len) < 0)
        return wf_fail_errno(err, "write %s", path);
    return WF_OK;
}

int wf_replace_file(const char *path, wf_span content, wf_error *err)
{
    return wf_replace_file_by(path, write_span, &content, err);
}

static int write_copy(void *user, int fd, const char *path, wf_error *err)
{
    const int *source = user;
    char chunk[CHUNK];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(*source, chunk, sizeof chunk)));) {
        if (got < 0 || wf_write_all(fd, chunk, (size_t)got) < 0)
            return wf_fail_errno(err, "write %s", path);
    }
    return WF_OK;
}

int wf_copy_file(const char *from, const char *to, wf_error *err)
{
    WF_AUTO_FD int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return wf_fail_errno(err, "read %s", from);
    return wf_replace_file_by(to, write_copy, &source, err);
}

bool wf_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool wf_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

const char *wf_real_path(wf_arena *arena, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return wf_strdup(arena, path);
    return wf_strdup(arena, real);
}

const char *wf_resolve_links(wf_arena *arena, const char *path)
{
    if (wf_exists(path) || strlen(path) < 2)
        return wf_real_path(arena, path);
    return wf_path_join(arena, wf_resolve_links(arena, wf_path_parent(arena, path)), wf_path_name(path));
}

int wf_make_folders(const char *path, mode_t mode, wf_error *err)
{
    if (mkdir(path, mode) == 0)
        return WF_OK;
    WF_AUTO_FD int fd = open_made_folder(&wf_host_fs, path, mode);
    if (fd < 0)
        return wf_fail_errno(err, "make the folder %s", path);
    return WF_OK;
}

int wf_lock(int *out, const char *path, int operation, wf_error *err)
{
    WF_AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, operation)) == 0) {
        *out = wf_take_fd(&fd);
        return WF_OK;
    }
    if (errno == EWOULDBLOCK)
        return wf_fail(err, WF_EEXISTS, "%s is in use", path);
    return wf_fail_errno(err, "lock %s", path);
}

bool wf_is_locked(const char *path)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT && errno != ENOTDIR; /* in doubt, leave it to its owner */
    return flock(fd, LOCK_SH | LOCK_NB) < 0;
}

int64_t wf_file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return wf_nanoseconds(now);
}

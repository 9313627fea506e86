#include "base/open_beneath.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

static int open_subfolder(int at, const char *name, wf_beneath mode)
{
    enum { FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };
    if (wf_is_mount_point(at, name)) {
        errno = EBUSY;
        return -1;
    }
    int fd = openat(at, name, FLAGS);
    if (fd >= 0 || mode == WF_BENEATH_FIND)
        return fd;
    if (errno != ENOENT && errno != ENOTDIR)
        return -1;
    if (errno == ENOTDIR && unlinkat(at, name, 0) < 0) /* a file or link stands there */
        return -1;
    if (mkdirat(at, name, 0777) < 0 && errno != EEXIST)
        return -1;
    return openat(at, name, FLAGS);
}

int wf_open_beneath(int root, wf_span path, wf_beneath mode)
{
    int fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (wf_span piece; fd >= 0 && wf_split(&path, '/', &piece);) {
        if (!piece.len)
            continue;
        WF_AUTO_FD int above = fd;
        char name[NAME_MAX + 1] = "";
        if (piece.len > NAME_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        if (wf_span_is(piece, "..")) {
            errno = EXDEV;
            return -1;
        }
        memcpy(name, piece.ptr, piece.len);
        fd = open_subfolder(above, name, mode);
    }
    return fd;
}

int wf_fail_beneath(wf_error *err, const char *path)
{
    if (errno == EBUSY)
        return wf_fail(err, WF_ESYSTEM, "cannot write in %s: something is mounted there or above it", path);
    return wf_fail_errno(err, "make the folder %s", path);
}

wf_span wf_folder_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return (wf_span){path, 0};
    return (wf_span){path, (size_t)(slash - path)};
}

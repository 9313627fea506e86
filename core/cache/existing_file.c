#include "cache/existing_file.h"

#include "base/file.h"
#include "cache/archive_reader.h"

#include <errno.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { CHUNK = 64 * 1024 };

static int compare_content(wf_existing_file *existing, off_t size, struct archive *archive, wf_error *err)
{
    char wanted[CHUNK], found[CHUNK];
    for (la_ssize_t got; (got = dl_archive_read_data(archive, wanted, sizeof wanted)) != 0;) {
        if (got < 0)
            return wf_archive_fail_damaged(archive, err);
        if (read(existing->fd, found, (size_t)got) != got || memcmp(wanted, found, (size_t)got) != 0) {
            wf_buf_add(&existing->different, wanted, (size_t)got);
            return wf_buf_check(&existing->different, err);
        }
        existing->matched += got;
    }
    existing->is_same = existing->matched == size;
    return WF_OK;
}

int wf_existing_file_compare(wf_existing_file *existing, int parent, const char *name, const char *link,
                             struct archive *archive, wf_error *err)
{
    struct stat info;
    existing->is_there = fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    if (link) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(parent, name, target, sizeof target);
        existing->is_same = length > 0 && wf_span_is((wf_span){target, (size_t)length}, link);
        return WF_OK;
    }
    if (!existing->is_there || !S_ISREG(info.st_mode))
        return WF_OK;
    existing->mode = info.st_mode & 07777;
    existing->fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (existing->fd < 0)
        return WF_OK;
    return compare_content(existing, info.st_size, archive, err);
}

int wf_existing_file_copy_start(const wf_existing_file *existing, int fd)
{
    for (off_t offset = 0; offset < existing->matched;) {
        errno = EIO; /* if the file has become shorter */
        if (sendfile(fd, existing->fd, &offset, (size_t)(existing->matched - offset)) <= 0)
            return -1;
    }
    return wf_write_all(fd, existing->different.ptr, existing->different.len);
}

void wf_existing_file_free(wf_existing_file *existing)
{
    wf_close(&existing->fd);
    wf_buf_free(&existing->different);
}

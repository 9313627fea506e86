#include "image/tar_writer.h"

#include <errno.h>
#include <unistd.h>

static int check(wf_tar_writer *tar, la_ssize_t status, wf_error *err)
{
    if (status >= ARCHIVE_WARN)
        return WF_OK;
    int cause = dl_archive_errno(tar->archive);
    const char *message = cause > 0 ? strerror(cause) : dl_archive_error_string(tar->archive);
    return wf_fail(err, WF_ESYSTEM, "cannot write the archive: %s", message ? message : "unknown cause");
}

int wf_tar_writer_open(wf_tar_writer *tar, int fd, bool compress, wf_error *err)
{
    *tar = (wf_tar_writer){0};
    WF_TRY(wf_libarchive_load(err));
    tar->archive = dl_archive_write_new();
    tar->entry = dl_archive_entry_new();
    if (!tar->archive || !tar->entry)
        return wf_fail_memory(err);
    WF_TRY(check(tar, dl_archive_write_set_format_gnutar(tar->archive), err));
    if (compress)
        WF_TRY(check(tar, dl_archive_write_add_filter_zstd(tar->archive), err));
    dl_archive_write_set_bytes_in_last_block(tar->archive, 1);
    return check(tar, dl_archive_write_open_fd(tar->archive, fd), err);
}

struct archive_entry *wf_tar_begin(wf_tar_writer *tar, const char *name, uint64_t size)
{
    dl_archive_entry_clear(tar->entry);
    dl_archive_entry_copy_pathname(tar->entry, name);
    dl_archive_entry_set_mode(tar->entry, AE_IFREG | 0644);
    dl_archive_entry_set_size(tar->entry, (la_int64_t)size);
    return tar->entry;
}

int wf_tar_put_header(wf_tar_writer *tar, wf_error *err)
{
    return check(tar, dl_archive_write_header(tar->archive, tar->entry), err);
}

int wf_tar_put_bytes(wf_tar_writer *tar, wf_span bytes, wf_error *err)
{
    if (!bytes.len)
        return WF_OK;
    la_ssize_t written = dl_archive_write_data(tar->archive, bytes.ptr, bytes.len);
    if (written < 0)
        return check(tar, ARCHIVE_FATAL, err);
    if ((size_t)written != bytes.len)
        return wf_fail(err, WF_EINVAL, "%s is longer than it was said to be",
                       dl_archive_entry_pathname(tar->entry));
    return WF_OK;
}

int wf_tar_put_content(wf_tar_writer *tar, int fd, wf_error *err)
{
    char block[1 << 16];
    for (;;) {
        ssize_t length = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
        if (length == 0)
            break;
        if (length < 0)
            return wf_fail_errno(err, "read %s", dl_archive_entry_pathname(tar->entry));
        WF_TRY(wf_tar_put_bytes(tar, (wf_span){block, (size_t)length}, err));
    }
    return WF_OK;
}

int wf_tar_add_text(wf_tar_writer *tar, const char *name, wf_span text, wf_error *err)
{
    wf_tar_begin(tar, name, text.len);
    WF_TRY(wf_tar_put_header(tar, err));
    return wf_tar_put_bytes(tar, text, err);
}

int wf_tar_add_file(wf_tar_writer *tar, const char *name, const char *path, wf_error *err)
{
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read %s", path);
    wf_tar_begin(tar, name, (uint64_t)info.st_size);
    WF_TRY(wf_tar_put_header(tar, err));
    return wf_tar_put_content(tar, fd, err);
}

int wf_tar_writer_finish(wf_tar_writer *tar, wf_error *err)
{
    return check(tar, dl_archive_write_close(tar->archive), err);
}

void wf_tar_writer_free(wf_tar_writer *tar)
{
    if (tar->archive)
        dl_archive_write_free(tar->archive);
    if (tar->entry)
        dl_archive_entry_free(tar->entry);
    *tar = (wf_tar_writer){0};
}

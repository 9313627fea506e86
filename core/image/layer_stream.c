#include "image/layer_stream.h"

#include "base/file.h"

#include <unistd.h>

enum { BLOCK = 512, CHUNK = 256 * 1024 };

static int damaged(const wf_tar *tar, wf_error *err)
{
    WF_TRY(wf_stop_fail(tar->stop, err));
    const char *cause = dl_archive_error_string(tar->broken ? tar->plain : tar->entries);
    return wf_fail(err, WF_EINVAL, "it is not a whole tar archive: %s", cause ? cause : "it ends too soon");
}

static void give_to_split(wf_tar *tar, size_t count)
{
    if (!tar->split || !count)
        return;
    wf_tar_split_add(tar->split, (wf_span){tar->unsplit.ptr, count});
    tar->unsplit = (wf_span){tar->unsplit.ptr + count, tar->unsplit.len - count};
}

/* Gives libarchive the next uncompressed bytes, and adds them to the digest. */
static la_ssize_t read_plain(struct archive *entries, void *user, const void **out)
{
    (void)entries;
    static const char zeros[BLOCK];
    wf_tar *tar = user;
    size_t size = 0;
    la_int64_t offset;
    if (tar->ended)
        return 0;
    give_to_split(tar, tar->unsplit.len);
    int status = ARCHIVE_OK;
    while (status == ARCHIVE_OK && !size) {
        if (wf_stop_check(tar->stop))
            status = ARCHIVE_FATAL;
        else
            status = dl_archive_read_data_block(tar->plain, out, &size, &offset);
    }
    if (status == ARCHIVE_EOF) {
        /* Some tools leave out the padding of the last file, and Docker accepts that. */
        tar->ended = true;
        *out = zeros;
        return tar->hasher ? (la_ssize_t)(-tar->length % BLOCK) : 0;
    }
    tar->broken = status != ARCHIVE_OK;
    if (tar->broken)
        return -1;
    if (tar->hasher)
        wf_hasher_add(tar->hasher, *out, size);
    tar->length += size;
    tar->unsplit = (wf_span){*out, size};
    return (la_ssize_t)size;
}

int wf_tar_open(wf_tar *tar, int fd, wf_hasher *hasher, const wf_stop *stop, wf_error *err)
{
    return wf_tar_open_split(tar, fd, hasher, NULL, stop, err);
}

int wf_tar_open_split(wf_tar *tar, int fd, wf_hasher *hasher, wf_tar_split *split, const wf_stop *stop,
                      wf_error *err)
{
    *tar = (wf_tar){.stop = stop, .hasher = hasher, .split = split};
    WF_TRY(wf_libarchive_load(err));
    tar->entries = dl_archive_read_new();
    tar->plain = dl_archive_read_new();
    if (!tar->entries || !tar->plain)
        return wf_fail_memory(err);
    dl_archive_read_support_filter_gzip(tar->plain);
    dl_archive_read_support_filter_zstd(tar->plain);
    dl_archive_read_support_filter_xz(tar->plain);
    dl_archive_read_support_filter_bzip2(tar->plain);
    dl_archive_read_support_format_raw(tar->plain);
    dl_archive_read_support_format_empty(tar->plain);
    dl_archive_read_support_format_tar(tar->entries);
    dl_archive_read_support_format_empty(tar->entries);

    struct archive_entry *whole;
    int status = dl_archive_read_open_fd(tar->plain, fd, CHUNK);
    if (status == ARCHIVE_OK)
        status = dl_archive_read_next_header(tar->plain, &whole);
    tar->ended = status == ARCHIVE_EOF;
    tar->broken = status != ARCHIVE_OK && !tar->ended;
    if (tar->broken || dl_archive_read_open(tar->entries, tar, NULL, read_plain, NULL) != ARCHIVE_OK)
        return damaged(tar, err);
    return WF_OK;
}

int wf_tar_next(struct archive_entry **out, wf_tar *tar, wf_error *err)
{
    int status = dl_archive_read_next_header(tar->entries, out);
    /* It warns of a name that the locale cannot show, and gives its bytes. */
    if (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
        if (!dl_archive_entry_pathname(*out))
            return damaged(tar, err);
        return WF_OK;
    }
    *out = NULL;
    if (status != ARCHIVE_EOF)
        return damaged(tar, err);
    const void *ignored;
    while (!tar->ended && !tar->broken) /* the digest covers what follows the last entry */
        read_plain(NULL, tar, &ignored);
    if (tar->broken)
        return damaged(tar, err);
    return WF_OK;
}

bool wf_tar_refer(wf_tar *tar, struct archive_entry *entry, const char *path)
{
    uint64_t start = (uint64_t)dl_archive_filter_bytes(tar->entries, 0);
    la_int64_t size = dl_archive_entry_size(entry);
    if (size <= 0 || dl_archive_entry_sparse_count(entry) || start < tar->split->length ||
        start > tar->length)
        return false;
    give_to_split(tar, (size_t)(start - tar->split->length));
    wf_tar_split_file(tar->split, path, (uint64_t)size);
    return true;
}

int wf_tar_copy(wf_tar *tar, struct archive_entry *entry, int fd, wf_error *err)
{
    const void *bytes;
    size_t size;
    la_int64_t offset;
    la_int64_t end = 0;
    for (;;) {
        int status = dl_archive_read_data_block(tar->entries, &bytes, &size, &offset);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_OK)
            return damaged(tar, err);
        if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) || wf_write_all(fd, bytes, size) < 0)
            return wf_fail_errno(err, "unpack '%s'", dl_archive_entry_pathname(entry));
        end = offset + (la_int64_t)size;
    }
    if (dl_archive_entry_sparse_count(entry) && ftruncate(fd, dl_archive_entry_size(entry)) < 0)
        return wf_fail_errno(err, "unpack '%s'", dl_archive_entry_pathname(entry));
    return WF_OK;
}

void wf_tar_close(wf_tar *tar)
{
    if (tar->entries)
        dl_archive_read_free(tar->entries);
    if (tar->plain)
        dl_archive_read_free(tar->plain);
    *tar = (wf_tar){0};
}

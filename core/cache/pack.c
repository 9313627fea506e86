/* Packs files. Three threads work in a row: the packer makes the tar, the compressor compresses it, and the
 * writer hashes and writes the result. */
#include "cache/archive.h"

#include "base/libarchive.h"
#include "cache/block_queue.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

typedef struct file_stage {
    wf_block_queue queue;
    int fd;
    int write_errno;
    wf_hasher hasher;
    uint64_t size;
} file_stage;

typedef struct zstd_stage {
    wf_block_queue queue;
    file_stage writer;
    bool broken; /* the writer has given up */
    wf_error error;
} zstd_stage;

typedef struct tar_stage {
    const wf_packing *packing;
    struct archive *archive;
    struct archive_entry *entry;
    zstd_stage compressor;
    bool broken; /* the compressor has given up, and knows why */
    wf_packed result;
} tar_stage;

static int check_archive(struct archive *archive, la_ssize_t status, wf_error *err)
{
    if (status >= 0 || status == ARCHIVE_WARN)
        return WF_OK;
    const char *cause = dl_archive_error_string(archive);
    return wf_fail(err, WF_ESYSTEM, "cannot write the archive: %s", cause ? cause : "?");
}

static void *run_writer(void *argument)
{
    file_stage *writer = argument;
    while (!writer->write_errno) {
        wf_span bytes = wf_block_queue_take(&writer->queue);
        if (!bytes.len)
            break;
        if (wf_write_all(writer->fd, bytes.ptr, bytes.len) < 0)
            writer->write_errno = errno;
        wf_hasher_add(&writer->hasher, bytes.ptr, bytes.len);
        writer->size += bytes.len;
    }
    wf_block_queue_end(&writer->queue);
    return NULL;
}

/* Passes zstd's output to the writer. It reports no failure to libarchive, which would then leak its
 * buffers. */
static la_ssize_t write_compressed(struct archive *archive, void *user, const void *bytes, size_t length)
{
    (void)archive;
    zstd_stage *compressor = user;
    if (!compressor->broken)
        compressor->broken = !wf_block_queue_give(&compressor->writer.queue, (wf_span){bytes, length});
    return (la_ssize_t)length;
}

/* Passes tar's output to the compressor. It reports no failure to libarchive, which would then leak its
 * buffers. */
static la_ssize_t write_tar(struct archive *archive, void *user, const void *bytes, size_t length)
{
    (void)archive;
    tar_stage *packer = user;
    if (!packer->broken)
        packer->broken = !wf_block_queue_give(&packer->compressor.queue, (wf_span){bytes, length});
    return (la_ssize_t)length;
}

static int compress_all(zstd_stage *compressor, struct archive *zstd, struct archive_entry *stream,
                        wf_error *err)
{
    if (!zstd || !stream)
        return wf_fail_memory(err);
    WF_TRY(check_archive(zstd, dl_archive_write_set_format_raw(zstd), err));
    if (dl_archive_write_add_filter_zstd(zstd) != ARCHIVE_OK)
        return wf_fail(err, WF_ESYSTEM, "this libarchive was built without zstd");
    WF_TRY(check_archive(zstd, dl_archive_write_set_bytes_per_block(zstd, 0), err));
    WF_TRY(check_archive(zstd, dl_archive_write_open2(zstd, compressor, NULL, write_compressed, NULL, NULL),
                         err));
    dl_archive_entry_set_filetype(stream, AE_IFREG);
    WF_TRY(check_archive(zstd, dl_archive_write_header(zstd, stream), err));
    while (!compressor->broken) {
        wf_span bytes = wf_block_queue_take(&compressor->queue);
        if (!bytes.len)
            break;
        WF_TRY(check_archive(zstd, dl_archive_write_data(zstd, bytes.ptr, bytes.len), err));
    }
    return check_archive(zstd, dl_archive_write_close(zstd), err);
}

static void *run_compressor(void *argument)
{
    zstd_stage *compressor = argument;
    if (wf_block_queue_start(&compressor->writer.queue, run_writer, &compressor->writer,
                             &compressor->error) == WF_OK) {
        struct archive *zstd = dl_archive_write_new();
        struct archive_entry *stream = dl_archive_entry_new();
        compress_all(compressor, zstd, stream, &compressor->error);
        dl_archive_entry_free(stream);
        dl_archive_write_free(zstd);
        wf_block_queue_flush(&compressor->writer.queue);
        wf_block_queue_finish(&compressor->writer.queue);
    }
    errno = compressor->writer.write_errno;
    if (errno)
        wf_error_set_errno(&compressor->error, "write the archive");
    wf_block_queue_end(&compressor->queue);
    return NULL;
}

static int check(const tar_stage *packer, la_ssize_t status, wf_error *err)
{
    if (packer->broken)
        return wf_fail(err, WF_ESYSTEM, "cannot write the archive");
    return check_archive(packer->archive, status, err);
}

static int add_content(tar_stage *packer, const wf_glob_hit *hit, wf_error *err)
{
    const wf_glob *glob = packer->packing->glob;
    WF_AUTO_FD int fd = wf_fs_open(glob->fs, hit->path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 && hit->info->st_size)
        return wf_fail_errno(err, "read %s", hit->path);
    char chunk[128 * 1024];
    for (size_t left = (size_t)hit->info->st_size; left;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, WF_MIN(left, sizeof chunk)));
        if (got < 0)
            return wf_fail_errno(err, "read %s", hit->path);
        if (got == 0)
            return wf_fail(err, WF_ESYSTEM, "%s shrank while it was being read", hit->path);
        WF_TRY(check(packer, dl_archive_write_data(packer->archive, chunk, (size_t)got), err));
        WF_TRY(wf_stop_fail(glob->stop, err));
        left -= (size_t)got;
    }
    return WF_OK;
}

static int set_link(tar_stage *packer, const char *path, wf_error *err)
{
    char target[PATH_MAX + 1] = {0};
    WF_AUTO_FD int fd = wf_fs_open(packer->packing->glob->fs, path, O_PATH | O_NOFOLLOW);
    if (fd < 0 || readlinkat(fd, "", target, PATH_MAX) < 0)
        return wf_fail_errno(err, "read the link %s", path);
    dl_archive_entry_copy_symlink(packer->entry, target);
    return WF_OK;
}

static int add_entry(const wf_glob_hit *hit, void *user, wf_error *err)
{
    tar_stage *packer = user;
    const wf_packing *packing = packer->packing;
    mode_t mode = hit->info->st_mode;
    if (!S_ISREG(mode) && (packing->plain || (!S_ISDIR(mode) && !S_ISLNK(mode))))
        return WF_OK;
    const char *base = packing->base;
    if (!base)
        base = wf_value_text(wf_value_at(packing->glob->roots, hit->root));
    const char *below = wf_path_within(base, hit->path);
    if (!below) /* a folder on the way to the base */
        return WF_OK;
    WF_AUTO_BUF wf_buf name = {0};
    if (packing->base)
        wf_buf_puts(&name, below);
    else
        wf_buf_printf(&name, "%zu%s%s", hit->root, *below ? "/" : "", below);
    WF_TRY(wf_buf_check(&name, err));
    if (!name.len)
        return WF_OK;

    if (packing->plain && strpbrk(name.ptr, "\":<>|*?\r\n"))
        return wf_fail(err, WF_EINVAL,
                       "as on GitHub, a file's name must have none of \" : < > | * ? or a line break: %s",
                       name.ptr);

    dl_archive_entry_clear(packer->entry);
    dl_archive_entry_copy_pathname(packer->entry, name.ptr);
    dl_archive_entry_set_size(packer->entry, S_ISREG(mode) ? hit->info->st_size : 0);
    if (packing->plain) {
        dl_archive_entry_set_mode(packer->entry, S_IFREG | 0644);
    } else {
        dl_archive_entry_set_mode(packer->entry, mode & (S_IFMT | 0777));
        dl_archive_entry_set_mtime(packer->entry, hit->info->st_mtim.tv_sec, hit->info->st_mtim.tv_nsec);
    }
    if (S_ISLNK(mode))
        WF_TRY(set_link(packer, hit->path, err));
    WF_TRY(check(packer, dl_archive_write_header(packer->archive, packer->entry), err));
    packer->result.entries++;
    if (!S_ISDIR(mode))
        packer->result.files++;
    if (!S_ISREG(mode))
        return WF_OK;
    return add_content(packer, hit, err);
}

static int write_archive(tar_stage *packer, wf_error *err)
{
    if (!packer->archive || !packer->entry)
        return wf_fail_memory(err);
    WF_TRY(check(packer, dl_archive_write_set_format_pax(packer->archive), err));
    WF_TRY(check(packer, dl_archive_write_set_format_option(packer->archive, "pax", "hdrcharset", "BINARY"),
                 err));
    WF_TRY(check(packer, dl_archive_write_set_bytes_per_block(packer->archive, 0), err));
    WF_TRY(check(packer, dl_archive_write_open2(packer->archive, packer, NULL, write_tar, NULL, NULL), err));
    WF_TRY(wf_glob_walk(packer->packing->glob, add_entry, packer, err));
    return check(packer, dl_archive_write_close(packer->archive), err);
}

int wf_pack(wf_packed *out, int fd, const wf_packing *packing, wf_error *err)
{
    WF_TRY(wf_libarchive_load(err));
    tar_stage packer = {.packing = packing, .compressor.writer.fd = fd};
    zstd_stage *compressor = &packer.compressor;
    wf_hasher_start(&compressor->writer.hasher);
    WF_TRY(wf_block_queue_start(&compressor->queue, run_compressor, compressor, err));
    packer.archive = dl_archive_write_new();
    packer.entry = dl_archive_entry_new();
    int status = write_archive(&packer, err);
    packer.broken = true; /* whatever freeing still flushes is of no use */
    wf_block_queue_flush(&compressor->queue);
    wf_block_queue_finish(&compressor->queue);
    dl_archive_entry_free(packer.entry);
    dl_archive_write_free(packer.archive);

    *out = (wf_packed){.files = packer.result.files,
                       .entries = packer.result.entries,
                       .size = compressor->writer.size,
                       .digest = wf_hasher_finish(&compressor->writer.hasher)};
    if (compressor->error.code) {
        *err = compressor->error;
        return compressor->error.code;
    }
    return status;
}

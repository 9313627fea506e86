#include "cache/archive.h"

#include "cache/block_queue.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

/* Three threads work in a row: one makes the tar, one compresses it, and one hashes and writes the result. */

typedef struct writer {
    wf_block_queue queue;
    int fd;
    int write_errno;
    wf_hasher hasher;
    uint64_t size;
} writer;

typedef struct compressor {
    wf_block_queue queue;
    writer writer;
    bool broken; /* the writer has given up */
    wf_error error;
} compressor;

typedef struct packer {
    const wf_packing *packing;
    struct archive *archive;
    struct archive_entry *entry;
    compressor compressor;
    bool broken; /* the compressor has given up, and knows why */
    wf_packed result;
} packer;

static int check_archive(struct archive *archive, la_ssize_t status, wf_error *err)
{
    const char *cause = status < 0 && status != ARCHIVE_WARN ? archive_error_string(archive) : "";
    return cause && !*cause ? WF_OK
                            : wf_fail(err, WF_ESYSTEM, "cannot write the archive: %s", cause ? cause : "?");
}

static void *run_writer(void *argument)
{
    writer *w = argument;
    for (wf_span bytes; !w->write_errno && (bytes = wf_block_queue_take(&w->queue)).len;) {
        w->write_errno = wf_write_all(w->fd, bytes.ptr, bytes.len) < 0 ? errno : 0;
        wf_hasher_add(&w->hasher, bytes.ptr, bytes.len);
        w->size += bytes.len;
    }
    wf_block_queue_end(&w->queue);
    return NULL;
}

/* Neither of these reports failure to libarchive, which would then leak its buffers. */
static la_ssize_t write_compressed(struct archive *archive, void *user, const void *bytes, size_t length)
{
    (void)archive;
    compressor *c = user;
    c->broken = c->broken || !wf_block_queue_give(&c->writer.queue, (wf_span){bytes, length});
    return (la_ssize_t)length;
}

static la_ssize_t write_tar(struct archive *archive, void *user, const void *bytes, size_t length)
{
    (void)archive;
    packer *p = user;
    p->broken = p->broken || !wf_block_queue_give(&p->compressor.queue, (wf_span){bytes, length});
    return (la_ssize_t)length;
}

static int compress_all(compressor *c, struct archive *zstd, struct archive_entry *stream, wf_error *err)
{
    if (!zstd || !stream)
        return wf_fail_memory(err);
    WF_TRY(check_archive(zstd, archive_write_set_format_raw(zstd), err));
    if (archive_write_add_filter_zstd(zstd) != ARCHIVE_OK)
        return wf_fail(err, WF_ESYSTEM, "this libarchive was built without zstd");
    WF_TRY(check_archive(zstd, archive_write_set_bytes_per_block(zstd, 0), err));
    WF_TRY(check_archive(zstd, archive_write_open2(zstd, c, NULL, write_compressed, NULL, NULL), err));
    archive_entry_set_filetype(stream, AE_IFREG);
    WF_TRY(check_archive(zstd, archive_write_header(zstd, stream), err));
    for (wf_span bytes; !c->broken && (bytes = wf_block_queue_take(&c->queue)).len;)
        WF_TRY(check_archive(zstd, archive_write_data(zstd, bytes.ptr, bytes.len), err));
    return check_archive(zstd, archive_write_close(zstd), err);
}

static void *run_compressor(void *argument)
{
    compressor *c = argument;
    if (wf_block_queue_start(&c->writer.queue, run_writer, &c->writer, &c->error) == WF_OK) {
        struct archive *zstd = archive_write_new();
        struct archive_entry *stream = archive_entry_new();
        compress_all(c, zstd, stream, &c->error);
        archive_entry_free(stream);
        archive_write_free(zstd);
        wf_block_queue_flush(&c->writer.queue);
        wf_block_queue_finish(&c->writer.queue);
    }
    if ((errno = c->writer.write_errno))
        wf_error_set_errno(&c->error, "write the archive");
    wf_block_queue_end(&c->queue);
    return NULL;
}

static int check(const packer *p, la_ssize_t status, wf_error *err)
{
    return p->broken ? wf_fail(err, WF_ESYSTEM, "cannot write the archive")
                     : check_archive(p->archive, status, err);
}

static int add_content(packer *p, const wf_glob_hit *hit, wf_error *err)
{
    const wf_glob *glob = p->packing->glob;
    WF_AUTO_FD int fd = wf_fs_open(glob->fs, hit->path, O_RDONLY | O_NONBLOCK);
    char chunk[128 * 1024];
    for (size_t left = (size_t)hit->info->st_size; left;) {
        ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, chunk, WF_MIN(left, sizeof chunk)));
        if (got < 0)
            return wf_fail_errno(err, "read %s", hit->path);
        if (got == 0)
            return wf_fail(err, WF_ESYSTEM, "%s shrank while it was being read", hit->path);
        WF_TRY(check(p, archive_write_data(p->archive, chunk, (size_t)got), err));
        WF_TRY(wf_stop_fail(glob->stop, err));
        left -= (size_t)got;
    }
    return WF_OK;
}

static int set_link(packer *p, const char *path, wf_error *err)
{
    char target[PATH_MAX + 1] = {0};
    WF_AUTO_FD int fd = wf_fs_open(p->packing->glob->fs, path, O_PATH | O_NOFOLLOW);
    if (fd < 0 || readlinkat(fd, "", target, PATH_MAX) < 0)
        return wf_fail_errno(err, "read the link %s", path);
    archive_entry_copy_symlink(p->entry, target);
    return WF_OK;
}

static int add_entry(const wf_glob_hit *hit, void *user, wf_error *err)
{
    packer *p = user;
    const wf_packing *packing = p->packing;
    mode_t mode = hit->info->st_mode;
    if (!S_ISREG(mode) && (packing->plain || (!S_ISDIR(mode) && !S_ISLNK(mode))))
        return WF_OK;
    const char *base =
        packing->base ? packing->base : wf_value_text(wf_value_at(packing->glob->roots, hit->root));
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

    archive_entry_clear(p->entry);
    archive_entry_copy_pathname(p->entry, name.ptr);
    archive_entry_set_mode(p->entry, packing->plain ? S_IFREG | 0644 : mode & (S_IFMT | 0777));
    archive_entry_set_size(p->entry, S_ISREG(mode) ? hit->info->st_size : 0);
    if (!packing->plain)
        archive_entry_set_mtime(p->entry, hit->info->st_mtim.tv_sec, hit->info->st_mtim.tv_nsec);
    if (S_ISLNK(mode))
        WF_TRY(set_link(p, hit->path, err));
    WF_TRY(check(p, archive_write_header(p->archive, p->entry), err));
    p->result.entries++;
    p->result.files += !S_ISDIR(mode);
    return S_ISREG(mode) ? add_content(p, hit, err) : WF_OK;
}

static int write_archive(packer *p, wf_error *err)
{
    if (!p->archive || !p->entry)
        return wf_fail_memory(err);
    WF_TRY(check(p, archive_write_set_format_pax(p->archive), err));
    WF_TRY(check(p, archive_write_set_format_option(p->archive, "pax", "hdrcharset", "BINARY"), err));
    WF_TRY(check(p, archive_write_set_bytes_per_block(p->archive, 0), err));
    WF_TRY(check(p, archive_write_open2(p->archive, p, NULL, write_tar, NULL, NULL), err));
    WF_TRY(wf_glob_walk(p->packing->glob, add_entry, p, err));
    return check(p, archive_write_close(p->archive), err);
}

int wf_pack(wf_packed *out, int fd, const wf_packing *packing, wf_error *err)
{
    packer p = {packing, .compressor.writer.fd = fd};
    compressor *c = &p.compressor;
    wf_hasher_start(&c->writer.hasher);
    WF_TRY(wf_block_queue_start(&c->queue, run_compressor, c, err));
    p.archive = archive_write_new();
    p.entry = archive_entry_new();
    int status = write_archive(&p, err);
    p.broken = true; /* whatever freeing still flushes is of no use */
    wf_block_queue_flush(&c->queue);
    wf_block_queue_finish(&c->queue);
    archive_entry_free(p.entry);
    archive_write_free(p.archive);
    if (c->error.code)
        *err = c->error;
    *out = (wf_packed){p.result.files, p.result.entries, c->writer.size, wf_hasher_finish(&c->writer.hasher)};
    return c->error.code ? c->error.code : status;
}

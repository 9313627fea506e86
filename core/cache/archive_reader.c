#include "cache/archive_reader.h"

#include "cache/block_queue.h"

#include <errno.h>
#include <unistd.h>

/* The first half of the work, on a thread of its own: from the file to tar's bytes. */
typedef struct zstd_stage {
    wf_block_queue queue;
    int fd;
    wf_error error; /* may be read once the queue is empty and ended */
} zstd_stage;

typedef struct archive_reader {
    struct archive *archive;
    bool is_zip;
    const wf_stop *stop;
    wf_archive_visitor visit;
    void *user;
} archive_reader;

static bool expand_all(zstd_stage *expander, struct archive *zstd)
{
    struct archive_entry *stream;
    dl_archive_read_support_format_raw(zstd);
    dl_archive_read_support_filter_zstd(zstd);
    if (dl_archive_read_open_fd(zstd, expander->fd, 128 << 10) != ARCHIVE_OK ||
        dl_archive_read_next_header(zstd, &stream) != ARCHIVE_OK)
        return false;
    for (;;) {
        const void *bytes;
        size_t length;
        la_int64_t offset;
        int status = dl_archive_read_data_block(zstd, &bytes, &length, &offset);
        if (status != ARCHIVE_OK || !wf_block_queue_give(&expander->queue, (wf_span){bytes, length}))
            return status >= ARCHIVE_OK;
    }
}

static void *run_expander(void *argument)
{
    zstd_stage *expander = argument;
    struct archive *zstd = dl_archive_read_new();
    if (!zstd || !expand_all(expander, zstd)) {
        const char *cause = zstd ? dl_archive_error_string(zstd) : "out of memory";
        wf_error_set(&expander->error, WF_EINVAL, "%s", cause ? cause : "it cannot be read");
    }
    wf_block_queue_flush(&expander->queue);
    wf_block_queue_end(&expander->queue);
    dl_archive_read_free(zstd);
    return NULL;
}

static la_ssize_t read_tar(struct archive *archive, void *user, const void **out)
{
    zstd_stage *expander = user;
    wf_span bytes = wf_block_queue_take(&expander->queue);
    *out = bytes.ptr;
    if (bytes.len || !expander->error.code)
        return (la_ssize_t)bytes.len;
    dl_archive_set_error(archive, EINVAL, "%s", expander->error.message);
    return ARCHIVE_FATAL;
}

int wf_archive_fail_damaged(struct archive *archive, wf_error *err)
{
    const char *cause = dl_archive_error_string(archive);
    return wf_fail(err, WF_EINVAL, "the archive is damaged: %s", cause ? cause : "it cannot be read");
}

static int visit_entries(const archive_reader *reader, wf_error *err)
{
    for (;;) {
        struct archive_entry *entry;
        int status = dl_archive_read_next_header(reader->archive, &entry);
        if (status == ARCHIVE_EOF)
            return WF_OK;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return wf_archive_fail_damaged(reader->archive, err);
        if (!dl_archive_entry_pathname(entry))
            return wf_fail(err, WF_EINVAL, "the archive has an entry whose name cannot be read");
        if (reader->is_zip) {
            dl_archive_entry_set_perm(entry, dl_archive_entry_filetype(entry) == AE_IFDIR ? 0755 : 0644);
            dl_archive_entry_set_mtime(entry, 0, 0);
        }
        WF_TRY(wf_stop_fail(reader->stop, err));
        WF_TRY(reader->visit(reader->user, reader->archive, entry, err));
    }
}

static int read_tar_file(const archive_reader *reader, int fd, wf_error *err)
{
    zstd_stage expander = {.fd = fd};
    WF_TRY(wf_block_queue_start(&expander.queue, run_expander, &expander, err));
    dl_archive_read_support_format_tar(reader->archive);
    int status;
    if (dl_archive_read_open(reader->archive, &expander, NULL, read_tar, NULL) == ARCHIVE_OK)
        status = visit_entries(reader, err);
    else
        status = wf_archive_fail_damaged(reader->archive, err);
    wf_block_queue_finish(&expander.queue);
    return status;
}

static int read_zip_file(const archive_reader *reader, int fd, wf_error *err)
{
    WF_AUTO_LOCALE locale_t before = wf_enter_utf8_locale();
    if (dl_archive_read_support_format_zip_seekable(reader->archive) != ARCHIVE_OK ||
        dl_archive_read_open_fd(reader->archive, fd, 128 << 10) != ARCHIVE_OK)
        return wf_archive_fail_damaged(reader->archive, err);
    return visit_entries(reader, err);
}

bool wf_is_zip(int fd)
{
    char start[4];
    return pread(fd, start, sizeof start, 0) == sizeof start &&
           (memcmp(start, "PK\3\4", sizeof start) == 0 || memcmp(start, "PK\5\6", sizeof start) == 0);
}

int wf_archive_read(int fd, const wf_stop *stop, wf_archive_visitor visit, void *user, wf_error *err)
{
    WF_TRY(wf_libarchive_load(err));
    if (lseek(fd, 0, SEEK_SET) < 0)
        return wf_fail_errno(err, "read the archive");
    archive_reader reader = {.archive = dl_archive_read_new(),
                             .is_zip = wf_is_zip(fd),
                             .stop = stop,
                             .visit = visit,
                             .user = user};
    if (!reader.archive)
        return wf_fail_memory(err);
    int status = reader.is_zip ? read_zip_file(&reader, fd, err) : read_tar_file(&reader, fd, err);
    dl_archive_read_free(reader.archive);
    return status;
}

#include "bundle/zip.h"

#include "cache/stored_archive.h"
#include "image/tar_writer.h"

#include <unistd.h>

typedef struct zip_converter {
    struct archive *zip;
    wf_tar_writer tar;
    double files;
    wf_error *err;
} zip_converter;

static int fail_damaged(zip_converter *converter)
{
    const char *cause = dl_archive_error_string(converter->zip);
    return wf_fail(converter->err, WF_EINVAL, "its zip archive is damaged: %s", cause ? cause : "it is cut");
}

static int copy_entry(zip_converter *converter, struct archive_entry *entry)
{
    const char *name = dl_archive_entry_pathname(entry);
    if (dl_archive_entry_filetype(entry) == AE_IFDIR)
        return WF_OK;
    bool is_file = name && dl_archive_entry_filetype(entry) == AE_IFREG;
    if (is_file && wf_starts_with(name, "./"))
        name += 2;
    if (!is_file || !wf_path_stays_inside(name))
        return wf_fail(converter->err, WF_EINVAL,
                       "its entry '%s' is no plain file, or points outside its folder", name ? name : "");
    dl_archive_entry_set_mtime(wf_tar_begin(&converter->tar, name, (uint64_t)dl_archive_entry_size(entry)),
                               dl_archive_entry_mtime(entry), 0);
    WF_TRY(wf_tar_put_header(&converter->tar, converter->err));
    converter->files++;
    char block[1 << 16];
    for (;;) {
        la_ssize_t length = dl_archive_read_data(converter->zip, block, sizeof block);
        if (length == 0)
            return WF_OK;
        if (length < 0)
            return fail_damaged(converter);
        WF_TRY(wf_tar_put_bytes(&converter->tar, (wf_span){block, (size_t)length}, converter->err));
    }
}

static int copy_entries(zip_converter *converter, int from)
{
    if (dl_archive_read_support_format_zip_seekable(converter->zip) != ARCHIVE_OK ||
        dl_archive_read_open_fd(converter->zip, from, 1 << 16) != ARCHIVE_OK)
        return fail_damaged(converter);
    for (;;) {
        struct archive_entry *entry;
        int status = dl_archive_read_next_header(converter->zip, &entry);
        if (status == ARCHIVE_EOF)
            return WF_OK;
        if (status < ARCHIVE_WARN)
            return fail_damaged(converter);
        WF_TRY(copy_entry(converter, entry));
    }
}

/* Copies a zip archive's files, under a UTF-8 locale: libarchive gives their names in the thread's. */
static int copy_zip(zip_converter *converter, int from)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    converter->zip = dl_archive_read_new();
    int status;
    if (converter->zip)
        status = copy_entries(converter, from);
    else
        status = wf_fail_memory(converter->err);
    dl_archive_read_free(converter->zip);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return status;
}

static int convert(zip_converter *converter, int from, int to, const char *name)
{
    char start[2] = "";
    struct stat info;
    if (fstat(from, &info) < 0 || lseek(from, 0, SEEK_SET) < 0 || pread(from, start, sizeof start, 0) < 0)
        return wf_fail_errno(converter->err, "read the download");
    WF_TRY(wf_tar_writer_open(&converter->tar, to, true, converter->err));
    if (memcmp(start, "PK", sizeof start) == 0) {
        WF_TRY(copy_zip(converter, from));
    } else {
        converter->files = 1;
        wf_tar_begin(&converter->tar, name, (uint64_t)info.st_size);
        WF_TRY(wf_tar_put_header(&converter->tar, converter->err));
        WF_TRY(wf_tar_put_content(&converter->tar, from, converter->err));
    }
    return wf_tar_writer_finish(&converter->tar, converter->err);
}

static int write_archive(int fd, wf_arena *arena, wf_value *metadata, const void *from, wf_error *err)
{
    zip_converter converter = {.err = err};
    int status = convert(&converter, *(const int *)from, fd, wf_text_at(metadata, "name"));
    wf_tar_writer_free(&converter.tar);
    WF_TRY(status);
    wf_digest digest;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0 || lseek(fd, 0, SEEK_SET) < 0 || wf_digest_fd(&digest, fd) < 0)
        return wf_fail_errno(err, "read the artifact");
    wf_set_number(arena, metadata, "size", (double)size);
    wf_set_number(arena, metadata, "files", converter.files);
    wf_set_text(arena, metadata, "sha256", wf_strdup(arena, digest.hex));
    wf_set_number(arena, metadata, "created", (double)wf_wall_time());
    return WF_OK;
}

int wf_zip_to_stored_archive(const char *path, wf_arena *arena, wf_value *metadata, int fd, wf_error *err)
{
    return wf_stored_archive_make(path, arena, metadata, write_archive, &fd, true, err);
}

#include "bundle/zip.h"

#include "bundle/file.h"
#include "cache/stored_archive.h"
#include "image/tar_writer.h"

#include <unistd.h>

typedef struct converter {
    struct archive *zip;
    wf_tar_writer tar;
    double files;
    wf_error *err;
} converter;

static int damaged(converter *c)
{
    const char *cause = archive_error_string(c->zip);
    return wf_fail(c->err, WF_EINVAL, "its zip archive is damaged: %s", cause ? cause : "it is cut");
}

static int copy_entry(converter *c, struct archive_entry *entry)
{
    const char *name = archive_entry_pathname(entry);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return WF_OK;
    if (!name || archive_entry_filetype(entry) != AE_IFREG ||
        !wf_path_stays_inside(name += wf_starts_with(name, "./") ? 2 : 0))
        return wf_fail(c->err, WF_EINVAL, "its entry '%s' is no plain file, or points outside its folder",
                       name ? name : "");
    archive_entry_set_mtime(wf_tar_begin(&c->tar, name, (uint64_t)archive_entry_size(entry)),
                            archive_entry_mtime(entry), 0);
    WF_TRY(wf_tar_put_header(&c->tar, c->err));
    c->files++;
    char block[1 << 16];
    for (la_ssize_t length; (length = archive_read_data(c->zip, block, sizeof block));)
        WF_TRY(length < 0 ? damaged(c) : wf_tar_put_bytes(&c->tar, (wf_span){block, (size_t)length}, c->err));
    return WF_OK;
}

static int copy_entries(converter *c, int from)
{
    if (archive_read_support_format_zip_seekable(c->zip) != ARCHIVE_OK ||
        archive_read_open_fd(c->zip, from, 1 << 16) != ARCHIVE_OK)
        return damaged(c);
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(c->zip, &entry)) != ARCHIVE_EOF;)
        WF_TRY(status < ARCHIVE_WARN ? damaged(c) : copy_entry(c, entry));
    return WF_OK;
}

/* libarchive gives a zip archive's names in the thread's locale. */
static int copy_zip(converter *c, int from)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), before = uselocale(utf8);
    int status = (c->zip = archive_read_new()) ? copy_entries(c, from) : wf_fail_memory(c->err);
    archive_read_free(c->zip);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return status;
}

static int convert(converter *c, int from, int to, const char *name)
{
    char start[2] = "";
    struct stat info;
    if (fstat(from, &info) < 0 || lseek(from, 0, SEEK_SET) < 0 || pread(from, start, sizeof start, 0) < 0)
        return wf_fail_errno(c->err, "read the download");
    WF_TRY(wf_tar_writer_open(&c->tar, to, true, c->err));
    if (memcmp(start, "PK", sizeof start) == 0) {
        WF_TRY(copy_zip(c, from));
    } else {
        c->files = 1;
        wf_tar_begin(&c->tar, name, (uint64_t)info.st_size);
        WF_TRY(wf_tar_put_header(&c->tar, c->err));
        WF_TRY(wf_tar_put_content(&c->tar, from, c->err));
    }
    return wf_tar_writer_finish(&c->tar, c->err);
}

static int fill(int fd, wf_arena *arena, wf_value *label, const void *from, wf_error *err)
{
    converter c = {.err = err};
    int status = convert(&c, *(const int *)from, fd, wf_text_at(label, "name"));
    wf_tar_writer_free(&c.tar);
    WF_TRY(status);
    wf_digest digest;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0 || lseek(fd, 0, SEEK_SET) < 0 || wf_digest_fd(&digest, fd) < 0)
        return wf_fail_errno(err, "read the artifact");
    wf_set_number(arena, label, "size", (double)size);
    wf_set_number(arena, label, "files", c.files);
    wf_set_text(arena, label, "sha256", wf_strdup(arena, digest.hex));
    wf_set_number(arena, label, "created", (double)wf_wall_time());
    return WF_OK;
}

int wf_zip_to_stored_archive(const char *path, wf_arena *arena, wf_value *label, int fd, wf_error *err)
{
    return wf_stored_archive_make(path, arena, label, fill, &fd, true, err);
}

#include "image/tar_copy.h"

#include "image/layer_stream.h"
#include "image/tar_writer.h"

static int copy_header(wf_tar_writer *writer, struct archive_entry *entry, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *name = wf_format(&arena, "%s%s", folder, dl_archive_entry_pathname(entry));
    const char *hard = dl_archive_entry_hardlink(entry);
    struct archive_entry *copy = wf_tar_begin(writer, name, (uint64_t)dl_archive_entry_size(entry));
    dl_archive_entry_set_mode(copy, dl_archive_entry_mode(entry));
    dl_archive_entry_set_mtime(copy, dl_archive_entry_mtime(entry), 0);
    if (hard)
        dl_archive_entry_copy_hardlink(copy, wf_format(&arena, "%s%s", folder, hard));
    else if (dl_archive_entry_symlink(entry))
        dl_archive_entry_copy_symlink(copy, dl_archive_entry_symlink(entry));
    WF_TRY(wf_arena_check(&arena, err));
    return wf_tar_put_header(writer, err);
}

static int copy_content(wf_tar_writer *writer, wf_tar *tar, wf_error *err)
{
    for (;;) {
        char block[1 << 16];
        la_ssize_t length = dl_archive_read_data(tar->entries, block, sizeof block);
        if (length < 0)
            return wf_fail(err, WF_EINVAL, "the archive ends too soon");
        if (length == 0)
            return WF_OK;
        WF_TRY(wf_stop_fail(tar->stop, err));
        WF_TRY(wf_tar_put_bytes(writer, (wf_span){block, (size_t)length}, err));
    }
}

static int copy_entries(int to, wf_tar *tar, const char *folder, wf_error *err)
{
    WF_AUTO_TAR_WRITER wf_tar_writer writer = {0};
    WF_TRY(wf_tar_writer_open(&writer, to, false, err));
    if (folder) {
        struct archive_entry *first = wf_tar_begin(&writer, folder, 0);
        dl_archive_entry_set_mode(first, AE_IFDIR | 0755);
        dl_archive_entry_set_mtime(first, wf_wall_time() / 1000, 0);
        WF_TRY(wf_tar_put_header(&writer, err));
    }
    for (;;) {
        struct archive_entry *entry;
        WF_TRY(wf_tar_next(&entry, tar, err));
        if (!entry)
            return wf_tar_writer_finish(&writer, err);
        WF_TRY(copy_header(&writer, entry, folder ? folder : "", err));
        WF_TRY(copy_content(&writer, tar, err));
    }
}

int wf_tar_copy_as_root(int from, int to, const char *folder, const wf_stop *stop, wf_error *err)
{
    wf_tar tar = {0};
    int status = wf_tar_open(&tar, from, NULL, stop, err);
    if (status == WF_OK)
        status = copy_entries(to, &tar, folder, err);
    wf_tar_close(&tar);
    return status;
}

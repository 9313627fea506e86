/* Writes an archive again, in another format or with other names. */
#include "cache/archive.h"

#include "cache/archive_reader.h"

typedef struct repack_state {
    const wf_repacking *options;
    struct archive *writer;
} repack_state;

static int check_written(struct archive *writer, la_ssize_t status, wf_error *err)
{
    if (status >= ARCHIVE_WARN)
        return WF_OK;
    int number = dl_archive_errno(writer);
    const char *cause = number > 0 ? strerror(number) : dl_archive_error_string(writer);
    return wf_fail(err, WF_ESYSTEM, "cannot write the archive: %s", cause ? cause : "?");
}

static int rename_entry(const wf_repacking *options, struct archive_entry *entry, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *name = options->rename(&arena, dl_archive_entry_pathname(entry), options->user);
    const char *first_name = dl_archive_entry_hardlink(entry);
    const char *target = "";
    if (first_name)
        target = options->rename(&arena, first_name, options->user);
    WF_TRY(wf_arena_check(&arena, err));
    if (!name || !target)
        return wf_fail(err, WF_EINVAL, "the archive's entry '%s' points outside its paths",
                       dl_archive_entry_pathname(entry));
    dl_archive_entry_copy_pathname(entry, name);
    if (first_name)
        dl_archive_entry_copy_hardlink(entry, target);
    return WF_OK;
}

static int copy_entry(void *user, struct archive *reader, struct archive_entry *entry, wf_error *err)
{
    const repack_state *repacker = user;
    mode_t mode = dl_archive_entry_mode(entry);
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !dl_archive_entry_hardlink(entry))
        return WF_OK;
    if (repacker->options->rename)
        WF_TRY(rename_entry(repacker->options, entry, err));
    WF_TRY(check_written(repacker->writer, dl_archive_write_header(repacker->writer, entry), err));
    char chunk[128 * 1024];
    for (;;) {
        la_ssize_t got = dl_archive_read_data(reader, chunk, sizeof chunk);
        if (got == 0)
            return WF_OK;
        if (got < 0)
            return wf_archive_fail_damaged(reader, err);
        WF_TRY(check_written(repacker->writer, dl_archive_write_data(repacker->writer, chunk, (size_t)got),
                             err));
        WF_TRY(wf_stop_fail(repacker->options->stop, err));
    }
}

/* The copy is read once, on this machine, so it is hardly compressed or not at all. */
static int choose_format(struct archive *writer, wf_archive_format format, wf_error *err)
{
    if (format == WF_BARE_FILE)
        return check_written(writer, dl_archive_write_set_format_raw(writer), err);
    if (format == WF_ZIP) {
        WF_TRY(check_written(writer, dl_archive_write_set_format_zip(writer), err));
        return check_written(writer, dl_archive_write_set_options(writer, "zip:compression=store"), err);
    }
    WF_TRY(check_written(writer, dl_archive_write_set_format_pax(writer), err));
    WF_TRY(check_written(writer, dl_archive_write_add_filter_zstd(writer), err));
    return check_written(
        writer, dl_archive_write_set_options(writer, "pax:hdrcharset=BINARY,zstd:compression-level=1"), err);
}

static int write_copy(repack_state *repacker, int to, int from, wf_error *err)
{
    struct archive *writer = repacker->writer;
    WF_TRY(choose_format(writer, repacker->options->format, err));
    dl_archive_write_set_bytes_per_block(writer, 128 << 10);
    dl_archive_write_set_bytes_in_last_block(writer, 1);
    WF_TRY(check_written(writer, dl_archive_write_open_fd(writer, to), err));
    WF_TRY(wf_archive_read(from, repacker->options->stop, copy_entry, repacker, err));
    return check_written(writer, dl_archive_write_close(writer), err);
}

int wf_repack(int to, int from, const wf_repacking *repacking, wf_error *err)
{
    WF_TRY(wf_libarchive_load(err));
    WF_AUTO_LOCALE locale_t before = repacking->format == WF_ZIP ? wf_enter_utf8_locale() : (locale_t)0;
    repack_state repacker = {.options = repacking, .writer = dl_archive_write_new()};
    if (!repacker.writer)
        return wf_fail_memory(err);
    int status = write_copy(&repacker, to, from, err);
    /* Only a failed writer closes without padding its last entry, whose size a stranger may have chosen. */
    if (status < 0) {
        dl_archive_write_fail(repacker.writer);
        dl_archive_write_close(repacker.writer);
    }
    dl_archive_write_free(repacker.writer);
    return status;
}

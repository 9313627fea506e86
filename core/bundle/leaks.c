#include "bundle/leaks.h"

#include "base/libarchive.h"

enum { LONGEST_WORD = 3, BLOCK = 1 << 18 };

static bool is_in_word(char c)
{
    return wf_is_letter(c) || wf_is_digit(c) || c == '_';
}

/* Tells whether `text` holds `sought`. A short text is part of many longer ones by chance, so it counts only
 * as a word of its own. */
static bool holds(wf_span text, const char *sought)
{
    size_t length = strlen(sought);
    for (size_t at = 0; at < text.len; at++) {
        const char *found = memmem(text.ptr + at, text.len - at, sought, length);
        if (!found)
            return false;
        if (length > LONGEST_WORD)
            return true;
        at = (size_t)(found - text.ptr);
        bool joins_before = at > 0 && is_in_word(found[-1]);
        bool joins_after = at + length < text.len && is_in_word(found[length]);
        if (!joins_before && !joins_after)
            return true;
    }
    return false;
}

void wf_leaks_search_text(wf_leaks *leaks, const char *place, wf_span before, wf_span after)
{
    wf_arena *arena = leaks->scrub->arena;
    WF_EACH(hidden, leaks->scrub->texts) {
        const char *label = wf_value_text(hidden->value);
        if (!wf_word_in(hidden->key, "true false 0 1") && !wf_find(leaks->found, label) &&
            holds(after, hidden->key) && !holds(before, hidden->key))
            wf_set_text(arena, leaks->found, label, wf_strdup(arena, place));
    }
}

void wf_leaks_search_keys(wf_leaks *leaks, const char *place, const wf_value *value)
{
    WF_EACH(entry, value) {
        if (entry->key)
            wf_leaks_search_text(leaks, place, wf_span_of(""), wf_span_of(entry->key));
        wf_leaks_search_keys(leaks, place, entry->value);
    }
}

/* Searches the content of a stream's current entry. Returns libarchive's status. */
static int search_content(wf_leaks *leaks, const char *place, struct archive *stream)
{
    size_t overlap = 0; /* a text may stand across two blocks */
    WF_EACH(hidden, leaks->scrub->texts)
        overlap = WF_MAX(overlap, strlen(hidden->key));
    WF_AUTO_BUF wf_buf window = {0};
    for (;;) {
        char *room = wf_buf_reserve(&window, BLOCK);
        if (!room)
            return ARCHIVE_FATAL;
        la_ssize_t length = dl_archive_read_data(stream, room, BLOCK);
        if (length <= 0)
            return (int)length;
        wf_buf_resize(&window, window.len + (size_t)length);
        wf_leaks_search_text(leaks, place, wf_span_of(""), (wf_span){window.ptr, window.len});
        wf_buf_drop(&window, window.len - WF_MIN(window.len, overlap));
    }
}

static void search_name(wf_leaks *leaks, const char *place, const char *name)
{
    if (name)
        wf_leaks_search_text(leaks, place, wf_span_of(""), wf_span_of(name));
}

/* Searches the names and the content of a file's entries. Returns libarchive's status. */
static int search_stream(wf_leaks *leaks, const char *place, struct archive *stream, int fd)
{
    struct archive_entry *entry;
    dl_archive_read_support_filter_zstd(stream);
    dl_archive_read_support_format_tar(stream);
    dl_archive_read_support_format_zip_seekable(stream);
    dl_archive_read_support_format_raw(stream);
    dl_archive_read_support_format_empty(stream);
    int status = dl_archive_read_open_fd(stream, fd, BLOCK);
    while (status == ARCHIVE_OK) {
        status = dl_archive_read_next_header(stream, &entry);
        if (status == ARCHIVE_EOF)
            return ARCHIVE_OK;
        /* A name that is not in the locale's encoding gets a warning, and stays as it is. */
        if (status < ARCHIVE_WARN)
            return status;
        if (dl_archive_format(stream) != ARCHIVE_FORMAT_RAW) {
            search_name(leaks, place, dl_archive_entry_pathname(entry));
            search_name(leaks, place, dl_archive_entry_symlink(entry));
        }
        status = search_content(leaks, place, stream);
    }
    return status;
}

int wf_leaks_search_file(wf_leaks *leaks, const char *place, const char *path, wf_error *err)
{
    if (!wf_value_count(leaks->scrub->texts))
        return WF_OK;
    WF_TRY(wf_libarchive_load(err));
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return wf_fail_errno(err, "read %s", path);
    struct archive *stream = dl_archive_read_new();
    if (!stream)
        return wf_fail_memory(err);
    WF_AUTO_LOCALE locale_t before = wf_enter_utf8_locale();
    int status = WF_OK;
    if (search_stream(leaks, place, stream, fd) != ARCHIVE_OK) {
        const char *cause = dl_archive_error_string(stream);
        status = wf_fail(err, WF_EINVAL, "%s cannot be read: %s", place, cause ? cause : "out of memory");
    }
    dl_archive_read_free(stream);
    return status;
}

int wf_leaks_check(const wf_leaks *leaks, wf_error *err)
{
    WF_AUTO_BUF wf_buf list = {0};
    WF_EACH(leak, leaks->found)
        wf_buf_printf(&list, "\n  %s, in %s", leak->key, wf_value_text(leak->value));
    if (!list.len)
        return wf_arena_check(leaks->scrub->arena, err);
    return wf_fail(err, WF_EINVAL,
                   "nothing was written, since the bundle would hold values that it is to be without. "
                   "--with-value NAME packs one that is no secret.%s",
                   wf_buf_text(&list));
}

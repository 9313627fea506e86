#include "image/tar_split.h"

#include "base/base64.h"
#include "base/file.h"

#include <endian.h>
#include <inttypes.h>

enum { FILE_TYPE = 1, BYTES_TYPE = 2, MOST_BYTES = 48 << 10 };

/* Continues a CRC-64 of ISO 3309, whose polynomial x^64 + x^4 + x^3 + x + 1 needs no table. */
static uint64_t add_to_checksum(uint64_t checksum, wf_span bytes)
{
    uint64_t crc = ~checksum;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= bytes.len; at += sizeof word) {
        memcpy(&word, bytes.ptr + at, sizeof word);
        crc ^= le64toh(word);
        crc ^= crc << 63 ^ crc << 61 ^ crc << 60;
        crc ^= crc >> 1 ^ crc >> 3 ^ crc >> 4;
    }
    for (; at < bytes.len; at++) {
        uint64_t low = (crc ^ (unsigned char)bytes.ptr[at]) << 56;
        crc = crc >> 8 ^ low ^ low >> 1 ^ low >> 3 ^ low >> 4;
    }
    return ~crc;
}

static int fail(const wf_tar_split *split, wf_error *err)
{
    int cause = dl_archive_errno(split->out);
    const char *message = cause > 0 ? strerror(cause) : dl_archive_error_string(split->out);
    if (!message)
        return wf_fail_memory(err);
    return wf_fail(err, WF_ESYSTEM, "cannot write its " WF_TAR_SPLIT ": %s", message);
}

int wf_tar_split_start(wf_tar_split *split, const char *path, wf_error *err)
{
    *split = (wf_tar_split){0};
    WF_TRY(wf_libarchive_load(err));
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0)
        return wf_fail_errno(err, "write %s", path);
    split->out = dl_archive_write_new();
    if (!split->out)
        return wf_fail_memory(err);
    split->fd = wf_take_fd(&fd);
    struct archive_entry *entry = dl_archive_entry_new();
    if (!entry)
        return wf_fail_memory(err);
    dl_archive_entry_set_filetype(entry, AE_IFREG);
    dl_archive_write_set_bytes_in_last_block(split->out, 1);
    bool is_open = dl_archive_write_set_format_raw(split->out) == ARCHIVE_OK &&
                   dl_archive_write_add_filter_gzip(split->out) >= ARCHIVE_WARN &&
                   dl_archive_write_set_options(split->out, "gzip:compression-level=1") == ARCHIVE_OK &&
                   dl_archive_write_open_fd(split->out, split->fd) == ARCHIVE_OK &&
                   dl_archive_write_header(split->out, entry) == ARCHIVE_OK;
    dl_archive_entry_free(entry);
    if (!is_open)
        return fail(split, err);
    return WF_OK;
}

/* Writes a line. `fields` are those that only its type has, each with a comma after it. */
static void put_line(wf_tar_split *split, wf_arena *arena, int type, const char *fields, wf_span payload)
{
    const char *line = wf_format(arena, "{\"type\":%d,%s\"payload\":\"%s\",\"position\":%" PRIu64 "}\n", type,
                                 fields, wf_base64(arena, payload), split->lines++);
    if (split->failed || arena->failed || split->bytes.failed || split->name.failed ||
        dl_archive_write_data(split->out, line, strlen(line)) < 0)
        split->failed = true;
}

static void put_bytes(wf_tar_split *split)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    if (!split->bytes.len && !split->bytes.failed)
        return;
    put_line(split, &arena, BYTES_TYPE, "", (wf_span){wf_buf_text(&split->bytes), split->bytes.len});
    wf_buf_resize(&split->bytes, 0);
}

static void put_file(wf_tar_split *split)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    uint64_t checksum = htobe64(split->checksum);
    const char *fields = wf_format(&arena, "\"name_raw\":\"%s\",\"size\":%" PRIu64 ",",
                                   wf_base64(&arena, wf_span_of(wf_buf_text(&split->name))), split->size);
    put_line(split, &arena, FILE_TYPE, fields, (wf_span){(const char *)&checksum, sizeof checksum});
    wf_buf_resize(&split->name, 0);
}

void wf_tar_split_add(wf_tar_split *split, wf_span bytes)
{
    split->length += bytes.len;
    for (wf_span part; bytes.len; bytes = (wf_span){bytes.ptr + part.len, bytes.len - part.len}) {
        if (split->left) {
            part = (wf_span){bytes.ptr, (size_t)WF_MIN(split->left, bytes.len)};
            split->checksum = add_to_checksum(split->checksum, part);
            split->left -= part.len;
            if (!split->left)
                put_file(split);
        } else {
            part = (wf_span){bytes.ptr, WF_MIN(MOST_BYTES - split->bytes.len, bytes.len)};
            wf_buf_add(&split->bytes, part.ptr, part.len);
            if (split->bytes.len == MOST_BYTES)
                put_bytes(split);
        }
    }
}

void wf_tar_split_file(wf_tar_split *split, const char *path, uint64_t size)
{
    put_bytes(split);
    wf_buf_puts(&split->name, path);
    split->size = size;
    split->left = size;
    split->checksum = 0;
}

int wf_tar_split_finish(wf_tar_split *split, wf_error *err)
{
    if (split->left)
        return wf_fail(err, WF_EINVAL, "it ends inside the file '%s'", wf_buf_text(&split->name));
    put_bytes(split);
    if (split->failed || dl_archive_write_close(split->out) != ARCHIVE_OK)
        return fail(split, err);
    return WF_OK;
}

void wf_tar_split_free(wf_tar_split *split)
{
    if (split->out) {
        dl_archive_write_free(split->out);
        wf_close(&split->fd);
    }
    wf_buf_free(&split->bytes);
    wf_buf_free(&split->name);
    *split = (wf_tar_split){0};
}

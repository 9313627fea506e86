/* A log inside the page: a short one as a JSON string, any other as gzip in base64. Either gives the browser
 * the stored bytes, to which the steps' offsets refer. */
#include "cli/inspect/report.h"

#include "base/file.h"
#include "base/libarchive.h"

#include <errno.h>
#include <openssl/evp.h>
#include <unistd.h>

/* A piece is a multiple of three bytes, so that only the last one's base64 is padded. */
enum { MAX_PLAIN = 256 << 10, PIECE = 3 << 16 };

/* A log on its way through gzip into the page. */
typedef struct log_packer {
    page_sink *sink;
    int job;
    wf_buf packed;  /* gzip's output that is not yet written */
    wf_buf encoded; /* room for one piece in base64 */
} log_packer;

static void open_element(page_sink *sink, int job, const char *encoding)
{
    WF_AUTO_BUF wf_buf tag = {0};
    wf_buf_printf(&tag, "<script type=\"text/plain\" data-log=\"%d\" data-encoding=\"%s\">", job, encoding);
    if (tag.failed)
        sink->failure = ENOMEM;
    page_write(sink, (wf_span){tag.ptr, tag.len});
}

/* Writes the first `length` packed bytes as one element. */
static void write_piece(log_packer *packer, size_t length)
{
    unsigned char *room = (unsigned char *)wf_buf_reserve(&packer->encoded, (size_t)PIECE / 3 * 4 + 1);
    if (!room || !length)
        return;
    int written = EVP_EncodeBlock(room, (const unsigned char *)packer->packed.ptr, (int)length);
    open_element(packer->sink, packer->job, "gzip");
    page_write(packer->sink, (wf_span){(const char *)room, (size_t)written});
    page_write(packer->sink, wf_span_of("</script>\n"));
    wf_buf_drop(&packer->packed, length);
}

static la_ssize_t take_packed(struct archive *gzip, void *user, const void *bytes, size_t length)
{
    (void)gzip;
    log_packer *packer = user;
    wf_buf_add(&packer->packed, bytes, length);
    while (packer->packed.len >= PIECE && !packer->encoded.failed)
        write_piece(packer, PIECE);
    return (la_ssize_t)length;
}

static int check(struct archive *gzip, la_ssize_t status, wf_error *err)
{
    if (status >= 0)
        return WF_OK;
    const char *cause = dl_archive_error_string(gzip);
    return wf_fail(err, WF_ESYSTEM, "cannot compress it: %s", cause ? cause : "no reason given");
}

static int pack(log_packer *packer, struct archive *gzip, struct archive_entry *entry, int fd, off_t size,
                wf_error *err)
{
    dl_archive_entry_set_filetype(entry, AE_IFREG);
    WF_TRY(check(gzip, dl_archive_write_set_format_raw(gzip), err));
    WF_TRY(check(gzip, dl_archive_write_add_filter_gzip(gzip), err));
    WF_TRY(check(gzip, dl_archive_write_set_options(gzip, "gzip:compression-level=3,gzip:!timestamp"), err));
    WF_TRY(check(gzip, dl_archive_write_set_bytes_per_block(gzip, 0), err));
    WF_TRY(check(gzip, dl_archive_write_open2(gzip, packer, NULL, take_packed, NULL, NULL), err));
    WF_TRY(check(gzip, dl_archive_write_header(gzip, entry), err));
    char chunk[64 << 10];
    for (off_t at = 0; at < size && !packer->sink->failure;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, chunk, (size_t)WF_MIN(size - at, (off_t)sizeof chunk), at));
        if (got < 0)
            return wf_fail_errno(err, "read it");
        if (got == 0)
            return wf_fail(err, WF_ESYSTEM, "it shrank while it was read");
        WF_TRY(check(gzip, dl_archive_write_data(gzip, chunk, (size_t)got), err));
        at += got;
    }
    WF_TRY(check(gzip, dl_archive_write_close(gzip), err));
    write_piece(packer, packer->packed.len);
    if (packer->packed.failed || packer->encoded.failed)
        return wf_fail_memory(err);
    return WF_OK;
}

static int write_packed(page_sink *sink, int job, int fd, off_t size, wf_error *err)
{
    WF_TRY(wf_libarchive_load(err));
    log_packer packer = {.sink = sink, .job = job};
    struct archive *gzip = dl_archive_write_new();
    struct archive_entry *entry = dl_archive_entry_new();
    int status;
    if (gzip && entry)
        status = pack(&packer, gzip, entry, fd, size, err);
    else
        status = wf_fail_memory(err);
    dl_archive_write_free(gzip);
    dl_archive_entry_free(entry);
    wf_buf_free(&packer.packed);
    wf_buf_free(&packer.encoded);
    return status;
}

static bool is_utf8(wf_span text)
{
    while (text.len) {
        uint32_t code;
        size_t size = wf_utf8_decode(text, &code);
        if (!size)
            return false;
        text = (wf_span){text.ptr + size, text.len - size};
    }
    return true;
}

int page_write_log(page_sink *sink, int job, int fd, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    struct stat info;
    if (fstat(fd, &info) < 0)
        return wf_fail_errno(err, "read it");
    if (info.st_size > MAX_PLAIN || wf_read_all(&text, fd, MAX_PLAIN) < 0 ||
        !is_utf8((wf_span){text.ptr, text.len}))
        return write_packed(sink, job, fd, info.st_size, err);
    open_element(sink, job, "json");
    wf_value string = {.kind = WF_STRING, .text = wf_buf_text(&text), .count = text.len};
    WF_TRY(page_write_json(sink, &string, err));
    page_write(sink, wf_span_of("</script>\n"));
    return WF_OK;
}

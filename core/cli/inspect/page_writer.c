#include "cli/inspect/page_writer.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/console/output.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

void page_write(page_sink *sink, wf_span text)
{
    if (sink->failure)
        return;
    if (sink->fd < 0) {
        out_write(text);
        sink->failure = out_lost();
    } else if (wf_write_all(sink->fd, text.ptr, text.len) < 0) {
        sink->failure = errno;
    }
}

int page_write_json(page_sink *sink, const wf_value *value, wf_error *err)
{
    WF_AUTO_BUF wf_buf json = {0};
    WF_AUTO_BUF wf_buf safe = {0};
    wf_json_write(&json, value, 0);
    for (const char *at = wf_buf_text(&json); *at;) {
        size_t length = strcspn(at, "<");
        wf_buf_add(&safe, at, length);
        at += length;
        if (*at == '<') {
            wf_buf_puts(&safe, "\\u003c");
            at++;
        }
    }
    WF_TRY(wf_buf_check(&json, err));
    page_write(sink, (wf_span){safe.ptr, safe.len});
    return wf_buf_check(&safe, err);
}

/* Writes a text's digest for the Content-Security-Policy, which lets only that very text run. */
static void write_digest(page_sink *sink, const char *text)
{
    wf_hasher hasher;
    unsigned char encoded[2 * WF_DIGEST_SIZE];
    wf_hasher_start(&hasher);
    wf_hasher_add(&hasher, text, strlen(text));
    wf_digest digest = wf_hasher_finish(&hasher);
    EVP_EncodeBlock(encoded, digest.bytes, WF_DIGEST_SIZE);
    page_write(sink, wf_span_of((const char *)encoded));
}

static int fill_blank(page_sink *sink, wf_span blank, const page_template *page, wf_error *err)
{
    if (wf_span_is(blank, "style"))
        page_write(sink, wf_span_of(page->style));
    else if (wf_span_is(blank, "script"))
        page_write(sink, wf_span_of(page->script));
    else if (wf_span_is(blank, "style-digest"))
        write_digest(sink, page->style);
    else if (wf_span_is(blank, "script-digest"))
        write_digest(sink, page->script);
    else
        return page->fill(sink, blank, page->user, err);
    return WF_OK;
}

/* Writes the page's HTML with its blanks filled in. */
static int write_page(page_sink *sink, const page_template *page, wf_error *err)
{
    const char *rest = page->html;
    for (const char *open = strstr(rest, "{{"); open; open = strstr(rest, "{{")) {
        wf_span blank = {open + 2, strcspn(open + 2, "}")};
        page_write(sink, (wf_span){rest, (size_t)(open - rest)});
        WF_TRY(fill_blank(sink, blank, page, err));
        rest = blank.ptr + blank.len + 2;
    }
    page_write(sink, wf_span_of(rest));
    return WF_OK;
}

/* Writes the page to `fd`, and closes that. Errors name `path`. */
static int write_and_close(int fd, const page_template *page, const char *path, wf_error *err)
{
    page_sink sink = {.fd = fd};
    int status = write_page(&sink, page, err);
    if (close(fd) < 0 && !sink.failure)
        sink.failure = errno;
    if (status < 0 || !sink.failure)
        return status;
    errno = sink.failure;
    return wf_fail_errno(err, "write %s", path);
}

int page_save(cli *c, const page_template *page, const char *output, wf_error *err)
{
    if (wf_streq(output, "-"))
        return write_page(&(page_sink){.fd = -1}, page, err); /* main() reports output that was lost */
    const char *path = wf_path_resolve(&c->arena, c->cwd, output);
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return wf_fail_errno(err, "write %s", path);
        return write_and_close(fd, page, path, err);
    }
    const char *real = wf_real_path(&c->arena, path);
    const char *draft = wf_format(&c->arena, "%s.%d.part", real, getpid());
    int fd = open(draft, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", path);
    int status = write_and_close(fd, page, path, err);
    if (status == 0 && rename(draft, real) < 0)
        status = wf_fail_errno(err, "write %s", path);
    if (status < 0)
        unlink(draft);
    return status;
}

#include "cli/inspect/report.h"

#include "base/digest.h"
#include "base/embed.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"
#include "cli/inspect/why.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

/* clang-format off */
#define PART(file) EMBED_FILE("core/cli/inspect/page/" file)

EMBED(page_html, PART("page.html"));
EMBED(page_style, PART("base.css") PART("markdown.css") PART("report.css") PART("log.css"));
/* One script, in which a part may use what those before it define. base.js says what each is for. */
EMBED(page_script, PART("base.js") PART("emoji.js") PART("markdown.js") PART("run.js") PART("address.js")
                   PART("graph.js") PART("charts.js") PART("failures.js") PART("terminal.js") PART("log.js")
                   PART("folds.js") PART("log_view.js") PART("log_tools.js") PART("jobs.js") PART("main.js"));
/* clang-format on */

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

static int write_logs(page_sink *sink, const stored_run *run, wf_error *err)
{
    WF_EACH(job, run->view.jobs) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        const char *path;
        WF_AUTO_FD int fd = -1;
        WF_TRY(stored_open_log(&fd, &path, &scratch, run, job->value, err));
        if (fd >= 0 && page_write_log(sink, (int)wf_number_at(job->value, "job"), fd, err) < 0)
            return wf_wrap(err, "%s", path);
    }
    return WF_OK;
}

/* Writes what stands for one blank of page.html. */
static int fill_blank(page_sink *sink, wf_span blank, stored_run *run, wf_error *err)
{
    if (wf_span_is(blank, "logs"))
        return write_logs(sink, run, err);
    if (wf_span_is(blank, "run")) {
        const wf_value *all = run_view_value(&run->view);
        WF_TRY(wf_arena_check(&run->view.arena, err));
        return page_write_json(sink, all, err);
    }
    if (wf_span_is(blank, "style"))
        page_write(sink, wf_span_of(page_style));
    else if (wf_span_is(blank, "script"))
        page_write(sink, wf_span_of(page_script));
    else if (wf_span_is(blank, "style-digest"))
        write_digest(sink, page_style);
    else if (wf_span_is(blank, "script-digest"))
        write_digest(sink, page_script);
    return WF_OK;
}

/* Writes page.html with its blanks, such as {{run}}, filled in. */
static int write_page(page_sink *sink, stored_run *run, wf_error *err)
{
    const char *rest = page_html;
    for (const char *open = strstr(rest, "{{"); open; open = strstr(rest, "{{")) {
        wf_span blank = {open + 2, strcspn(open + 2, "}")};
        page_write(sink, (wf_span){rest, (size_t)(open - rest)});
        WF_TRY(fill_blank(sink, blank, run, err));
        rest = blank.ptr + blank.len + 2;
    }
    page_write(sink, wf_span_of(rest));
    return WF_OK;
}

/* Writes the page to `fd`, and closes that. Errors name `path`. */
static int write_and_close(int fd, stored_run *run, const char *path, wf_error *err)
{
    page_sink sink = {.fd = fd};
    int status = write_page(&sink, run, err);
    if (close(fd) < 0 && !sink.failure)
        sink.failure = errno;
    if (status < 0 || !sink.failure)
        return status;
    errno = sink.failure;
    return wf_fail_errno(err, "write %s", path);
}

/* Writes the page to a file, which appears whole or not at all. A device or a pipe is written to as it is. */
static int save(cli *c, stored_run *run, const char *path, wf_error *err)
{
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return wf_fail_errno(err, "write %s", path);
        return write_and_close(fd, run, path, err);
    }
    const char *real = wf_real_path(&c->arena, path);
    const char *draft = wf_format(&c->arena, "%s.%d.part", real, getpid());
    int fd = open(draft, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    if (fd < 0)
        return wf_fail_errno(err, "write %s", path);
    int status = write_and_close(fd, run, path, err);
    if (status == 0 && rename(draft, real) < 0)
        status = wf_fail_errno(err, "write %s", path);
    if (status < 0)
        unlink(draft);
    return status;
}

static int write_report(cli *c, stored_run *run, wf_error *err)
{
    const char *output = cli_value(c, "output");
    why_annotate(&run->view);
    WF_TRY(page_render_summaries(&run->view, err));
    if (wf_streq(output, "-") || (!output && !isatty(STDOUT_FILENO)))
        return write_page(&(page_sink){.fd = -1}, run, err); /* main() reports output that was lost */
    if (output)
        return save(c, run, wf_path_resolve(&c->arena, c->cwd, output), err);
    const char *path = wf_path_join(&c->arena, run->folder, "report.html");
    WF_TRY(save(c, run, path, err));
    out_text(wf_span_of(wf_format(&c->arena, "%s\n", path)));
    return WF_OK;
}

int cli_report(cli *c)
{
    return stored_command(c, write_report);
}

#include "cli/inspect/page.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "cli/embed.h"
#include "cli/inspect/stored.h"
#include "cli/inspect/why.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

/* clang-format off */
#define PART(file) EMBED_FILE("core/cli/inspect/page/" file)

EMBED(page_html, PART("page.html"));
EMBED(page_style, PART("page.css"));
EMBED(page_script, PART("base.js") PART("markdown.js") PART("graph.js") PART("charts.js") PART("log.js")
                   PART("jobs.js") PART("main.js"));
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
        wf_buf_puts(&safe, at[length] ? "\\u003c" : "");
        at += length + (at[length] != '\0');
    }
    WF_TRY(wf_buf_check(&json, err));
    page_write(sink, (wf_span){safe.ptr, safe.len});
    return wf_buf_check(&safe, err);
}

/* For the Content-Security-Policy, which lets only these very texts run. */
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

static int fill(page_sink *sink, wf_span blank, stored_run *run, wf_error *err)
{
    if (wf_span_is(blank, "logs"))
        return write_logs(sink, run, err);
    if (wf_span_is(blank, "run")) {
        const wf_value *all = run_view_value(&run->view);
        WF_TRY(wf_arena_check(&run->view.arena, err));
        return page_write_json(sink, all, err);
    }
    const char *text = wf_starts_with(blank.ptr, "style") ? page_style : page_script;
    if (memchr(blank.ptr, '-', blank.len))
        write_digest(sink, text);
    else
        page_write(sink, wf_span_of(text));
    return WF_OK;
}

/* The blanks in page.html are {{run}}, {{logs}}, {{style}}, {{script}}, {{style-digest}} and
 * {{script-digest}}. */
static int write_page(page_sink *sink, stored_run *run, wf_error *err)
{
    const char *rest = page_html;
    for (const char *open; (open = strstr(rest, "{{"));) {
        wf_span blank = {open + 2, strcspn(open + 2, "}")};
        page_write(sink, (wf_span){rest, (size_t)(open - rest)});
        WF_TRY(fill(sink, blank, run, err));
        rest = blank.ptr + blank.len + 2;
    }
    page_write(sink, wf_span_of(rest));
    return WF_OK;
}

/* A file appears whole or not at all. A device or a pipe is written to as it is. */
static int save(cli *c, stored_run *run, const char *path, wf_error *err)
{
    struct stat info;
    bool special = stat(path, &info) == 0 && !S_ISREG(info.st_mode);
    const char *real = wf_real_path(&c->arena, path),
               *draft = special ? path : wf_format(&c->arena, "%s.%d.part", real, getpid());
    page_sink sink = {open(draft, O_WRONLY | O_CLOEXEC | (special ? 0 : O_CREAT | O_EXCL), 0666)};
    if (sink.fd < 0)
        return wf_fail_errno(err, "write %s", path);
    int status = write_page(&sink, run, err);
    if (close(sink.fd) < 0 && !sink.failure)
        sink.failure = errno;
    errno = sink.failure;
    if (status == 0 && (sink.failure || (!special && rename(draft, real) < 0)))
        status = wf_fail_errno(err, "write %s", path);
    if (status < 0 && !special)
        unlink(draft);
    return status;
}

static int report_run(cli *c, stored_run *run, wf_error *err)
{
    const char *output = cli_value(c, "output");
    why_annotate(&run->view);
    if (output ? wf_streq(output, "-") : !isatty(STDOUT_FILENO))
        return write_page(&(page_sink){-1}, run, err); /* main() reports output that was lost */
    const char *path = output ? wf_path_resolve(&c->arena, c->cwd, output)
                              : wf_path_join(&c->arena, run->folder, "report.html");
    WF_TRY(save(c, run, path, err));
    if (!output)
        out_text(wf_span_of(wf_format(&c->arena, "%s\n", path)));
    return WF_OK;
}

int cli_report(cli *c)
{
    return stored_command(c, report_run);
}

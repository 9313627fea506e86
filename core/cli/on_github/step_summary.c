/* Writes a run, as Markdown, to the summary of the step on GitHub that runs wfrun. */
#include "cli/on_github/on_github.h"

#include "base/file.h"
#include "cli/console/output.h"
#include "cli/console/summary.h"

#include <stdlib.h>

/* GitHub drops the whole of a summary that is larger. */
enum { MAX_SUMMARY = 1 << 20, MAX_FAILED_JOBS = 10 };

#define LEFT_OUT "\nSome of this run's summary is left out, since GitHub takes only 1 MiB for a step.\n"

/* A summary that is made of parts, each of which is added whole or not at all. */
typedef struct summary_text {
    wf_buf text, part;
    size_t room;
    bool is_cut;
} summary_text;

static void end_part(summary_text *summary)
{
    if (summary->text.len + summary->part.len + strlen(LEFT_OUT) <= summary->room)
        wf_buf_add(&summary->text, summary->part.ptr, summary->part.len);
    else
        summary->is_cut = true;
    wf_buf_resize(&summary->part, 0);
}

/* Appends text so that it is shown as it is, on one line. */
static void add_plain(wf_buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\`*_[]<>|&~#$@!", *text))
            wf_buf_putc(out, '\\');
        wf_buf_add(out, (unsigned char)*text < ' ' ? " " : text, 1);
    }
}

/* Appends a block of code, in a fence that is longer than any run of backticks in it. */
static void add_block(wf_buf *out, const char *text)
{
    size_t length = 3;
    for (const char *run = text; (run = strchr(run, '`')); run += strspn(run, "`"))
        length = WF_MAX(length, strspn(run, "`") + 1);
    wf_buf_putc(out, '\n');
    wf_buf_repeat(out, '`', length);
    wf_buf_printf(out, "text\n%s\n", text);
    wf_buf_repeat(out, '`', length);
    wf_buf_putc(out, '\n');
}

/* Appends a step's own summary. On GitHub that is a document by itself, so a block of code that it leaves
 * open must not take in what follows. */
static void add_document(wf_buf *out, const char *markdown)
{
    wf_span open_fence = {0};
    for (wf_span rest = wf_span_of(markdown), line; wf_split(&rest, '\n', &line);) {
        const char *text = line.ptr + strspn(line.ptr, " ");
        wf_span fence = {text, strspn(text, *text == '~' ? "~" : "`")};
        if (text - line.ptr > 3 || fence.len < 3)
            continue;
        wf_span after =
            wf_trim((wf_span){text + fence.len, line.len - (size_t)(text - line.ptr) - fence.len});
        if (!open_fence.len && (*text == '~' || !memchr(after.ptr, '`', after.len)))
            open_fence = fence;
        else if (open_fence.len && *text == *open_fence.ptr && fence.len >= open_fence.len && !after.len)
            open_fence.len = 0;
    }
    wf_buf_printf(out, "\n%s\n", markdown);
    wf_buf_add(out, open_fence.ptr, open_fence.len);
    wf_buf_putc(out, '\n');
}

static void add_heading(wf_buf *out, int level, const char *first, const char *second)
{
    wf_buf_putc(out, '\n');
    wf_buf_repeat(out, '#', (size_t)level);
    wf_buf_putc(out, ' ');
    add_plain(out, first);
    if (*second)
        wf_buf_puts(out, ": ");
    add_plain(out, second);
    wf_buf_putc(out, '\n');
}

static void add_verdict(summary_text *summary, run_view *view)
{
    const wf_value *run = view->run;
    add_heading(&summary->part, 2, wf_text_at(run, wf_find(run, "name") ? "name" : "workflow"), "");
    wf_buf_putc(&summary->part, '\n');
    add_plain(&summary->part, summary_verdict(view));
    if (has_result(run, "result", "incomplete")) {
        wf_buf_puts(&summary->part, ". ");
        add_plain(&summary->part, wf_text_at(run, "reason"));
    }
    wf_buf_putc(&summary->part, '\n');
    end_part(summary);
}

static void add_failure(summary_text *summary, run_view *view, const wf_value *job)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *name = wf_text_at(job, "name");
    run_view_read_log(view, job);
    WF_EACH(entry, wf_value_get(job, "steps")) {
        const wf_value *step = entry->value;
        if (!run_view_is_cause(step))
            continue;
        add_heading(&summary->part, 3, name, wf_text_at(step, "name"));
        add_block(&summary->part, run_view_excerpt_text(&scratch, step));
        WF_EACH(test, wf_dig(step, "tests.failures")) {
            wf_buf_puts(&summary->part, "\n- Failed test ");
            add_plain(&summary->part, summary_failed_test(&scratch, test->value));
        }
        wf_buf_putc(&summary->part, '\n');
    }
    if (!summary->part.len) {
        add_heading(&summary->part, 3, name, "");
        add_block(&summary->part, wf_text_at(job, "reason"));
    }
    end_part(summary);
}

static void add_jobs(summary_text *summary, run_view *view)
{
    wf_buf *table = &summary->part;
    WF_EACH(entry, view->jobs) {
        const wf_value *job = entry->value;
        if (wf_flag_at(job, "call"))
            continue;
        if (!table->len)
            wf_buf_puts(table, "\n| Result | Job | Time | Note |\n| --- | --- | --: | --- |\n");
        wf_buf_printf(table, "| %s | ", summary_result_word(wf_text_at(job, "result")));
        add_plain(table, wf_text_at(job, "name"));
        wf_buf_printf(
            table, " | %s | ",
            wf_find(job, "duration_ms") ? out_duration(&view->arena, wf_number_at(job, "duration_ms")) : "");
        add_plain(table, summary_remark(view, job));
        wf_buf_puts(table, " |\n");
    }
    end_part(summary);
}

static void compose(summary_text *summary, run_view *view)
{
    size_t failed = 0;
    add_verdict(summary, view);
    WF_EACH(job, view->jobs) {
        if (summary_is_failed(job->value) && failed++ < MAX_FAILED_JOBS)
            add_failure(summary, view, job->value);
    }
    add_jobs(summary, view);
    WF_EACH(entry, view->summaries) {
        add_heading(&summary->part, 3, wf_text_at(run_view_job(view, entry->value), "name"), "");
        add_document(&summary->part, wf_text_at(entry->value, "markdown"));
        end_part(summary);
    }
    if (summary->is_cut && strlen(LEFT_OUT) <= summary->room)
        wf_buf_puts(&summary->text, LEFT_OUT);
}

static int append_summary(summary_text *summary, run_view *view, const char *path, wf_error *err)
{
    struct stat info;
    WF_AUTO_FD int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || fstat(fd, &info) < 0)
        return wf_fail_errno(err, "write %s", path);
    summary->room = (size_t)(MAX_SUMMARY - WF_MIN(info.st_size, (off_t)MAX_SUMMARY));
    compose(summary, view);
    WF_TRY(wf_buf_check(&summary->part, err));
    WF_TRY(wf_buf_check(&summary->text, err));
    if (wf_write_all(fd, summary->text.ptr, summary->text.len) < 0)
        return wf_fail_errno(err, "write %s", path);
    return WF_OK;
}

void on_github_write_summary(run_view *view)
{
    const char *path = getenv("GITHUB_STEP_SUMMARY");
    summary_text summary = {0};
    wf_error err;
    if (path && *path && append_summary(&summary, view, path, &err) < 0)
        out_notice("the run is not in the step's summary: %s", err.message);
    wf_buf_free(&summary.text);
    wf_buf_free(&summary.part);
}

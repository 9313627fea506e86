#include "cli/console/console.h"

#include "base/search.h"
#include "base/stop.h"
#include "cli/cli.h"
#include "cli/console/output.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    TAIL_LINES = 200,
    TAIL_BYTES = 128 << 10,
    BYTES_PER_LINE = 400,
    MAX_NAME_WIDTH = 28,
    MAX_STATUS_LINES = 8,
    REDRAW_MS = 100
};

typedef struct console_job {
    struct console_job *next;
    int number;
    const char *id, *name, *node;
    int64_t started;
    char step[200];
    size_t lines, bytes; /* of the current step, shown so far */
    size_t hidden_lines;
    bool overflowing;
    wf_buf tail;
} console_job;

void console_init(console *c)
{
    *c = (console){.open_line = -1};
    run_view_init(&c->view);
}

void console_free(console *c)
{
    for (console_job *job; (job = c->running);) {
        c->running = job->next;
        wf_buf_free(&job->tail);
        free(job);
    }
    run_view_free(&c->view);
}

static void print_prefix(int job, const char *name, size_t width)
{
    static const out_style styles[] = {OUT_CYAN, OUT_MAGENTA, OUT_BLUE, OUT_YELLOW, OUT_GREEN};
    out_field(styles[(size_t)job % WF_COUNT(styles)], name, width);
    out_field(OUT_DIM, " | ", 0);
}

static void end_line(int *open_line)
{
    if (*open_line >= 0)
        out_write(wf_span_of("\n"));
    *open_line = -1;
}

void console_print_lines(int job, const char *name, size_t width, wf_span text, int *open_line)
{
    if (*open_line != job)
        end_line(open_line);
    const char *end = text.ptr + text.len;
    for (wf_span line; wf_split(&text, '\n', &line);) {
        bool ends = line.ptr + line.len < end;
        /* Of a progress bar that redraws itself, a terminal shows the last state. */
        const char *redraw = out_is_terminal() && line.len ? memrchr(line.ptr, '\r', line.len - 1) : NULL;
        if (*open_line < 0)
            print_prefix(job, name, width);
        out_text(redraw ? (wf_span){redraw + 1, line.len - (size_t)(redraw + 1 - line.ptr)} : line);
        out_write((wf_span){"\n", ends});
        *open_line = ends ? -1 : job;
    }
}

static void hide_status(console *c)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (c->status_lines)
        out_write(wf_span_of(wf_format(&scratch, "\r\033[%zuA\033[J", c->status_lines)));
    c->status_lines = 0;
}

void console_make_way(console *c)
{
    hide_status(c);
    end_line(&c->open_line);
}

static void say(console *c, const console_job *job, out_style style, const char *text)
{
    console_make_way(c);
    if (job)
        print_prefix(job->number, job->name, c->name_width);
    out_field(style, text, 0);
    out_write(wf_span_of("\n"));
}

static void show_output(console *c, console_job *job, wf_span text, wf_arena *scratch)
{
    wf_span shown = {text.ptr, job->overflowing ? 0 : text.len};
    if (!job->overflowing && c->log_limit) {
        wf_span rest = text, line;
        while (job->lines < c->log_limit && job->bytes < c->log_limit * BYTES_PER_LINE + TAIL_BYTES &&
               wf_split(&rest, '\n', &line)) {
            job->lines += rest.ptr[-1] == '\n';
            job->bytes += line.len;
        }
        shown.len -= rest.len;
    }
    if (shown.len) {
        hide_status(c);
        console_print_lines(job->number, job->name, c->name_width, shown, &c->open_line);
    }
    wf_span hidden = {text.ptr + shown.len, text.len - shown.len};
    if (!hidden.len)
        return;
    if (!job->overflowing)
        say(c, job, OUT_YELLOW,
            wf_format(scratch,
                      "... only the end of this step follows; `wfrun logs %.0f --job %s` has all of it",
                      wf_number_at(c->view.run, "run"), job->id));
    job->overflowing = true;
    size_t start = wf_last_lines(hidden, TAIL_LINES + 1);
    job->hidden_lines += wf_count_lines(hidden);
    if (start)
        wf_buf_resize(&job->tail, 0);
    wf_buf_add(&job->tail, hidden.ptr + start, hidden.len - start);
    if (job->tail.len > (size_t)2 * TAIL_BYTES)
        wf_buf_drop(&job->tail, job->tail.len - TAIL_BYTES);
}

static void end_output(console *c, console_job *job, wf_arena *scratch)
{
    wf_span tail = {wf_buf_text(&job->tail), job->tail.len};
    size_t start = wf_last_lines(tail, TAIL_LINES);
    tail = (wf_span){tail.ptr + start, tail.len - start};
    if (job->hidden_lines > wf_count_lines(tail))
        say(c, job, OUT_YELLOW,
            wf_format(scratch, "... %s not shown",
                      out_plural(scratch, (double)(job->hidden_lines - wf_count_lines(tail)), "line")));
    if (tail.len) {
        hide_status(c);
        console_print_lines(job->number, job->name, c->name_width, tail, &c->open_line);
    }
    wf_buf_free(&job->tail);
    job->lines = job->bytes = job->hidden_lines = 0;
    job->overflowing = false;
}

static void make_room(console *c, const char *name)
{
    c->name_width = WF_MAX(c->name_width, WF_MIN(wf_utf8_count(wf_span_of(name)), (size_t)MAX_NAME_WIDTH));
}

static void start_job(console *c, const wf_value *event)
{
    console_job **last = &c->running;
    while (*last)
        last = &(*last)->next;
    const wf_value *known = run_view_job(&c->view, event);
    if (!(*last = calloc(1, sizeof **last)))
        return;
    **last = (console_job){NULL,
                           (int)wf_number_at(event, "job"),
                           wf_text_at(known, "id"),
                           wf_text_at(known, "name"),
                           wf_text_at(known, "node"),
                           wf_now()};
    make_room(c, (*last)->name);
}

static void end_job(console *c, console_job **link, const wf_value *event, wf_arena *scratch)
{
    console_job *job = *link;
    const char *result = wf_text_at(event, "result");
    bool passed = wf_streq(result, "success"), failed = wf_streq(result, "failure");
    end_output(c, job, scratch);
    say(c, job,
        passed   ? OUT_GREEN
        : failed ? OUT_RED
                 : OUT_YELLOW,
        wf_format(scratch, "%s %s",
                  passed   ? "passed in"
                  : failed ? "FAILED after"
                           : "cancelled after",
                  out_duration(scratch, wf_number_at(event, "duration_ms"))));
    *link = job->next;
    free(job);
}

static void job_event(console *c, console_job **link, const char *type, const wf_value *event,
                      wf_arena *scratch)
{
    console_job *job = *link;
    if (wf_streq(type, "log")) {
        show_output(c, job, wf_value_span(wf_value_get(event, "text")), scratch);
    } else if (wf_streq(type, "step.start")) {
        end_output(c, job, scratch);
        snprintf(job->step, sizeof job->step, "%s", wf_text_at(event, "name"));
        say(c, job, OUT_BOLD, wf_format(scratch, "==> %s", wf_text_at(event, "name")));
    } else if (wf_streq(type, "step.end")) {
        end_output(c, job, scratch);
    } else if (wf_streq(type, "job.end")) {
        end_job(c, link, event, scratch);
    }
}

void console_print_heading(const wf_value *run)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *name = wf_text_at(run, wf_find(run, "name") ? "name" : "workflow"),
               *file = wf_text_at(run, "file"), *commit = wf_text_at(run, "commit");
    out_field(OUT_BOLD, wf_format(&scratch, "Run %.0f: %s", wf_number_at(run, "run"), name), 0);
    out_field(OUT_PLAIN,
              wf_format(&scratch, "%s on %s%s%.8s%s",
                        wf_streq(name, file) ? "" : wf_format(&scratch, " (%s)", file),
                        wf_text_at(run, "event"), *commit ? ", at " : "", commit,
                        *commit && wf_flag_at(run, "dirty") ? " with uncommitted changes" : ""),
              0);
    if (wf_value_get(run, "rerun_of"))
        out_printf("; attempt %s, after run %s", wf_to_text(&scratch, wf_value_get(run, "attempt")),
                   wf_to_text(&scratch, wf_value_get(run, "rerun_of")));
    out_write(wf_span_of("\n"));
}

static void run_event(console *c, const char *type, const wf_value *event)
{
    if (wf_streq(type, "run.start")) {
        console_print_heading(event);
        WF_EACH(name, wf_value_get(event, "planned"))
            make_room(c, wf_value_text(name->value));
    } else if (wf_streq(type, "job.start")) {
        start_job(c, event);
    } else if (wf_streq(type, "notice")) {
        say(c, NULL, OUT_DIM, wf_text_at(event, "message"));
    } else if (wf_streq(type, "log")) {
        hide_status(c);
        console_print_lines(0, "workflow", c->name_width, wf_value_span(wf_value_get(event, "text")),
                            &c->open_line);
    } else if (wf_streq(type, "run.cancel")) {
        c->cancelling = true;
        say(c, NULL, OUT_YELLOW,
            wf_flag_at(event, "hurried")
                ? "Hurrying: what runs now is killed, and the remaining cleanup gets 5 seconds."
                : "Cancelling: cleanup still runs. Press Ctrl-C again to hurry.");
    }
}

void console_event(const wf_value *event, void *user)
{
    console *c = user;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *type = wf_text_at(event, "type");
    run_view_add(&c->view, event);
    console_job **link = &c->running;
    for (int number = (int)wf_number_at(event, "job"); *link && (*link)->number != number;)
        link = &(*link)->next;
    if (wf_streq(type, "fault")) {
        cli_print_message(event, NULL);
    } else if (wf_streq(type, "run.end")) {
        if (!c->quiet)
            say(c, NULL, OUT_PLAIN, "");
        summary_print(&c->view, c->cwd);
    } else if (*link) {
        job_event(c, link, type, event, &scratch);
    } else if (!c->quiet) {
        run_event(c, type, event);
    }
}

static void draw_status_line(console *c, const char *text, size_t columns)
{
    /* A line that wrapped could not be erased, so wide characters are allowed for. */
    size_t length = 0;
    for (size_t used = 0; text[length] && used + 2 < columns; length++)
        used += (unsigned char)text[length] >= 0xe0 ? 2
                : text[length] == '\t'              ? 8
                                                    : (text[length] & 0xc0) != 0x80;
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    WF_AUTO_ARENA wf_arena scratch = {0};
    out_field(OUT_DIM, wf_strndup(&scratch, text, length), 0);
    out_write(wf_span_of("\n"));
    c->status_lines++;
}

void console_refresh(console *c)
{
    int64_t now = wf_now();
    if (out_is_terminal() && c->open_line < 0 && (!c->status_lines || now - c->drawn_at >= REDRAW_MS)) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        size_t columns, rows, left = 0;
        out_terminal_size(&columns, &rows);
        hide_status(c);
        c->drawn_at = now;
        for (const console_job *job = c->running; job; job = job->next) {
            if (c->status_lines >= WF_MIN(rows / 3, (size_t)MAX_STATUS_LINES))
                left++;
            else
                draw_status_line(c,
                                 wf_format(&scratch, "%s %6s  %s%s%s: %s",
                                           c->cancelling ? "stopping" : "running",
                                           out_duration(&scratch, (double)(now - job->started)), job->name,
                                           *job->node ? " on " : "", job->node, job->step),
                                 columns);
        }
        if (left)
            draw_status_line(c, wf_format(&scratch, "and %zu more", left), columns);
    }
    out_flush();
}

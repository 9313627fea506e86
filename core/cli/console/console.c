#include "cli/console/console.h"

#include "base/search.h"
#include "base/stop.h"
#include "cli/cli.h"
#include "cli/console/output.h"
#include "store/store.h"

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

/* A job that is running. */
typedef struct console_job {
    struct console_job *next;
    int number;
    const char *id, *name, *node;
    int64_t started;
    char step[200];      /* the current step's name */
    size_t lines, bytes; /* of the current step, shown so far */
    size_t hidden_lines;
    bool overflowing; /* the step is past the log limit */
    wf_buf tail;      /* the end of what was hidden */
} console_job;

void console_init(console *screen, const struct wf_store *store)
{
    *screen = (console){.open_line = -1, .is_on_github = out_is_on_github()};
    run_view_init(&screen->view, store);
}

void console_free(console *screen)
{
    while (screen->running) {
        console_job *job = screen->running;
        screen->running = job->next;
        wf_buf_free(&job->tail);
        free(job);
    }
    groups_flush(&screen->groups);
    groups_free(&screen->groups);
    run_view_free(&screen->view);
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

/* Gives what a terminal would show of a line: of a progress bar that redraws itself, the last state. */
static wf_span last_redraw(wf_span line)
{
    if (!out_is_terminal() || !line.len)
        return line;
    const char *carriage_return = memrchr(line.ptr, '\r', line.len - 1);
    if (!carriage_return)
        return line;
    const char *start = carriage_return + 1;
    return (wf_span){start, line.len - (size_t)(start - line.ptr)};
}

void console_print_lines(int job, const char *name, size_t width, wf_span text, int *open_line)
{
    if (*open_line != job)
        end_line(open_line);
    const char *end = text.ptr + text.len;
    for (wf_span line; wf_split(&text, '\n', &line);) {
        if (*open_line < 0)
            print_prefix(job, name, width);
        out_text(last_redraw(line));
        bool has_newline = line.ptr + line.len < end;
        if (has_newline)
            out_write(wf_span_of("\n"));
        *open_line = has_newline ? -1 : job;
    }
}

static void hide_status(console *screen)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    if (screen->status_lines)
        out_write(wf_span_of(wf_format(&scratch, "\r\033[%zuA\033[J", screen->status_lines)));
    screen->status_lines = 0;
}

void console_make_way(console *screen)
{
    hide_status(screen);
    end_line(&screen->open_line);
}

/* Prints a line of wfrun's own, after the name of `job` unless that is NULL. */
static void print_line(console *screen, const console_job *job, out_style style, const char *text)
{
    console_make_way(screen);
    if (job)
        print_prefix(job->number, job->name, screen->name_width);
    out_field(style, text, 0);
    out_write(wf_span_of("\n"));
}

/* Gives how many bytes of a step's new output are within the log limit, and counts them against it. */
static size_t count_within_limit(const console *screen, console_job *job, wf_span text)
{
    if (job->overflowing)
        return 0;
    if (!screen->log_limit)
        return text.len;
    size_t max_bytes = screen->log_limit * BYTES_PER_LINE + TAIL_BYTES;
    wf_span rest = text;
    wf_span line;
    while (job->lines < screen->log_limit && job->bytes < max_bytes && wf_split(&rest, '\n', &line)) {
        if (rest.ptr[-1] == '\n')
            job->lines++;
        job->bytes += line.len;
    }
    return text.len - rest.len;
}

/* Adds hidden output to the step's tail, which stays bounded. */
static void add_to_tail(console_job *job, wf_span hidden)
{
    size_t start = wf_last_lines(hidden, TAIL_LINES + 1);
    job->hidden_lines += wf_count_lines(hidden);
    if (start)
        wf_buf_resize(&job->tail, 0);
    wf_buf_add(&job->tail, hidden.ptr + start, hidden.len - start);
    if (job->tail.len > (size_t)2 * TAIL_BYTES)
        wf_buf_drop(&job->tail, job->tail.len - TAIL_BYTES);
}

static void show_output(console *screen, console_job *job, wf_span text, wf_arena *scratch)
{
    wf_span shown = {text.ptr, count_within_limit(screen, job, text)};
    if (shown.len) {
        hide_status(screen);
        console_print_lines(job->number, job->name, screen->name_width, shown, &screen->open_line);
    }
    wf_span hidden = {text.ptr + shown.len, text.len - shown.len};
    if (!hidden.len)
        return;
    if (!job->overflowing)
        print_line(
            screen, job, OUT_YELLOW,
            wf_format(scratch,
                      "... only the end of this step follows; `wfrun logs %.0f --job %s` has all of it",
                      wf_number_at(screen->view.run, "run"), job->id));
    job->overflowing = true;
    add_to_tail(job, hidden);
}

/* Prints the tail of a step that overflowed, and starts the count for the next step. */
static void end_output(console *screen, console_job *job, wf_arena *scratch)
{
    wf_span tail = {wf_buf_text(&job->tail), job->tail.len};
    size_t start = wf_last_lines(tail, TAIL_LINES);
    tail = (wf_span){tail.ptr + start, tail.len - start};
    if (job->hidden_lines > wf_count_lines(tail))
        print_line(
            screen, job, OUT_YELLOW,
            wf_format(scratch, "... %s not shown",
                      out_plural(scratch, (double)(job->hidden_lines - wf_count_lines(tail)), "line")));
    if (tail.len) {
        hide_status(screen);
        console_print_lines(job->number, job->name, screen->name_width, tail, &screen->open_line);
    }
    wf_buf_free(&job->tail);
    job->lines = 0;
    job->bytes = 0;
    job->hidden_lines = 0;
    job->overflowing = false;
}

static void widen_names(console *screen, const char *name)
{
    screen->name_width =
        WF_MAX(screen->name_width, WF_MIN(wf_utf8_count(wf_span_of(name)), (size_t)MAX_NAME_WIDTH));
}

static void start_job(console *screen, const wf_value *event)
{
    console_job **last = &screen->running;
    while (*last)
        last = &(*last)->next;
    const wf_value *known = run_view_job(&screen->view, event);
    console_job *job = calloc(1, sizeof *job);
    if (!job)
        return;
    *job = (console_job){.number = (int)wf_number_at(event, "job"),
                         .id = wf_text_at(known, "id"),
                         .name = wf_text_at(known, "name"),
                         .node = wf_text_at(known, "node"),
                         .started = wf_now()};
    *last = job;
    widen_names(screen, job->name);
}

/* Prints a job's result, and takes the job at `link` off the list. */
static void end_job(console *screen, console_job **link, const wf_value *event, wf_arena *scratch)
{
    console_job *job = *link;
    const char *result = wf_text_at(event, "result");
    const char *words = "cancelled after";
    if (wf_streq(result, "success"))
        words = "passed in";
    else if (wf_streq(result, "failure"))
        words = "FAILED after";
    end_output(screen, job, scratch);
    const char *time = out_duration(scratch, wf_number_at(event, "duration_ms"));
    const char *reuse = reuse_text(scratch, event);
    print_line(screen, job, out_result_style(result),
               reuse ? reuse : wf_format(scratch, "%s %s", words, time));
    *link = job->next;
    free(job);
}

static void show_job_event(console *screen, console_job **link, const char *type, const wf_value *event,
                           wf_arena *scratch)
{
    console_job *job = *link;
    if (wf_streq(type, "log")) {
        show_output(screen, job, wf_value_span(wf_value_get(event, "text")), scratch);
    } else if (wf_streq(type, "step.start") && !wf_find(event, "reused_from")) {
        end_output(screen, job, scratch);
        snprintf(job->step, sizeof job->step, "%s", wf_text_at(event, "name"));
        print_line(screen, job, OUT_BOLD, wf_format(scratch, "==> %s", wf_text_at(event, "name")));
    } else if (wf_streq(type, "step.end")) {
        end_output(screen, job, scratch);
    } else if (wf_streq(type, "job.end")) {
        end_job(screen, link, event, scratch);
    }
}

/* Gives ", at 0123abcd" for a run that has a commit, and otherwise "". */
static const char *commit_text(wf_arena *arena, const wf_value *run)
{
    const char *commit = wf_text_at(run, "commit");
    if (!*commit)
        return "";
    return wf_format(arena, ", at %.8s%s", commit,
                     wf_flag_at(run, "dirty") ? " with uncommitted changes" : "");
}

void console_print_heading(const wf_value *run)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *name = wf_text_at(run, wf_find(run, "name") ? "name" : "workflow");
    const char *file = wf_text_at(run, "file");
    const char *of_file = wf_streq(name, file) ? "" : wf_format(&scratch, " (%s)", file);
    out_field(OUT_BOLD, wf_format(&scratch, "Run %.0f: %s", wf_number_at(run, "run"), name), 0);
    out_field(
        OUT_PLAIN,
        wf_format(&scratch, "%s on %s%s", of_file, wf_text_at(run, "event"), commit_text(&scratch, run)), 0);
    if (wf_value_get(run, "rerun_of"))
        out_printf("; attempt %s, after run %s", wf_to_text(&scratch, wf_value_get(run, "attempt")),
                   wf_to_text(&scratch, wf_value_get(run, "rerun_of")));
    out_write(wf_span_of("\n"));
}

/* Shows an event that belongs to no running job. */
static void show_run_event(console *screen, const char *type, const wf_value *event)
{
    if (wf_streq(type, "run.start")) {
        console_print_heading(event);
        WF_EACH(name, wf_value_get(event, "planned"))
            widen_names(screen, wf_value_text(name->value));
    } else if (wf_streq(type, "job.start")) {
        start_job(screen, event);
    } else if (wf_streq(type, "notice")) {
        print_line(screen, NULL, OUT_DIM, wf_text_at(event, "message"));
    } else if (wf_flag_at(event, "early")) {
        print_line(screen, NULL, OUT_YELLOW, wf_text_at(event, "message"));
    } else if (wf_streq(type, "log")) {
        hide_status(screen);
        console_print_lines(0, "workflow", screen->name_width, wf_value_span(wf_value_get(event, "text")),
                            &screen->open_line);
    } else if (wf_streq(type, "run.cancel")) {
        screen->cancelling = true;
        if (wf_flag_at(event, "hurried"))
            print_line(screen, NULL, OUT_YELLOW,
                       "Hurrying: what runs now is killed, and the remaining cleanup gets 5 seconds.");
        else
            print_line(screen, NULL, OUT_YELLOW,
                       "Cancelling: cleanup still runs. Press Ctrl-C again to hurry.");
    }
}

static void show_event(console *screen, const wf_value *event)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *type = wf_text_at(event, "type");
    int number = (int)wf_number_at(event, "job");
    console_job **link = &screen->running;
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    if (wf_streq(type, "fault")) {
        cli_print_message(event, NULL);
    } else if (wf_streq(type, "run.end")) {
        if (!screen->quiet)
            print_line(screen, NULL, OUT_PLAIN, "");
        summary_print(&screen->view, screen->cwd, screen->quiet);
    } else if (*link) {
        show_job_event(screen, link, type, event, &scratch);
    } else if (!screen->quiet) {
        show_run_event(screen, type, event);
    }
}

/* Shows an event among the commands that GitHub's runner gets for it. */
static void show_on_github(console *screen, const wf_value *event)
{
    const char *type = wf_text_at(event, "type");
    if (wf_word_in(type, "run.cancel run.end"))
        groups_flush(&screen->groups);
    if (wf_streq(type, "fault"))
        on_github_annotate_fault(&screen->view, event, screen->root);
    if (wf_streq(type, "run.end")) {
        on_github_annotate(&screen->view, screen->root);
        on_github_write_summary(&screen->view);
    }
    if (!screen->quiet)
        groups_before_event(&screen->groups, &screen->view, event, screen->view.store->state);
    show_event(screen, event);
    console_make_way(screen); /* a command must start a line */
    groups_after_event(&screen->groups, event);
}

void console_event(const wf_value *event, void *user)
{
    console *screen = user;
    run_view_add(&screen->view, event);
    if (screen->is_on_github)
        show_on_github(screen, event);
    else
        show_event(screen, event);
}

/* Gives the most columns that a byte of UTF-8 can take. A character's first byte counts for all of it. */
static size_t most_columns(unsigned char byte)
{
    if (byte >= 0xe0)
        return 2;
    if (byte == '\t')
        return 8;
    return (byte & 0xc0) == 0x80 ? 0 : 1;
}

static void draw_status_line(console *screen, const char *text, size_t columns)
{
    /* A line that wrapped could not be erased, so wide characters are allowed for. */
    size_t length = 0;
    for (size_t used = 0; text[length] && used + 2 < columns; length++)
        used += most_columns((unsigned char)text[length]);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    WF_AUTO_ARENA wf_arena scratch = {0};
    out_field(OUT_DIM, wf_strndup(&scratch, text, length), 0);
    out_write(wf_span_of("\n"));
    screen->status_lines++;
}

static const char *status_text(wf_arena *arena, const console *screen, const console_job *job, int64_t now)
{
    const char *state = screen->cancelling ? "stopping" : "running";
    const char *time = out_duration(arena, (double)(now - job->started));
    if (*job->node)
        return wf_format(arena, "%s %6s  %s on %s: %s", state, time, job->name, job->node, job->step);
    return wf_format(arena, "%s %6s  %s: %s", state, time, job->name, job->step);
}

static void draw_status(console *screen, int64_t now)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    size_t columns, rows;
    out_terminal_size(&columns, &rows);
    hide_status(screen);
    screen->drawn_at = now;
    size_t left_out = 0;
    for (const console_job *job = screen->running; job; job = job->next) {
        if (screen->status_lines >= WF_MIN(rows / 3, (size_t)MAX_STATUS_LINES))
            left_out++;
        else
            draw_status_line(screen, status_text(&scratch, screen, job, now), columns);
    }
    if (left_out)
        draw_status_line(screen, wf_format(&scratch, "and %zu more", left_out), columns);
}

void console_refresh(console *screen)
{
    int64_t now = wf_now();
    bool is_due = !screen->status_lines || now - screen->drawn_at >= REDRAW_MS;
    if (out_is_terminal() && screen->open_line < 0 && is_due)
        draw_status(screen, now);
    out_flush();
}

/* Fits a run's status into the window: a heading, the jobs, what went wrong, the verdict and a hint. */
#include "cli/watch/status.h"

#include "base/stop.h"
#include "cli/console/summary.h"
#include "cli/watch/screen.h"

enum { STATE_WIDTH = 11, TIME_WIDTH = 6, MAX_VERDICT_ROWS = 3, LEAST_ROWS_FOR_GAPS = 12 };

/* Which jobs keep their rows if not all fit, from the first to the last. */
typedef enum rank { RANK_FAILED, RANK_RUNNING, RANK_WAITING, RANK_OTHER, RANK_HIDDEN } rank;

static rank rank_of(const run_status *status, const wf_value *row)
{
    const wf_value *job = wf_value_get(row, "job");
    if (!job) /* a job that is skipped before it has cells leaves their rows unused */
        return status->verdict ? RANK_HIDDEN : RANK_WAITING;
    if (!wf_find(job, "result"))
        return RANK_RUNNING;
    return summary_is_failed(job) ? RANK_FAILED : RANK_OTHER;
}

static void put_state(frame *f, const run_status *status, const wf_value *job)
{
    const char *result = wf_get_text(job, "result");
    if (!job)
        frame_put(f, OUT_DIM, "waiting", STATE_WIDTH);
    else if (!result)
        frame_put(f, OUT_CYAN, status->is_cancelling ? "stopping" : "running", STATE_WIDTH);
    else
        frame_put(f, out_result_style(result), summary_result_word(result), STATE_WIDTH);
}

static const char *time_of(wf_arena *arena, const wf_value *row)
{
    const wf_value *job = wf_value_get(row, "job");
    if (wf_find(job, "duration_ms"))
        return out_duration(arena, wf_number_at(job, "duration_ms"));
    if (wf_find(row, "since") && !wf_find(job, "result"))
        return out_duration(arena, (double)wf_now() - wf_number_at(row, "since"));
    return "";
}

static void draw_job(frame *f, const run_status *status, const wf_value *row, size_t name_width)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *job = wf_value_get(row, "job");
    const char *name = screen_plain_text(&arena, wf_text_at(row, "name"));
    size_t room = name_width;
    frame_put(f, OUT_PLAIN, "  ", 0);
    put_state(f, status, job);
    frame_put(f, OUT_PLAIN, wf_strndup(&arena, name, screen_fit(name, &room)), name_width);
    frame_put(f, OUT_PLAIN, wf_format(&arena, "  %*s  ", TIME_WIDTH, time_of(&arena, row)), 0);
    if (wf_find(row, "warm_errors") && !wf_find(job, "result"))
        frame_put(f, OUT_YELLOW, "again from clean: ", 0);
    frame_put(f, summary_is_failed(job) ? OUT_PLAIN : OUT_DIM, wf_text_at(row, "remark"), 0);
    frame_end_line(f);
}

static size_t name_width_for(const frame *f, const run_status *status)
{
    size_t width = 0;
    WF_EACH(row, status->rows) {
        size_t left = f->columns / 2;
        screen_fit(wf_text_at(row->value, "name"), &left);
        width = WF_MAX(width, f->columns / 2 - left);
    }
    return width;
}

/* Sets how many jobs there are of each rank that is shown, and gives their sum. */
static size_t count_jobs(size_t counts[RANK_HIDDEN + 1], const run_status *status)
{
    WF_EACH(row, status->rows)
        counts[rank_of(status, row->value)]++;
    size_t total = wf_value_count(status->rows) - counts[RANK_HIDDEN];
    counts[RANK_HIDDEN] = 0;
    return total;
}

/* Draws the jobs in their order, in at most `rows` lines. */
static void draw_jobs(frame *f, const run_status *status, size_t rows)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    size_t counts[RANK_HIDDEN + 1] = {0};
    size_t total = count_jobs(counts, status);
    size_t shown = total > rows && rows > 1 ? rows - 1 : WF_MIN(total, rows);
    for (size_t i = 0, left = shown; i < RANK_HIDDEN; i++) {
        counts[i] = WF_MIN(counts[i], left);
        left -= counts[i];
    }
    size_t name_width = name_width_for(f, status);
    WF_EACH(row, status->rows) {
        size_t *left = &counts[rank_of(status, row->value)];
        if (!*left)
            continue;
        (*left)--;
        draw_job(f, status, row->value, name_width);
    }
    if (shown < WF_MIN(total, rows)) {
        frame_put(f, OUT_DIM, wf_format(&arena, "  and %zu more", total - shown), 0);
        frame_end_line(f);
    }
}

/* Gives how many bytes of a text go on one line: by preference whole words, if they fill half of it. */
static size_t line_length(const frame *f, const char *text)
{
    size_t room = WF_MAX(f->columns, (size_t)2); /* so that any character fits */
    size_t length = screen_fit(text, &room);
    const char *space = memrchr(text + length / 2, ' ', length - length / 2);
    if (!text[length] || text[length] == ' ' || !space)
        return length;
    return (size_t)(space + 1 - text);
}

/* Adds a line to `wrapped`, broken where it reaches the window's edge. It stops once that is more than full.
 */
static void wrap_line(wf_value *wrapped, wf_arena *arena, const frame *f, out_style style, const char *text)
{
    if (wf_value_count(wrapped) > f->rows)
        return;
    text = screen_plain_text(arena, text);
    do {
        size_t length = line_length(f, text);
        wf_value *piece = wf_object(arena);
        wf_set_number(arena, piece, "style", style);
        wf_set_text(arena, piece, "text", wf_strndup(arena, text, length));
        wf_push(arena, wrapped, piece);
        text += length + (text[length] == ' ');
    } while (*text && wf_value_count(wrapped) <= f->rows);
}

static void wrap(wf_value *wrapped, wf_arena *arena, const frame *f, const wf_value *lines)
{
    WF_EACH(line, lines)
        wrap_line(wrapped, arena, f, (out_style)wf_number_at(line->value, "style"),
                  wf_text_at(line->value, "text"));
}

/* Draws the start of the lines, in at most `rows` of them. */
static void draw_lines(frame *f, const wf_value *lines, size_t rows)
{
    for (size_t i = 0; i < WF_MIN(rows, wf_value_count(lines)); i++) {
        const wf_value *line = wf_value_at(lines, i);
        if (i && i + 1 == rows && wf_value_count(lines) > rows)
            frame_put(f, OUT_DIM, "  ...", 0);
        else
            frame_put(f, (out_style)wf_number_at(line, "style"), wf_text_at(line, "text"), 0);
        frame_end_line(f);
    }
}

/* Draws the jobs and the details in at most `rows` lines. Errors may take up to two thirds from the jobs. */
static void draw_body(frame *f, const run_status *status, size_t rows, size_t gap)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *details = wf_array(&arena);
    wrap(details, &arena, f, status->errors);
    WF_EACH(row, status->rows) {
        if (rank_of(status, row->value) == RANK_RUNNING)
            wrap(details, &arena, f, wf_value_get(row->value, "warm_errors"));
    }
    size_t for_errors = wf_value_count(details) ? WF_MIN(wf_value_count(details) + gap, rows * 2 / 3) : 0;
    if (wf_value_count(details) && wf_value_count(status->notes))
        wrap_line(details, &arena, f, OUT_PLAIN, "");
    wrap(details, &arena, f, status->notes);
    size_t top = f->row;
    draw_jobs(f, status, rows - for_errors);
    if (gap && f->row > top && f->row - top < rows && wf_value_count(details))
        frame_end_line(f);
    draw_lines(f, details, rows - (f->row - top));
}

static void draw_heading(frame *f, const run_status *status)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    frame_put(f, OUT_BOLD, wf_format(&arena, "Watching %s", status->subject), 0);
    if (*status->changes)
        frame_put(f, OUT_PLAIN, wf_format(&arena, "; changed: %s", status->changes), 0);
    frame_end_line(f);
}

static const char *verdict_text(wf_arena *arena, const run_status *status)
{
    double number = wf_number_at(status->view.run, "run");
    if (status->verdict)
        return status->verdict;
    if (status->is_cancelling)
        return wf_format(arena, "Run %.0f is being cancelled; cleanup still runs", number);
    if (number > 0)
        return wf_format(arena, "Run %.0f is running", number);
    return status->notice ? status->notice : "Starting";
}

static out_style verdict_style(const run_status *status)
{
    const char *result = wf_get_text(status->view.run, "result");
    if (status->verdict)
        return result ? out_result_style(result) : OUT_RED;
    return status->is_cancelling ? OUT_YELLOW : OUT_CYAN;
}

/* Gives the lines that say how the run stands. */
static const wf_value *verdict_lines(wf_arena *arena, const frame *f, const run_status *status)
{
    wf_value *lines = wf_array(arena);
    wrap_line(lines, arena, f, verdict_style(status), verdict_text(arena, status));
    return lines;
}

static void draw_hint(frame *f, const run_status *status)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    double number = wf_number_at(status->view.run, "run");
    if (out_cancelling)
        frame_put(f, OUT_DIM, "Press Ctrl-C again to hurry.", 0);
    else if (status->verdict)
        frame_put(f, OUT_DIM, "Waiting for a change; Ctrl-C exits.", 0);
    else
        frame_put(f, OUT_DIM, "Ctrl-C cancels and exits.", 0);
    if (number > 0)
        frame_put(f, OUT_DIM, wf_format(&arena, " Whole log: wfrun logs %.0f", number), 0);
    frame_end_line(f);
}

void status_draw(const run_status *status)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    frame f;
    if (!frame_begin(&f))
        return;
    size_t gap = f.rows >= LEAST_ROWS_FOR_GAPS;
    const wf_value *verdict = verdict_lines(&arena, &f, status);
    size_t verdict_rows = gap ? WF_MIN(wf_value_count(verdict), (size_t)MAX_VERDICT_ROWS) : 1;
    size_t foot_rows = verdict_rows + 1;
    if (f.rows > foot_rows + 1) {
        draw_heading(&f, status);
        size_t top = f.row;
        draw_body(&f, status, f.rows - top - foot_rows - gap, gap);
        if (gap && f.row > top)
            frame_end_line(&f);
    }
    draw_lines(&f, verdict, verdict_rows);
    draw_hint(&f, status);
    frame_end(&f);
}

/* What a run's view takes from the stored logs: the excerpts of failed steps, and the annotations' lines. */
#include "cli/run_view.h"

#include "base/escapes.h"
#include "base/file.h"
#include "base/search.h"
#include "failure/finder.h"
#include "store/store.h"

#include <errno.h>
#include <unistd.h>

enum { CHUNK = 64 << 10, TAIL_LINES = 20 };

/* A place in a job's log. */
typedef struct log_cursor {
    int fd;
    uint64_t offset;
    uint64_t newlines; /* before the offset */
} log_cursor;

static size_t read_chunk(char chunk[CHUNK], int fd, uint64_t start, uint64_t end)
{
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(fd, chunk, (size_t)WF_MIN(end - start, (uint64_t)CHUNK), (off_t)start));
    return got > 0 ? (size_t)got : 0;
}

/* Moves the cursor either way, and gives the number of the line that it is then in. */
static uint64_t move_to(log_cursor *cursor, uint64_t offset)
{
    char chunk[CHUNK];
    uint64_t newlines = 0;
    uint64_t end = WF_MAX(offset, cursor->offset);
    size_t got = 1;
    for (uint64_t at = WF_MIN(offset, cursor->offset); at < end && got; at += got) {
        got = read_chunk(chunk, cursor->fd, at, end);
        newlines += wf_count_lines((wf_span){chunk, got});
    }
    if (offset < cursor->offset)
        cursor->newlines -= newlines;
    else
        cursor->newlines += newlines;
    cursor->offset = offset;
    return cursor->newlines + 1;
}

log_range run_view_log_range(const wf_value *job, const wf_value *step)
{
    log_range range = {.start = (uint64_t)wf_number_at(step, "log_offset"), .end = UINT64_MAX};
    if (wf_find(step, "log_end")) {
        range.end = (uint64_t)wf_number_at(step, "log_end");
        return range;
    }
    bool is_past = false;
    WF_EACH(entry, wf_value_get(job, "steps")) {
        uint64_t next = (uint64_t)wf_number_at(entry->value, "log_offset");
        size_t heading = strlen("==> \n") + strlen(wf_text_at(entry->value, "name"));
        if (is_past && next >= range.start + heading)
            range.end = WF_MIN(range.end, next - heading);
        if (entry->value == step)
            is_past = true;
    }
    return range;
}

/* One step's output on its way to the finder. */
typedef struct step_reader {
    wf_failure_finder *finder;
    const char *verdict;     /* the line in which wfrun gave the step's error */
    const wf_value *errors;  /* the step's error annotations */
    size_t annotation_lines; /* that are still to come of the last one's message */
    uint64_t number;         /* of the next line */
} step_reader;

static wf_line_role role_of(step_reader *reader, wf_span line)
{
    WF_EACH(entry, reader->errors) {
        const wf_value *annotation = entry->value;
        if ((uint64_t)wf_value_number(wf_value_at(annotation, 0)) != reader->number)
            continue;
        annotation = wf_value_at(annotation, 1);
        reader->annotation_lines = wf_count_lines(wf_span_of(wf_text_at(annotation, "message")));
        return wf_find(annotation, "file") ? WF_LINE_FILE_ANNOTATION : WF_LINE_ANNOTATION;
    }
    if (wf_span_is(line, reader->verdict))
        return WF_LINE_VERDICT;
    if (!reader->annotation_lines)
        return WF_LINE_OUTPUT;
    reader->annotation_lines--;
    return WF_LINE_ANNOTATION_REST;
}

static void add_line(step_reader *reader, wf_span line)
{
    wf_line_role role = role_of(reader, line);
    wf_failure_finder_add(reader->finder, line, reader->number++, role);
}

/* Passes on the lines of a part of the log. Of one that is longer than a chunk, only the start counts, or
 * of a progress bar the start of its last state. */
static void add_lines(step_reader *reader, int fd, log_range range)
{
    char chunk[CHUNK];
    bool is_mid_line = false;
    for (size_t got; (got = read_chunk(chunk, fd, range.start, range.end)); range.start += got) {
        const char *last_newline = memrchr(chunk, '\n', got);
        if (last_newline)
            got = (size_t)(last_newline + 1 - chunk);
        const char *state =
            last_newline || is_mid_line ? chunk : wf_failure_last_state((wf_span){chunk, got}).ptr;
        if (state > chunk) {
            got = (size_t)(state - chunk);
            continue;
        }
        for (wf_span rest = {chunk, got}, line; wf_split(&rest, '\n', &line); is_mid_line = false) {
            if (!is_mid_line)
                add_line(reader, line);
        }
        is_mid_line = !last_newline;
    }
}

/* Lists a step's error annotations as pairs of the line's number and the annotation. */
static const wf_value *errors_of(wf_arena *arena, const run_view *view, const wf_value *step)
{
    wf_value *errors = wf_array(arena);
    WF_EACH(entry, view->notes) {
        const wf_value *note = entry->value;
        if (!run_view_is_of_step(note, step) || !has_result(note, "level", "error"))
            continue;
        wf_value *pair = wf_array(arena);
        wf_push(arena, pair, wf_value_get(note, "log_line"));
        wf_push(arena, pair, note);
        wf_push(arena, errors, pair);
    }
    return errors;
}

static wf_excerpt_options options_for(const wf_value *step)
{
    wf_excerpt_options options = {.tail_lines = TAIL_LINES};
    options.was_cut_off = has_result(step, "outcome", "cancelled") || wf_number_at(step, "exit_code") > 128 ||
                          wf_flag_at(step, "timed_out");
    WF_EACH(test, wf_dig(step, "tests.failures")) {
        if (*wf_text_at(test->value, "message") && !options.was_cut_off)
            options.tail_lines = 0;
    }
    return options;
}

static void add_text(wf_arena *arena, wf_value *excerpt, wf_span text)
{
    for (wf_span line; wf_split(&text, '\n', &line);) {
        wf_value *entry = wf_object(arena);
        wf_set(arena, entry, "text", wf_string_copy(arena, line));
        wf_push(arena, excerpt, entry);
    }
}

/* Makes an excerpt from what a step's last event holds, for when the log cannot be read. */
static const wf_value *excerpt_from_event(wf_arena *arena, const wf_value *step)
{
    WF_AUTO_BUF wf_buf plain = {0};
    wf_value *excerpt = wf_array(arena);
    wf_span tail = wf_value_span(wf_value_get(step, "tail"));
    wf_span error = wf_value_span(wf_value_get(step, "error"));
    add_text(arena, excerpt, wf_strip_escapes(&plain, tail));
    if (!memmem(tail.ptr, tail.len, error.ptr, error.len))
        add_text(arena, excerpt, error);
    return excerpt;
}

/* Tells whether the log has a step's end. It may not if the disk was full, or if it is on another machine. */
static bool holds_step(int fd, const wf_value *step, log_range range)
{
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !wf_find(step, "log_offset") || wf_find(step, "reused_from"))
        return false;
    return (uint64_t)info.st_size >= (range.end == UINT64_MAX ? range.start + 1 : range.end);
}

static void add_excerpt(run_view *view, const wf_value *job, wf_value *step, log_cursor *cursor)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_arena *arena = &view->arena;
    log_range range = run_view_log_range(job, step);
    wf_error ignored; /* the tail needs neither the library nor much memory */
    if (!holds_step(cursor->fd, step, range) ||
        (!view->finder && wf_failure_finder_new(&view->finder, &ignored) < 0)) {
        wf_set(arena, step, "excerpt", excerpt_from_event(arena, step));
        return;
    }
    const char *error = wf_get_text(step, "error");
    step_reader reader = {.finder = view->finder,
                          .verdict = "cancelled",
                          .errors = errors_of(&scratch, view, step),
                          .number = move_to(cursor, range.start)};
    if (error)
        reader.verdict = wf_format(&scratch, "error: %.*s", (int)strcspn(error, "\n"), error);
    add_lines(&reader, cursor->fd, range);
    bool is_partial;
    wf_set(arena, step, "excerpt",
           wf_failure_finder_finish(&is_partial, arena, view->finder, options_for(step)));
    if (is_partial)
        wf_set(arena, step, "excerpt_partial", wf_bool(true));
}

void run_view_read_log(run_view *view, const wf_value *job)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    double number = wf_number_at(job, "job");
    const char *folder =
        wf_store_path(&scratch, view->store, "runs", (uint64_t)wf_number_at(view->run, "run"));
    WF_AUTO_FD int fd = open(wf_format(&scratch, "%s/logs/%.0f.log", folder, number), O_RDONLY | O_CLOEXEC);
    log_cursor cursor = {.fd = fd};
    WF_EACH(entry, view->notes) {
        wf_value *note = (wf_value *)entry->value;
        if (fd >= 0 && wf_number_at(note, "job") == number && wf_find(note, "log_offset") &&
            !wf_find(note, "log_line"))
            wf_set_number(&view->arena, note, "log_line",
                          (double)move_to(&cursor, (uint64_t)wf_number_at(note, "log_offset")));
    }
    WF_EACH(entry, wf_value_get(job, "steps")) {
        if (wf_find(entry->value, "tail") && !wf_find(entry->value, "excerpt"))
            add_excerpt(view, job, (wf_value *)entry->value, &cursor);
    }
}

const char *run_view_excerpt_text(wf_arena *arena, const wf_value *step)
{
    wf_value *lines = wf_array(arena);
    WF_EACH(line, wf_value_get(step, "excerpt"))
        wf_push(arena, lines, wf_value_get(line->value, "text"));
    return wf_join_lines(arena, lines);
}

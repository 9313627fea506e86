#include "cli/console/summary.h"

#include "base/path.h"
#include "cli/console/output.h"

enum { MAX_NAME_WIDTH = 48, MAX_FAILURES = 5, MAX_LISTED = 20 };

bool has_result(const wf_value *subject, const char *key, const char *results)
{
    return wf_word_in(wf_text_at(subject, key), results);
}

const char *reuse_text(wf_arena *arena, const wf_value *subject)
{
    return wf_value_get(subject, "reused_from")
               ? wf_format(arena, "reused from run %s%s",
                           wf_to_text(arena, wf_value_get(subject, "reused_from")),
                           wf_flag_at(subject, "older_source") ? ", on older source" : "")
               : NULL;
}

static void add_work(run_view *r, wf_buf *text, const wf_value *job)
{
    double items = 0, planned = 0, tests = 0;
    WF_EACH(split, wf_value_get(job, "shards")) {
        items += wf_number_at(split->value, "items");
        planned += wf_number_at(split->value, "planned_ms");
    }
    WF_EACH(step, wf_value_get(job, "steps"))
        tests += wf_number_at(wf_value_get(step->value, "tests"), "passed");
    if (wf_find(job, "shards"))
        wf_buf_printf(text, "%s%s", text->len ? "; " : "",
                      items > 0 ? out_plural(&r->arena, items, "item") : "no items");
    if (planned > 0)
        wf_buf_printf(text, ", planned %s", out_duration(&r->arena, planned));
    if (tests > 0)
        wf_buf_printf(text, "%s%s passed", text->len ? "; " : "", out_plural(&r->arena, tests, "test"));
}

/* What a job's line says after its time. */
static const char *remark(run_view *r, const wf_value *job)
{
    WF_AUTO_BUF wf_buf text = {0};
    const char *reason = wf_text_at(job, "reason");
    wf_buf_printf(&text, "%.*s", (int)strcspn(reason, "\n"), reason);
    if (has_result(job, "result", "failure") && has_result(job, "conclusion", "success"))
        wf_buf_puts(&text, " (continue-on-error)");
    if (reuse_text(&r->arena, job))
        wf_buf_printf(&text, "%s%s", text.len ? "; " : "", reuse_text(&r->arena, job));
    else if (wf_flag_at(job, "older_source"))
        wf_buf_printf(&text, "%swent on in a workspace from older source", text.len ? "; " : "");
    if (wf_find(job, "patch"))
        wf_buf_printf(&text, "%swith the edits in %s", text.len ? "; " : "", wf_text_at(job, "patch"));
    add_work(r, &text, job);
    size_t skipped = 0;
    WF_EACH(step, has_result(job, "result", "success") ? wf_value_get(job, "steps") : NULL) {
        if (has_result(step->value, "outcome", "skipped") && ++skipped <= 3)
            wf_buf_printf(&text, "%s%s",
                          skipped > 1 ? ", "
                          : text.len  ? "; skipped: "
                                      : "skipped: ",
                          wf_text_at(step->value, "name"));
    }
    if (skipped > 3)
        wf_buf_printf(&text, " and %zu more", skipped - 3);
    return wf_buf_keep(&text, &r->arena);
}

static void print_jobs(run_view *r, bool only_trouble)
{
    size_t width = 0, troubled = 0;
    WF_EACH(entry, r->jobs)
        width = WF_MAX(width, wf_flag_at(entry->value, "call")
                                  ? 0
                                  : wf_utf8_count(wf_span_of(wf_text_at(entry->value, "name"))));
    WF_EACH(entry, r->jobs) {
        const wf_value *job = entry->value;
        if (wf_flag_at(job, "call") ||
            (only_trouble && (has_result(job, "conclusion", "success skipped") || ++troubled > MAX_LISTED)))
            continue;
        bool passed = has_result(job, "result", "success"), failed = has_result(job, "result", "failure");
        const char *word = passed                                    ? "ok"
                           : failed                                  ? "FAILED"
                           : wf_find(job, "result")                  ? wf_text_at(job, "result")
                           : has_result(r->run, "result", "running") ? "running"
                                                                     : "unfinished";
        const char *note = remark(r, job),
                   *time = wf_find(job, "duration_ms")
                               ? out_duration(&r->arena, wf_number_at(job, "duration_ms"))
                               : "";
        out_printf("  ");
        out_field(passed ? OUT_GREEN : failed ? OUT_RED : OUT_YELLOW, word, 11);
        out_field(OUT_PLAIN, wf_text_at(job, "name"), WF_MIN(width, (size_t)MAX_NAME_WIDTH));
        out_printf("  %6s%s", time, *note ? "  " : "");
        out_field(failed ? OUT_PLAIN : OUT_DIM, note, 0);
        out_printf("\n");
    }
    if (troubled > MAX_LISTED)
        out_printf("  and %zu more\n", troubled - MAX_LISTED);
}

static bool is_failed(const wf_value *job)
{
    return !wf_flag_at(job, "call") &&
           (has_result(job, "conclusion", "failure") ||
            (has_result(job, "result", "cancelled") && wf_find(job, "workspace")));
}

static void print_quoted(wf_span text)
{
    for (wf_span line; wf_split(&text, '\n', &line);) {
        out_field(OUT_DIM, "  | ", 0);
        out_text(line);
        out_printf("\n");
    }
}

static void print_failure(run_view *r, const wf_value *job)
{
    bool explained = false;
    WF_EACH(entry, wf_value_get(job, "steps")) {
        const wf_value *step = entry->value;
        if (!wf_find(step, "tail") || !has_result(step, "conclusion", "failure cancelled"))
            continue;
        explained = true;
        out_printf("\n");
        out_field(OUT_RED, wf_format(&r->arena, "%s: %s", wf_text_at(job, "name"), wf_text_at(step, "name")),
                  0);
        out_printf("\n");
        const char *error = wf_text_at(step, "error");
        wf_span tail = wf_value_span(wf_value_get(step, "tail"));
        print_quoted(tail);
        if (!memmem(tail.ptr, tail.len, error, strlen(error)))
            print_quoted(wf_span_of(error));
        if (wf_number_at(step, "exit_code") > 128 && wf_find(step, "peak_memory"))
            out_printf("  its largest process reached %s\n",
                       out_size(&r->arena, wf_number_at(step, "peak_memory")));
    }
    if (!explained && strchr(wf_text_at(job, "reason"), '\n')) {
        out_printf("\n");
        print_quoted(wf_span_of(wf_text_at(job, "reason")));
    }
    if (explained && wf_get_text(job, "workspace")) {
        out_field(OUT_DIM,
                  wf_format(&r->arena, "  workspace%s%s: %s", wf_find(job, "node") ? " on " : "",
                            wf_text_at(job, "node"), wf_text_at(job, "workspace")),
                  0);
        out_printf("\n");
    }
}

/* Lines that several jobs have in common are printed once: text -> the jobs' names. */
static void add_line(run_view *r, wf_value *lines, const wf_value *event, const char *text)
{
    wf_value *jobs = (wf_value *)wf_value_get(lines, text);
    if (!jobs)
        wf_set(&r->arena, lines, text, jobs = wf_map(&r->arena));
    if (run_view_job(r, event))
        wf_set(&r->arena, jobs, wf_text_at(run_view_job(r, event), "name"), NULL);
}

static void print_lines(run_view *r, const char *heading, const wf_value *lines, size_t most)
{
    if (!wf_value_count(lines))
        return;
    out_printf("\n");
    out_field(OUT_YELLOW, heading, 0);
    for (size_t i = 0; i < WF_MIN(lines->count, most); i++) {
        const wf_value *jobs = wf_value_at(lines, i);
        size_t count = wf_value_count(jobs);
        const char *who = count > 1
                              ? wf_format(&r->arena, "%s and %zu more: ", wf_value_key(jobs, 0), count - 1)
                          : count ? wf_format(&r->arena, "%s: ", wf_value_key(jobs, 0))
                                  : "";
        out_printf("\n  ");
        out_field(OUT_PLAIN, wf_format(&r->arena, "%s%s", who, wf_value_key(lines, i)), 0);
    }
    if (lines->count > most)
        out_printf("\n  and %zu more; see `wfrun show --json`", lines->count - most);
    out_printf("\n");
}

static void print_tests(run_view *r)
{
    wf_value *failed = wf_map(&r->arena), *flaky = wf_map(&r->arena);
    WF_EACH(job, r->jobs) {
        WF_EACH(step, wf_value_get(job->value, "steps")) {
            WF_EACH(test, wf_dig(step->value, "tests.failures")) {
                const char *message = wf_text_at(test->value, "message");
                add_line(r, failed, step->value,
                         wf_format(&r->arena, "%s%s%s", wf_text_at(test->value, "name"), *message ? ": " : "",
                                   wf_excerpt(&r->arena, wf_span_of(message), 200)));
            }
            WF_EACH(test, wf_dig(step->value, "tests.flaky"))
                add_line(r, flaky, step->value, wf_value_text(test->value));
        }
    }
    print_lines(r, "Failed tests", failed, MAX_LISTED);
    print_lines(r, "Flaky tests, which passed only on a retry", flaky, MAX_LISTED);
}

static const char *describe_artifact(wf_arena *arena, const wf_value *artifact)
{
    const char *fate = wf_flag_at(artifact, "published") ? ", published to "
                       : wf_find(artifact, "to")         ? ", kept local instead of going to "
                                                         : "";
    return wf_format(arena, "%s (%s, %s)%s%s", wf_text_at(artifact, "name"),
                     out_plural(arena, wf_number_at(artifact, "files"), "file"),
                     out_size(arena, wf_number_at(artifact, "size")), fate, wf_text_at(artifact, "to"));
}

static void print_notes(run_view *r)
{
    wf_arena *arena = &r->arena;
    wf_value *warnings = wf_map(arena), *annotations = wf_map(arena), *caches = wf_map(arena),
             *artifacts = wf_map(arena), *reused = wf_map(arena);
    WF_EACH(entry, r->notes) {
        const wf_value *note = entry->value;
        const char *file = wf_get_text(note, "file"), *line = wf_get_text(note, "line");
        const char *place = file ? wf_format(arena, "%s%s%s: ", file, line ? ":" : "", line ? line : "") : "";
        if (wf_find(note, "level"))
            add_line(r, annotations, note,
                     wf_format(arena, "%s: %s%.300s", wf_text_at(note, "level"), place,
                               wf_text_at(note, "message")));
        else
            add_line(r, warnings, note, wf_text_at(note, "message"));
    }
    WF_EACH(job, r->jobs) {
        WF_EACH(entry, wf_value_get(job->value, "steps")) {
            const wf_value *step = entry->value;
            if (reuse_text(arena, step) && !reuse_text(arena, job->value))
                add_line(r, reused, step,
                         wf_format(arena, "%s (%s)", wf_text_at(step, "name"), reuse_text(arena, step)));
            if (has_result(step, "outcome", "failure") && has_result(step, "conclusion", "success"))
                add_line(r, warnings, step,
                         wf_format(arena, "the step '%s' failed, which continue-on-error excuses",
                                   wf_text_at(step, "name")));
            else if (wf_find(step, "attempts") && has_result(step, "outcome", "success"))
                add_line(r, warnings, step,
                         wf_format(arena, "the step '%s' passed only on attempt %.0f",
                                   wf_text_at(step, "name"), wf_number_at(step, "attempts")));
            else if (wf_find(step, "exit_code") && has_result(step, "outcome", "success"))
                add_line(r, warnings, step,
                         wf_format(arena, "the step '%s' exited with status %.0f, which it accepts",
                                   wf_text_at(step, "name"), wf_number_at(step, "exit_code")));
        }
    }
    WF_EACH(entry, r->caches)
        add_line(r, caches, entry->value, wf_text_at(entry->value, "key"));
    WF_EACH(entry, r->artifacts)
        add_line(r, artifacts, NULL, describe_artifact(arena, entry->value));
    print_lines(r, "Annotations", annotations, MAX_LISTED);
    print_lines(r, "Warnings", warnings, SIZE_MAX);
    print_lines(r, "Steps that did not run again", reused, SIZE_MAX);
    print_lines(r, "Restored caches", caches, SIZE_MAX);
    print_lines(r, "Artifacts", artifacts, MAX_LISTED);
}

static void add_word(wf_buf *command, const char *word)
{
    wf_buf_putc(command, ' ');
    wf_shell_quote(command, word);
}

static const char *selection_of(run_view *r, const wf_value *job)
{
    WF_AUTO_BUF wf_buf words = {0};
    add_word(&words, "--job");
    add_word(&words, wf_text_at(job, "id"));
    WF_EACH(entry, wf_value_get(job, "matrix")) {
        if (!entry->value || !wf_is_scalar(entry->value) || wf_streq(entry->key, "num_shards") ||
            strpbrk(entry->key, "=:") || strpbrk(wf_value_text(entry->value), "\r\n"))
            continue;
        add_word(&words, "--matrix");
        add_word(&words, wf_format(&r->arena, "%s=%s", entry->key, wf_to_text(&r->arena, entry->value)));
    }
    return wf_buf_keep(&words, &r->arena);
}

static void print_command(run_view *r, const char *purpose, const char *command, const char *flags)
{
    out_printf("  %-15swfrun %s %.0f", purpose, command, wf_number_at(r->run, "run"));
    out_field(OUT_PLAIN, flags, 0);
    out_printf("\n");
}

static void print_next(run_view *r, const wf_value *job, const char *cwd)
{
    const char *selection = selection_of(r, job), *directory = wf_text_at(r->run, "directory");
    WF_AUTO_BUF wf_buf again = {0};
    if (!wf_streq(directory, cwd)) {
        add_word(&again, "-C");
        add_word(&again, cwd ? wf_path_relative(&r->arena, cwd, directory) : directory);
    }
    if (wf_flag_at(r->run, "publish")) /* a rerun does not remember it */
        add_word(&again, "--publish");
    if (wf_find(job, "started"))
        print_command(r, "whole log:", "logs", selection);
    print_command(r, "why:", "why", "");
    if (wf_get_text(job, "workspace"))
        print_command(r, "look inside:", "shell", selection);
    print_command(r, "run it again:", "rerun", wf_format(&r->arena, "%s --failed", wf_buf_text(&again)));
    print_command(r, "after a fix:", "rerun", wf_format(&r->arena, "%s --current", wf_buf_text(&again)));
}

static void print_verdict(run_view *r)
{
    static const char *const kinds[][2] = {
        {"success", "passed"}, {"failure", "failed"}, {"cancelled", "cancelled"}, {"skipped", "skipped"}};
    WF_AUTO_BUF wf_buf line = {0};
    const char *result = wf_text_at(r->run, "result");
    bool passed = wf_streq(result, "success"), is_incomplete = wf_streq(result, "incomplete");
    wf_buf_printf(&line, "Run %.0f ", wf_number_at(r->run, "run"));
    if (passed || wf_streq(result, "failure"))
        wf_buf_puts(&line, passed ? "passed" : "failed");
    else
        wf_buf_printf(&line, "%s %s", wf_word_in(result, "running incomplete") ? "is" : "was", result);
    if (wf_find(r->run, "duration_ms"))
        wf_buf_printf(&line, " %s %s", passed ? "in" : "after",
                      out_duration(&r->arena, wf_number_at(r->run, "duration_ms")));
    for (size_t kind = 0, listed = 0; kind < WF_COUNT(kinds); kind++) {
        size_t count = 0;
        WF_EACH(job, r->jobs)
            count += !wf_flag_at(job->value, "call") && has_result(job->value, "result", kinds[kind][0]);
        if (count)
            wf_buf_printf(&line, "%s%s %s", listed++ ? ", " : ": ",
                          out_plural(&r->arena, (double)count, "job"), kinds[kind][1]);
    }
    size_t reused = 0;
    WF_EACH(job, r->jobs)
        reused += !wf_flag_at(job->value, "call") && wf_value_get(job->value, "reused_from");
    if (reused)
        wf_buf_printf(&line, "; %s reused", out_plural(&r->arena, (double)reused, "result"));
    if (wf_find(r->run, "reason") && !is_incomplete)
        wf_buf_printf(&line, " (%s)", wf_text_at(r->run, "reason"));
    out_printf("\n");
    out_field(passed ? OUT_GREEN : wf_streq(result, "failure") ? OUT_RED : OUT_YELLOW, wf_buf_text(&line), 0);
    out_printf("\n");
}

/* The command comes last, so that it can be copied to the end of the line. */
static void print_missing(run_view *r)
{
    const char *command = wf_text_at(r->run, "command");
    out_field(
        OUT_YELLOW,
        wf_format(&r->arena, "Incomplete: %s.%s", wf_text_at(r->run, "reason"), *command ? " Next: " : ""),
        0);
    out_field(OUT_PLAIN, command, 0);
    out_printf("\n");
}

/* Gives the first job that failed, or NULL. */
static const wf_value *print_failures(run_view *r)
{
    const wf_value *first = NULL;
    size_t failures = 0;
    WF_EACH(entry, r->jobs) {
        if (!is_failed(entry->value))
            continue;
        first = first ? first : entry->value;
        if (++failures <= MAX_FAILURES)
            print_failure(r, entry->value);
    }
    if (failures > MAX_FAILURES)
        out_printf("\n%zu more jobs failed; `wfrun logs --job ID` has their output.\n",
                   failures - MAX_FAILURES);
    print_tests(r);
    return first;
}

void summary_print(run_view *r, const char *cwd)
{
    print_jobs(r, false);
    const wf_value *first = print_failures(r);
    print_notes(r);
    print_verdict(r);
    if (first)
        print_next(r, first, cwd);
    if (has_result(r->run, "result", "incomplete"))
        print_missing(r);
}

void summary_print_digest(run_view *r)
{
    print_jobs(r, true);
    const wf_value *first = print_failures(r);
    print_verdict(r);
    if (first)
        print_next(r, first, NULL);
    else if (!has_result(r->run, "result", "success incomplete"))
        print_command(r, "why:", "why", "");
    if (has_result(r->run, "result", "incomplete"))
        print_missing(r);
}

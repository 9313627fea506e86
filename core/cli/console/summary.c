#include "cli/console/summary.h"

#include "base/path.h"
#include "cli/console/output.h"

enum { RESULT_WIDTH = 11, MAX_NAME_WIDTH = 48, MAX_FAILURES = 5, MAX_SKIPPED_NAMED = 3 };

const char *summary_result_word(const char *result)
{
    if (wf_streq(result, "success"))
        return "ok";
    if (wf_streq(result, "failure"))
        return "FAILED";
    return result;
}

/* Appends a clause to a job's remark, after a semicolon unless it is the first. */
static void add_clause(wf_buf *text, const char *clause)
{
    if (text->len)
        wf_buf_puts(text, "; ");
    wf_buf_puts(text, clause);
}

/* Adds the counts of a job's shard items and of its passed tests to its remark. */
static void add_work(run_view *view, wf_buf *text, const wf_value *job)
{
    double items = 0;
    double planned = 0;
    double tests = 0;
    WF_EACH(split, wf_value_get(job, "shards")) {
        items += wf_number_at(split->value, "items");
        planned += wf_number_at(split->value, "planned_ms");
    }
    WF_EACH(step, wf_value_get(job, "steps"))
        tests += wf_number_at(wf_value_get(step->value, "tests"), "passed");
    if (wf_find(job, "shards"))
        add_clause(text, items > 0 ? out_plural(&view->arena, items, "item") : "no items");
    if (planned > 0)
        wf_buf_printf(text, ", planned %s", out_duration(&view->arena, planned));
    if (tests > 0)
        add_clause(text, wf_format(&view->arena, "%s passed", out_plural(&view->arena, tests, "test")));
}

static void add_skipped_steps(wf_buf *text, const wf_value *job)
{
    size_t skipped = 0;
    WF_EACH(step, wf_value_get(job, "steps")) {
        if (!has_result(step->value, "outcome", "skipped"))
            continue;
        skipped++;
        if (skipped > MAX_SKIPPED_NAMED)
            continue;
        if (skipped == 1)
            add_clause(text, "skipped: ");
        else
            wf_buf_puts(text, ", ");
        wf_buf_puts(text, wf_text_at(step->value, "name"));
    }
    if (skipped > MAX_SKIPPED_NAMED)
        wf_buf_printf(text, " and %zu more", skipped - MAX_SKIPPED_NAMED);
}

const char *summary_remark(run_view *view, const wf_value *job)
{
    WF_AUTO_BUF wf_buf text = {0};
    const char *reason = wf_text_at(job, "reason");
    wf_buf_printf(&text, "%.*s", (int)strcspn(reason, "\n"), reason);
    if (has_result(job, "result", "failure") && has_result(job, "conclusion", "success"))
        wf_buf_puts(&text, " (continue-on-error)");
    const char *reuse = reuse_text(&view->arena, job);
    if (reuse)
        add_clause(&text, reuse);
    else if (wf_streq(wf_value_text(wf_dig(job, "warm.start")), "clean"))
        add_clause(&text, "started clean");
    else if (wf_flag_at(job, "older_source"))
        add_clause(&text, "went on in a workspace from older source");
    if (wf_find(job, "patch"))
        add_clause(&text, wf_format(&view->arena, "with the edits in %s", wf_text_at(job, "patch")));
    add_work(view, &text, job);
    if (has_result(job, "result", "success"))
        add_skipped_steps(&text, job);
    return wf_buf_keep(&text, &view->arena);
}

/* Gives a job's result, or for one that has none "running" or "unfinished". */
static const char *job_state(const run_view *view, const wf_value *job)
{
    if (wf_find(job, "result"))
        return wf_text_at(job, "result");
    return has_result(view->run, "result", "running") ? "running" : "unfinished";
}

static void print_job(run_view *view, const wf_value *job, size_t name_width)
{
    const char *state = job_state(view, job);
    const char *note = summary_remark(view, job);
    const char *time = "";
    if (wf_find(job, "duration_ms"))
        time = out_duration(&view->arena, wf_number_at(job, "duration_ms"));
    out_printf("  ");
    out_field(out_result_style(state), summary_result_word(state), RESULT_WIDTH);
    out_field(OUT_PLAIN, wf_text_at(job, "name"), name_width);
    out_printf("  %6s%s", time, *note ? "  " : "");
    out_field(wf_streq(state, "failure") ? OUT_PLAIN : OUT_DIM, note, 0);
    out_printf("\n");
}

/* Prints a line for each job. With `only_trouble` it leaves out those that passed or were skipped. */
static void print_jobs(run_view *view, bool only_trouble)
{
    size_t width = 0;
    WF_EACH(entry, view->jobs) {
        if (!wf_flag_at(entry->value, "call"))
            width = WF_MAX(width, wf_utf8_count(wf_span_of(wf_text_at(entry->value, "name"))));
    }
    size_t most = only_trouble ? SUMMARY_MAX_LISTED : SIZE_MAX;
    size_t count = 0;
    const wf_value *jobs = summary_jobs_by_workflow(view);
    WF_EACH(entry, jobs) {
        const wf_value *job = entry->value;
        if (wf_flag_at(job, "call") || (only_trouble && has_result(job, "conclusion", "success skipped")))
            continue;
        count++;
        if (count <= most)
            print_job(view, job, WF_MIN(width, (size_t)MAX_NAME_WIDTH));
    }
    if (count > most)
        out_printf("  and %zu more\n", count - most);
}

bool summary_is_failed(const wf_value *job)
{
    return !wf_flag_at(job, "call") && run_view_has_failed(job) && !has_result(job, "conclusion", "success");
}

static void print_quoted(wf_span text)
{
    for (wf_span line; wf_split(&text, '\n', &line);) {
        out_field(OUT_DIM, "  | ", 0);
        out_text(line);
        out_printf("\n");
    }
}

/* Prints the lines that explain a step's failure. */
static void print_excerpt(const wf_value *step)
{
    WF_EACH(entry, wf_value_get(step, "excerpt")) {
        const wf_value *line = entry->value;
        out_field(OUT_DIM, "  | ", 0);
        out_field(wf_flag_at(line, "marked") ? OUT_BOLD : OUT_PLAIN, wf_text_at(line, "text"), 0);
        out_printf("\n");
    }
    if (wf_flag_at(step, "excerpt_partial"))
        out_printf("  the log has more failures than these\n");
}

static void print_failed_step(wf_arena *arena, const wf_value *job, const wf_value *step)
{
    out_printf("\n");
    out_field(OUT_RED, wf_format(arena, "%s: %s", wf_text_at(job, "name"), wf_text_at(step, "name")), 0);
    out_printf("\n");
    print_excerpt(step);
    if (wf_number_at(step, "exit_code") > 128 && wf_find(step, "peak_memory"))
        out_printf("  its largest process reached %s\n", out_size(arena, wf_number_at(step, "peak_memory")));
}

/* Prints the excerpts of a job's failed steps, or else a reason that did not fit on the job's line. */
static void print_failure(run_view *view, const wf_value *job)
{
    bool explained = false;
    run_view_read_log(view, job);
    WF_EACH(step, wf_value_get(job, "steps")) {
        if (run_view_is_cause(step->value)) {
            print_failed_step(&view->arena, job, step->value);
            explained = true;
        }
    }
    if (!explained && strchr(wf_text_at(job, "reason"), '\n')) {
        out_printf("\n");
        out_field(OUT_RED, wf_text_at(job, "name"), 0);
        out_printf("\n");
        print_quoted(wf_span_of(wf_text_at(job, "reason")));
    }
    if (explained && wf_get_text(job, "workspace")) {
        const char *on = wf_find(job, "node") ? " on " : "";
        out_field(OUT_DIM,
                  wf_format(&view->arena, "  workspace%s%s: %s", on, wf_text_at(job, "node"),
                            wf_text_at(job, "workspace")),
                  0);
        out_printf("\n");
    }
}

static void add_word(wf_buf *command, const char *word)
{
    wf_buf_putc(command, ' ');
    wf_shell_quote(command, word);
}

/* Tells whether an entry of a job's matrix can be written as --matrix KEY=VALUE. */
static bool can_select_by(const wf_entry *entry)
{
    if (!entry->value || !wf_is_scalar(entry->value) || wf_streq(entry->key, "num_shards"))
        return false;
    return !strpbrk(entry->key, "=:") && !strpbrk(wf_value_text(entry->value), "\r\n");
}

/* Gives the flags that select a job, quoted for a shell. */
static const char *selection_of(run_view *view, const wf_value *job)
{
    WF_AUTO_BUF wf_buf words = {0};
    add_word(&words, "--job");
    add_word(&words, wf_text_at(job, "id"));
    WF_EACH(entry, wf_value_get(job, "matrix")) {
        if (!can_select_by(entry))
            continue;
        add_word(&words, "--matrix");
        add_word(&words,
                 wf_format(&view->arena, "%s=%s", entry->key, wf_to_text(&view->arena, entry->value)));
    }
    return wf_buf_keep(&words, &view->arena);
}

static void print_command(run_view *view, const char *purpose, const char *command, const char *flags)
{
    out_printf("  %-15swfrun %s %.0f", purpose, command, wf_number_at(view->run, "run"));
    out_field(OUT_PLAIN, flags, 0);
    out_printf("\n");
}

/* Prints the commands to type after a job has failed. `cwd` is the reader's, or NULL if that is unknown. */
static void print_next(run_view *view, const wf_value *job, const char *cwd)
{
    const char *selection = selection_of(view, job);
    const char *directory = wf_text_at(view->run, "directory");
    WF_AUTO_BUF wf_buf rerun_flags = {0};
    if (!wf_streq(directory, cwd)) {
        add_word(&rerun_flags, "-C");
        add_word(&rerun_flags, cwd ? wf_path_relative(&view->arena, cwd, directory) : directory);
    }
    if (wf_flag_at(view->run, "publish")) /* a rerun does not remember it */
        add_word(&rerun_flags, "--publish");
    if (wf_find(job, "started"))
        print_command(view, "whole log:", "logs", selection);
    print_command(view, "why:", "why", "");
    if (wf_get_text(job, "workspace"))
        print_command(view, "look inside:", "shell", selection);
    const char *flags = wf_buf_text(&rerun_flags);
    if (wf_flag_at(view->run, "warm")) {
        print_command(view, "run it clean:", "rerun", flags);
        print_command(view, "after a fix:", "rerun", wf_format(&view->arena, "%s --current --warm", flags));
        return;
    }
    print_command(view, "run it again:", "rerun", wf_format(&view->arena, "%s --failed", flags));
    print_command(view, "after a fix:", "rerun", wf_format(&view->arena, "%s --current", flags));
}

/* Appends how many jobs had each result, and how many results were reused. */
static void add_job_counts(run_view *view, wf_buf *line)
{
    static const struct {
        const char *result, *word;
    } kinds[] = {
        {"success", "passed"}, {"failure", "failed"}, {"cancelled", "cancelled"}, {"skipped", "skipped"}};
    const char *separator = ": ";
    for (size_t i = 0; i < WF_COUNT(kinds); i++) {
        size_t count = 0;
        WF_EACH(job, view->jobs) {
            if (!wf_flag_at(job->value, "call") && has_result(job->value, "result", kinds[i].result))
                count++;
        }
        if (!count)
            continue;
        wf_buf_printf(line, "%s%s %s", separator, out_plural(&view->arena, (double)count, "job"),
                      kinds[i].word);
        separator = ", ";
    }
    size_t reused = 0;
    WF_EACH(job, view->jobs) {
        if (!wf_flag_at(job->value, "call") && wf_value_get(job->value, "reused_from"))
            reused++;
    }
    if (reused)
        wf_buf_printf(line, "; %s reused", out_plural(&view->arena, (double)reused, "result"));
}

const char *summary_verdict(run_view *view)
{
    WF_AUTO_BUF wf_buf line = {0};
    const char *result = wf_text_at(view->run, "result");
    bool passed = wf_streq(result, "success");
    wf_buf_printf(&line, "Run %.0f ", wf_number_at(view->run, "run"));
    if (passed)
        wf_buf_puts(&line, "passed");
    else if (wf_streq(result, "failure"))
        wf_buf_puts(&line, "failed");
    else if (wf_word_in(result, "running incomplete"))
        wf_buf_printf(&line, "is %s", result);
    else
        wf_buf_printf(&line, "was %s", result);
    if (wf_find(view->run, "duration_ms"))
        wf_buf_printf(&line, " %s %s", passed ? "in" : "after",
                      out_duration(&view->arena, wf_number_at(view->run, "duration_ms")));
    add_job_counts(view, &line);
    if (wf_find(view->run, "only_tests"))
        wf_buf_puts(&line, "; the run was limited by --test");
    if (wf_flag_at(view->run, "warm"))
        wf_buf_puts(&line, "; the run was warm");
    if (wf_find(view->run, "reason") && !wf_streq(result, "incomplete"))
        wf_buf_printf(&line, " (%s)", wf_text_at(view->run, "reason"));
    return wf_buf_keep(&line, &view->arena);
}

static void print_verdict(run_view *view)
{
    out_printf("\n");
    out_field(out_result_style(wf_text_at(view->run, "result")), summary_verdict(view), 0);
    out_printf("\n");
}

/* Prints why a run is incomplete. The command that completes it comes last, so that it can be copied to the
 * end of the line. */
static void print_missing(run_view *view)
{
    const char *command = wf_text_at(view->run, "command");
    const char *next = *command ? " Next: " : "";
    out_field(OUT_YELLOW,
              wf_format(&view->arena, "Incomplete%s: %s.%s",
                        wf_flag_at(view->run, "warm") ? ", and warm" : "", wf_text_at(view->run, "reason"),
                        next),
              0);
    out_field(OUT_PLAIN, command, 0);
    out_printf("\n");
}

/* Prints the first few failures and the failed tests. Gives the first job that failed, by preference one that
 * has a log; or NULL. */
static const wf_value *print_failures(run_view *view)
{
    const wf_value *first = NULL;
    size_t failures = 0;
    WF_EACH(entry, view->jobs) {
        if (!summary_is_failed(entry->value))
            continue;
        if (!first || (!wf_find(first, "started") && wf_find(entry->value, "started")))
            first = entry->value;
        failures++;
        if (failures <= MAX_FAILURES)
            print_failure(view, entry->value);
    }
    if (failures > MAX_FAILURES)
        out_printf("\n%zu more jobs failed; `wfrun logs --failed` has their output.\n",
                   failures - MAX_FAILURES);
    summary_print_tests(view);
    return first;
}

void summary_print(run_view *view, const char *cwd, bool is_quiet)
{
    print_jobs(view, false);
    summary_print_left_out(view->run, "  ", false);
    const wf_value *first = print_failures(view);
    summary_print_notes(view, !is_quiet || !has_result(view->run, "result", "success"));
    summary_print_writes(view);
    print_verdict(view);
    if (first)
        print_next(view, first, cwd);
    if (has_result(view->run, "result", "incomplete"))
        print_missing(view);
}

void summary_print_digest(run_view *view)
{
    print_jobs(view, true);
    const wf_value *first = print_failures(view);
    print_verdict(view);
    if (first)
        print_next(view, first, NULL);
    else if (!has_result(view->run, "result", "success incomplete"))
        print_command(view, "why:", "why", "");
    if (has_result(view->run, "result", "incomplete"))
        print_missing(view);
}

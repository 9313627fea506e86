#include "cli/watch/status.h"

#include "base/stop.h"
#include "cli/cli.h"
#include "cli/console/output.h"
#include "cli/console/summary.h"

enum { MAX_LINES = 500 }; /* more than any window shows */

void status_init(run_status *status, const struct wf_store *store, const char *subject, const char *changes)
{
    *status = (run_status){.subject = subject, .changes = changes};
    run_view_init(&status->view, store);
    status->rows = wf_array(&status->view.arena);
    status->errors = wf_array(&status->view.arena);
    status->notes = wf_array(&status->view.arena);
}

/* Adds each line of a text to a list of lines, after `prefix`. */
static void add_lines(run_status *status, wf_value *lines, out_style style, const char *prefix,
                      const char *text)
{
    wf_arena *arena = &status->view.arena;
    wf_span rest = wf_span_of(*text ? text : "\n");
    for (wf_span piece; wf_value_count(lines) < MAX_LINES && wf_split(&rest, '\n', &piece);) {
        wf_value *line = wf_object(arena);
        wf_set_text(arena, line, "text", wf_format(arena, "%s%.*s", prefix, (int)piece.len, piece.ptr));
        wf_set_number(arena, line, "style", style);
        wf_push(arena, lines, line);
    }
}

static wf_value *add_row(run_status *status, const char *name)
{
    wf_arena *arena = &status->view.arena;
    wf_value *row = wf_object(arena);
    wf_set_text(arena, row, "name", wf_strdup(arena, name));
    wf_push(arena, status->rows, row);
    return row;
}

/* Gives a job's row: the one that it has, or the first free one that was planned with its name, or a new one.
 */
static wf_value *row_for(run_status *status, const wf_value *job)
{
    const char *name = wf_text_at(job, "name");
    wf_value *found = NULL;
    WF_EACH(row, status->rows) {
        if (wf_value_get(row->value, "job") == job)
            return (wf_value *)row->value;
        if (!found && !wf_find(row->value, "job") && wf_streq(wf_text_at(row->value, "name"), name))
            found = (wf_value *)row->value;
    }
    if (!found)
        found = add_row(status, name);
    wf_set(&status->view.arena, found, "job", job);
    return found;
}

static void add_heading(run_status *status, wf_value *lines, const char *text)
{
    if (wf_value_count(lines))
        add_lines(status, lines, OUT_PLAIN, "", "");
    add_lines(status, lines, OUT_RED, "", text);
}

static void explain_step(run_status *status, wf_value *lines, const wf_value *job, const wf_value *step)
{
    wf_arena *arena = &status->view.arena;
    add_heading(status, lines, wf_format(arena, "%s: %s", wf_text_at(job, "name"), wf_text_at(step, "name")));
    WF_EACH(test, wf_dig(step, "tests.failures"))
        add_lines(status, lines, OUT_BOLD, "  ", summary_failed_test(arena, test->value));
    WF_EACH(line, wf_value_get(step, "excerpt")) {
        out_style style = wf_flag_at(line->value, "marked") ? OUT_BOLD : OUT_PLAIN;
        add_lines(status, lines, style, "  | ", wf_text_at(line->value, "text"));
    }
}

/* Adds the excerpts of a job's failed steps to `lines`, and tells whether it has any such step. */
static bool explain_steps(run_status *status, wf_value *lines, const wf_value *job)
{
    bool is_explained = false;
    run_view_read_log(&status->view, job);
    WF_EACH(step, wf_value_get(job, "steps")) {
        if (run_view_is_cause(step->value)) {
            explain_step(status, lines, job, step->value);
            is_explained = true;
        }
    }
    return is_explained;
}

/* Adds a failed job's excerpts to the errors, or else its reason, for which its row may be too short. */
static void explain_failure(run_status *status, const wf_value *job)
{
    bool is_invalid_file =
        status->has_faults && wf_streq(wf_text_at(job, "id"), wf_get_text(job, "workflow"));
    if (is_invalid_file || explain_steps(status, status->errors, job))
        return;
    add_heading(status, status->errors, wf_text_at(job, "name"));
    add_lines(status, status->errors, OUT_PLAIN, "  | ", wf_text_at(job, "reason"));
}

/* Keeps what a job's warm attempt has failed with. Most likely the clean one will too, but much later. */
static void restart_job(run_status *status, const wf_value *job)
{
    wf_value *lines = wf_array(&status->view.arena);
    if (!job)
        return;
    explain_steps(status, lines, job);
    wf_set(&status->view.arena, row_for(status, job), "warm_errors", lines);
}

static void end_job(run_status *status, const wf_value *job)
{
    if (wf_flag_at(job, "call"))
        return;
    wf_set_text(&status->view.arena, row_for(status, job), "remark", summary_remark(&status->view, job));
    if (summary_is_failed(job) && wf_value_count(status->errors) < MAX_LINES)
        explain_failure(status, job);
}

static void add_job_event(run_status *status, const char *type, const wf_value *event)
{
    wf_arena *arena = &status->view.arena;
    const wf_value *job = run_view_job(&status->view, event);
    if (!job)
        return;
    if (wf_streq(type, "job.end"))
        end_job(status, job);
    else if (wf_streq(type, "job.start"))
        wf_set_number(arena, row_for(status, job), "since", (double)wf_now());
    else if (!wf_find(event, "reused_from"))
        wf_set_text(arena, row_for(status, job), "remark", wf_strdup(arena, wf_text_at(event, "name")));
}

static void start_run(run_status *status, const wf_value *event)
{
    WF_AUTO_BUF wf_buf left_out = {0};
    status->notice = NULL;
    WF_EACH(name, wf_value_get(event, "planned"))
        add_row(status, wf_value_text(name->value));
    out_capture(&left_out);
    summary_print_left_out(event, "  ", false);
    out_capture(NULL);
    if (left_out.len)
        add_lines(status, status->notes, OUT_DIM, "", wf_buf_text(&left_out));
}

static void end_run(run_status *status, const wf_value *event)
{
    status->verdict = summary_verdict(&status->view);
    if (has_result(event, "result", "incomplete"))
        add_lines(status, status->errors, OUT_YELLOW, "Incomplete: ", wf_text_at(event, "reason"));
}

static void add_fault(run_status *status, const wf_value *event)
{
    const char *line = cli_diagnostic_line(&status->view.arena, event);
    if (!wf_streq(wf_text_at(event, "severity"), "error")) {
        add_lines(status, status->notes, OUT_YELLOW, "", line);
        return;
    }
    add_lines(status, status->errors, OUT_BOLD, "", line);
    status->has_faults = true;
}

/* Adds a warning once, though each cell and each attempt may give it. */
static void add_warning(run_status *status, const wf_value *event)
{
    if (summary_is_routine(event) || wf_streq(wf_text_at(event, "gap"), "unrun_job")) /* its row says so */
        return;
    const char *message = wf_text_at(event, "message");
    const char *text = wf_format(&status->view.arena, "warning: %.*s", (int)strcspn(message, "\n"), message);
    WF_EACH(line, status->notes) {
        if (wf_streq(wf_text_at(line->value, "text"), text))
            return;
    }
    add_lines(status, status->notes, OUT_YELLOW, "", text);
}

void status_add(run_status *status, const wf_value *event)
{
    const char *type = wf_text_at(event, "type");
    if (wf_streq(type, "job.restart")) /* before the view forgets the attempt */
        restart_job(status, run_view_job(&status->view, event));
    run_view_add(&status->view, event);
    if (wf_word_in(type, "job.start job.end step.start"))
        add_job_event(status, type, event);
    else if (wf_streq(type, "run.start"))
        start_run(status, event);
    else if (wf_streq(type, "run.end"))
        end_run(status, event);
    else if (wf_streq(type, "run.cancel"))
        status->is_cancelling = true;
    else if (wf_streq(type, "fault"))
        add_fault(status, event);
    else if (wf_streq(type, "notice") && !wf_find(status->view.run, "run"))
        status->notice = wf_strdup(&status->view.arena, wf_text_at(event, "message"));
    else if (wf_streq(type, "warning"))
        add_warning(status, event);
}

void status_refuse(run_status *status, const char *message)
{
    add_lines(status, status->errors, OUT_PLAIN, "", message);
    status->verdict = "Nothing was run";
}

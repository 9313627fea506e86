/* wfrun logs. */
#include "base/file.h"
#include "cli/console/console.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { FOLLOW_MS = 100 };

/* How far the logs have been printed. */
typedef struct log_printer {
    cli *c;
    stored_run *run;
    wf_value *offsets; /* a job's number, or "job.step" -> where in the log its next byte is */
    wf_value *printed; /* the numbers of the jobs of which anything is printed, as keys */
    bool prefixed;     /* each line starts with its job's name */
    int open_line;     /* as console_print_lines takes it */
} log_printer;

static void print_piece(log_printer *printer, const wf_value *job, const wf_value *step, wf_span text)
{
    if (printer->c->json) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        wf_value *piece = wf_object(&scratch);
        wf_set(&scratch, piece, "job", wf_value_get(job, "job"));
        wf_set(&scratch, piece, "id", wf_value_get(job, "id"));
        wf_set(&scratch, piece, "name", wf_value_get(job, "name"));
        if (step)
            wf_set(&scratch, piece, "step", wf_value_get(step, "step"));
        wf_set(&scratch, piece, "text", wf_string_copy(&scratch, text));
        out_json(piece, 0);
    } else if (printer->prefixed) {
        console_print_lines((int)wf_number_at(job, "job"), wf_text_at(job, "name"), 0, text,
                            &printer->open_line);
    } else {
        out_text(text);
    }
}

/* Gives how much of a chunk to print now: up to the end of a line if it can, and else of a character. */
static size_t piece_length(const char *chunk, size_t length)
{
    const char *newline = memrchr(chunk, '\n', length);
    if (newline)
        return (size_t)(newline + 1 - chunk);
    for (int back = 0; back < 4 && length > 4096 && (chunk[length - 1] & 0x80); back++) {
        length--;
        if ((chunk[length] & 0xc0) == 0xc0)
            break;
    }
    return length;
}

/* A job's log that is open. */
typedef struct job_log {
    const wf_entry *job;
    const char *path;
    int fd;
} job_log;

/* Prints what a part of a log has gained since the last call. `step` is that part's, or NULL for all of it.
 */
static int print_range(log_printer *printer, const job_log *log, const wf_value *step, log_range range,
                       wf_error *err)
{
    wf_arena *arena = &printer->c->arena;
    const wf_value *job = log->job->value;
    char key[2 * WF_NUMBER_SIZE];
    snprintf(key, sizeof key, "%.0f.%.0f", wf_number_at(job, "job"), wf_number_at(step, "step"));
    wf_value *next = (wf_value *)wf_value_get(printer->offsets, key);
    if (!next) {
        next = wf_number(arena, (double)range.start);
        wf_set(arena, printer->offsets, wf_strdup(arena, key), next);
        wf_set(arena, printer->printed, log->job->key, NULL);
        if (step)
            print_piece(printer, job, step,
                        wf_span_of(wf_format(arena, "==> %s\n", wf_text_at(step, "name"))));
        WF_TRY(wf_arena_check(arena, err));
    }
    for (uint64_t offset; !out_lost() && (offset = (uint64_t)next->number) < range.end;) {
        char chunk[64 << 10];
        ssize_t got = pread(log->fd, chunk, (size_t)WF_MIN(range.end - offset, sizeof chunk), (off_t)offset);
        if (got < 0)
            return wf_fail_errno(err, "read %s", log->path);
        if (got == 0)
            break;
        size_t length = piece_length(chunk, (size_t)got);
        print_piece(printer, job, step, (wf_span){chunk, length});
        next->number += (double)length;
    }
    return WF_OK;
}

/* Lists a job's steps, those that still run last. */
static const wf_value *steps_of(wf_arena *arena, const run_view *view, const wf_value *job)
{
    wf_value *steps = wf_array(arena);
    wf_extend(arena, steps, wf_value_get(job, "steps"));
    WF_EACH(open, view->open_steps) {
        if (open->value && wf_number_at(open->value, "job") == wf_number_at(job, "job"))
            wf_push(arena, steps, open->value);
    }
    return steps;
}

static bool is_step_named(const wf_value *step, const char *name)
{
    uint64_t index;
    if (wf_parse_digits(wf_span_of(name), 10, &index) && index &&
        (double)index == wf_number_at(step, "index"))
        return true;
    return *name &&
           (wf_equal_folded(wf_text_at(step, "id"), name) || wf_equal_folded(wf_text_at(step, "name"), name));
}

/* Tells whether --failed and --step select a step. A composite action has failed in a step of its own. */
static bool selects_step(const cli *c, const wf_value *step)
{
    bool is_named = !cli_has(c, "step");
    WF_EACH(name, wf_value_get(c->flags, "step"))
        is_named = is_named || is_step_named(step, wf_value_text(name->value));
    if (!is_named || !cli_has(c, "failed"))
        return is_named;
    return cli_has(c, "step") ? has_result(step, "conclusion", "failure cancelled") : run_view_is_cause(step);
}

static bool selects_job(const log_printer *printer, const wf_value *job)
{
    if (!stored_selects(printer->run, job))
        return false;
    if (!cli_has(printer->c, "failed"))
        return true;
    return !wf_flag_at(job, "call") && (!wf_find(job, "result") || run_view_has_failed(job));
}

/* Prints the selected steps of a job. One that has failed outside its steps has all its log printed. */
static int print_steps(log_printer *printer, const job_log *log, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *job = log->job->value;
    /* What is in the log before the journal is read cannot be a later step's without the journal saying so.
     */
    struct stat info;
    if (fstat(log->fd, &info) < 0)
        return wf_fail_errno(err, "read %s", log->path);
    if (!wf_find(job, "result"))
        WF_TRY(stored_refresh(printer->run, printer->c, err));
    const wf_value *steps = steps_of(&scratch, &printer->run->view, job);
    bool is_any_selected = false;
    WF_EACH(entry, steps) {
        const wf_value *step = entry->value;
        if (!wf_find(step, "log_offset") || !selects_step(printer->c, step))
            continue;
        log_range range = run_view_log_range(job, step);
        if (range.end == UINT64_MAX)
            range.end = (uint64_t)info.st_size;
        WF_TRY(print_range(printer, log, step, range, err));
        is_any_selected = true;
    }
    if (is_any_selected || cli_has(printer->c, "step") || !run_view_has_failed(job))
        return WF_OK;
    return print_range(printer, log, NULL, (log_range){0, UINT64_MAX}, err);
}

static int print_new_output(log_printer *printer, const wf_entry *job, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_FD int fd = -1;
    const char *path;
    WF_TRY(stored_open_log(&fd, &path, &scratch, printer->run, job->value, err));
    job_log log = {.job = job, .path = path, .fd = fd};
    if (fd < 0)
        return WF_OK;
    if (cli_has(printer->c, "failed") || cli_has(printer->c, "step"))
        return print_steps(printer, &log, err);
    return print_range(printer, &log, NULL, (log_range){0, UINT64_MAX}, err);
}

static void explain_missing_log(cli *c, const wf_value *job)
{
    const char *name = wf_text_at(job, "name");
    if (wf_value_get(job, "reused_from"))
        out_notice("%s did not run again; `wfrun logs %s` has its log", name,
                   wf_to_text(&c->arena, wf_value_get(job, "reused_from")));
    else if (wf_find(job, "reason") && !wf_value_count(wf_value_get(job, "steps")))
        out_notice("%s did not run: %s", name, wf_text_at(job, "reason"));
}

/* Counts the jobs that have something to print. */
static size_t count_selected(const log_printer *printer)
{
    size_t count = 0;
    WF_EACH(job, printer->run->view.jobs) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        if (!selects_job(printer, job->value))
            continue;
        bool has_step = !cli_has(printer->c, "step");
        const wf_value *steps = steps_of(&scratch, &printer->run->view, job->value);
        WF_EACH(step, steps)
            has_step =
                has_step || (wf_find(step->value, "log_offset") && selects_step(printer->c, step->value));
        if (has_step)
            count++;
    }
    return count;
}

/* Gives what a list of steps says of one, such as "2 'Unit tests' (unit)". */
static const char *step_title(wf_arena *arena, const wf_value *step)
{
    WF_AUTO_BUF wf_buf title = {0};
    if (wf_find(step, "index"))
        wf_buf_printf(&title, "%.0f ", wf_number_at(step, "index"));
    wf_buf_printf(&title, "'%s'", wf_text_at(step, "name"));
    if (wf_get_text(step, "id"))
        wf_buf_printf(&title, " (%s)", wf_text_at(step, "id"));
    return wf_buf_keep(&title, arena);
}

/* Fails, and lists the steps, if none of the selected jobs has this one. Says so if it has no output because
 * it did not run. */
static int check_step(cli *c, const stored_run *run, const char *name, wf_error *err)
{
    wf_arena *arena = &c->arena;
    wf_value *titles = wf_map(arena);
    const wf_value *unrun = NULL;
    WF_EACH(job, run->view.jobs) {
        const wf_value *steps =
            stored_selects(run, job->value) ? steps_of(arena, &run->view, job->value) : NULL;
        WF_EACH(entry, steps) {
            const wf_value *step = entry->value;
            wf_set(arena, titles, step_title(arena, step), NULL);
            if (is_step_named(step, name) && wf_find(step, "log_offset") && !reuse_text(arena, job->value))
                return WF_OK;
            if (is_step_named(step, name))
                unrun = step;
        }
    }
    if (!unrun)
        return wf_fail(err, WF_ENOTFOUND, "no step '%s' is in %srun %" PRIu64 "; the steps are %s", name,
                       cli_has(c, "job") ? "that job of " : "", run->id, wf_key_list(arena, titles));
    const char *reuse = reuse_text(arena, unrun);
    out_notice("the step '%s' was %s", wf_text_at(unrun, "name"), reuse ? reuse : "not run");
    return WF_OK;
}

/* Says why something that was asked for has printed nothing, and fails if that is a wrong name. */
static int explain_gaps(const log_printer *printer, wf_error *err)
{
    cli *c = printer->c;
    const stored_run *run = printer->run;
    WF_TRY(stored_check_selection(run, err));
    WF_EACH(job, run->view.jobs) {
        if ((cli_has(c, "job") || cli_has(c, "failed")) && selects_job(printer, job->value) &&
            !wf_find(printer->printed, job->key))
            explain_missing_log(c, job->value);
    }
    WF_EACH(name, wf_value_get(c->flags, "step"))
        WF_TRY(check_step(c, run, wf_value_text(name->value), err));
    if (cli_has(c, "failed") && !count_selected(printer))
        out_notice("nothing %shas failed in run %" PRIu64,
                   cli_has(c, "job") || cli_has(c, "step") ? "of that " : "", run->id);
    return WF_OK;
}

static int print_logs(cli *c, stored_run *run, wf_error *err)
{
    log_printer printer = {
        .c = c, .run = run, .offsets = wf_map(&c->arena), .printed = wf_map(&c->arena), .open_line = -1};
    const run_view *view = &run->view;
    for (;;) {
        bool goes_on = cli_has(c, "follow") && wf_streq(wf_text_at(view->run, "result"), "running");
        if (count_selected(&printer) > 1 || (goes_on && !cli_has(c, "job")))
            printer.prefixed = true;
        WF_EACH(job, view->jobs) {
            if (selects_job(&printer, job->value))
                WF_TRY(print_new_output(&printer, job, err));
        }
        out_flush();
        if (!goes_on || out_is_closed())
            return explain_gaps(&printer, err);
        poll(NULL, 0, FOLLOW_MS);
        WF_TRY(stored_refresh(run, c, err));
    }
}

int cli_logs(cli *c)
{
    return stored_command(c, print_logs);
}

/* wfrun logs. */
#include "base/file.h"
#include "cli/console/console.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

#include <poll.h>
#include <unistd.h>

enum { FOLLOW_MS = 100 };

/* How far the logs have been printed. */
typedef struct log_printer {
    cli *c;
    stored_run *run;
    wf_value *offsets; /* job's number -> bytes printed */
    bool prefixed;     /* each line starts with its job's name */
    int open_line;     /* as console_print_lines takes it */
} log_printer;

static void print_piece(log_printer *printer, const wf_value *job, wf_span text)
{
    if (printer->c->json) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        wf_value *piece = wf_object(&scratch);
        wf_set(&scratch, piece, "job", wf_value_get(job, "job"));
        wf_set(&scratch, piece, "id", wf_value_get(job, "id"));
        wf_set(&scratch, piece, "name", wf_value_get(job, "name"));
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

/* Prints what a job's log has gained since the last call. */
static int print_new_output(log_printer *printer, const wf_entry *job, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *path;
    WF_AUTO_FD int fd = -1;
    WF_TRY(stored_open_log(&fd, &path, &scratch, printer->run, job->value, err));
    if (fd < 0)
        return WF_OK;
    off_t start = (off_t)wf_number_at(printer->offsets, job->key);
    off_t offset = start;
    while (!out_lost()) {
        char chunk[64 << 10];
        ssize_t got = pread(fd, chunk, sizeof chunk, offset);
        if (got < 0)
            return wf_fail_errno(err, "read %s", path);
        if (got == 0)
            break;
        size_t length = piece_length(chunk, (size_t)got);
        print_piece(printer, job->value, (wf_span){chunk, length});
        offset += (off_t)length;
    }
    if (offset > start)
        wf_set_number(&printer->c->arena, printer->offsets, job->key, (double)offset);
    return WF_OK;
}

static void explain_missing_log(cli *c, const wf_value *job)
{
    const char *name = wf_text_at(job, "name");
    if (wf_value_get(job, "reused_from"))
        out_notice("%s did not run again; `wfrun logs %s` has its log", name,
                   wf_to_text(&c->arena, wf_value_get(job, "reused_from")));
    else if (wf_find(job, "reason"))
        out_notice("%s did not run: %s", name, wf_text_at(job, "reason"));
}

static size_t count_selected(const stored_run *run)
{
    size_t count = 0;
    WF_EACH(job, run->view.jobs) {
        if (stored_selects(run, job->value))
            count++;
    }
    return count;
}

static int print_logs(cli *c, stored_run *run, wf_error *err)
{
    log_printer printer = {.c = c, .run = run, .offsets = wf_map(&c->arena), .open_line = -1};
    const run_view *view = &run->view;
    for (;;) {
        bool goes_on = cli_has(c, "follow") && wf_streq(wf_text_at(view->run, "result"), "running");
        if (count_selected(run) > 1 || (goes_on && !cli_has(c, "job")))
            printer.prefixed = true;
        WF_EACH(job, view->jobs) {
            if (stored_selects(run, job->value))
                WF_TRY(print_new_output(&printer, job, err));
        }
        out_flush();
        if (!goes_on || out_is_closed())
            break;
        poll(NULL, 0, FOLLOW_MS);
        WF_TRY(stored_refresh(run, c, err));
    }
    WF_EACH(job, view->jobs) {
        if (cli_has(c, "job") && stored_selects(run, job->value) && !wf_find(printer.offsets, job->key))
            explain_missing_log(c, job->value);
    }
    if ((cli_has(c, "job") || cli_has(c, "matrix")) && !count_selected(run))
        return stored_no_job(c, view, err);
    return WF_OK;
}

int cli_logs(cli *c)
{
    return stored_command(c, print_logs);
}

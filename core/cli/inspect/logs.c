/* wfrun logs. */
#include "base/file.h"
#include "cli/console/console.h"
#include "cli/console/output.h"
#include "cli/inspect/stored.h"

#include <poll.h>
#include <unistd.h>

enum { FOLLOW_MS = 100 };

typedef struct printer {
    cli *c;
    stored_run *run;
    wf_value *offsets; /* by job */
    bool prefixed;
    int open_line;
} printer;

static void print_piece(printer *p, const wf_value *job, wf_span text)
{
    if (p->c->json) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        wf_value *piece = wf_object(&scratch);
        wf_set(&scratch, piece, "job", wf_value_get(job, "job"));
        wf_set(&scratch, piece, "id", wf_value_get(job, "id"));
        wf_set(&scratch, piece, "name", wf_value_get(job, "name"));
        wf_set(&scratch, piece, "text", wf_string_copy(&scratch, text));
        out_json(piece, 0);
    } else if (p->prefixed) {
        console_print_lines((int)wf_number_at(job, "job"), wf_text_at(job, "name"), 0, text, &p->open_line);
    } else {
        out_text(text);
    }
}

static int print_news(printer *p, const wf_entry *job, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *path;
    WF_AUTO_FD int fd = -1;
    WF_TRY(stored_open_log(&fd, &path, &scratch, p->run, job->value, err));
    if (fd < 0)
        return WF_OK;
    off_t start = (off_t)wf_number_at(p->offsets, job->key), offset = start;
    char chunk[64 << 10];
    for (ssize_t got; !out_lost() && (got = pread(fd, chunk, sizeof chunk, offset)); offset += got) {
        if (got < 0)
            return wf_fail_errno(err, "read %s", path);
        /* A piece ends with a line where it can, and else with a character. */
        const char *newline = memrchr(chunk, '\n', (size_t)got);
        for (int back = 0; !newline && back < 4 && got > 4096 && chunk[got - 1] & 0x80; back++)
            if ((chunk[--got] & 0xc0) == 0xc0)
                break;
        got = newline ? newline + 1 - chunk : got;
        print_piece(p, job->value, (wf_span){chunk, (size_t)got});
    }
    if (offset > start)
        wf_set_number(&p->c->arena, p->offsets, job->key, (double)offset);
    return WF_OK;
}

static void explain_silence(cli *c, const wf_value *job)
{
    const char *name = wf_text_at(job, "name");
    if (wf_value_get(job, "reused_from"))
        out_fail(0, "%s did not run again; `wfrun logs %s` has its log", name,
                 wf_to_text(&c->arena, wf_value_get(job, "reused_from")));
    else if (wf_find(job, "reason"))
        out_fail(0, "%s did not run: %s", name, wf_text_at(job, "reason"));
}

static int print_logs(cli *c, stored_run *run, wf_error *err)
{
    printer p = {c, run, wf_map(&c->arena), false, -1};
    const run_view *r = &run->view;
    for (;;) {
        bool goes_on = cli_has(c, "follow") && wf_streq(wf_text_at(r->run, "result"), "running");
        size_t selected = 0;
        WF_EACH(job, r->jobs)
            selected += stored_selects(run, job->value);
        p.prefixed = selected > 1 || (goes_on && !cli_has(c, "job")) || p.prefixed;
        WF_EACH(job, r->jobs) {
            if (stored_selects(run, job->value))
                WF_TRY(print_news(&p, job, err));
        }
        out_flush();
        if (!goes_on || out_is_closed())
            break;
        poll(NULL, 0, FOLLOW_MS);
        WF_TRY(stored_refresh(run, c, err));
    }
    bool any = false;
    WF_EACH(job, r->jobs) {
        bool selected = stored_selects(run, job->value);
        any |= selected;
        if (selected && cli_has(c, "job") && !wf_find(p.offsets, job->key))
            explain_silence(c, job->value);
    }
    return any || (!cli_has(c, "job") && !cli_has(c, "matrix")) ? WF_OK : stored_no_job(c, r, err);
}

int cli_logs(cli *c)
{
    return stored_command(c, print_logs);
}

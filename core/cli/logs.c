/* wfrun logs. */
#include "base/file.h"
#include "cli/console.h"
#include "cli/output.h"
#include "cli/stored.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { FOLLOW_MS = 100 };

static bool is_named(const cli *c, const wf_value *job)
{
    const char *id = wf_text_at(job, "id");
    WF_EACH(entry, wf_value_get(c->flags, "job")) {
        wf_span wanted = wf_value_span(entry->value);
        bool inside = strlen(id) > wanted.len && id[wanted.len] == '/' &&
                      wf_compare_folded((wf_span){id, wanted.len}, wanted) == 0;
        if (inside || wf_equal_folded(id, wanted.ptr) || wf_equal_folded(wf_text_at(job, "name"), wanted.ptr))
            return true;
    }
    return !cli_has(c, "job");
}

/* Each key must have one of the values that are given for it. */
static bool has_values(const cli *c, const wf_value *job)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *matched = wf_object(&scratch);
    WF_EACH(entry, wf_value_get(c->flags, "matrix")) {
        const char *pair = wf_value_text(entry->value);
        size_t length = strcspn(pair, "=:");
        const char *key = wf_strndup(&scratch, pair, length);
        bool equal = false;
        WF_EACH(value, wf_value_get(job, "matrix"))
            equal |= pair[length] && wf_equal_folded(value->key, key) &&
                     wf_equal_folded(wf_to_text(&scratch, value->value), pair + length + 1);
        wf_set(&scratch, matched, key, wf_bool(equal || wf_flag_at(matched, key)));
    }
    WF_EACH(key, matched) {
        if (!wf_value_truthy(key->value))
            return false;
    }
    return true;
}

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
    const char *path = wf_format(&scratch, "%s/logs/%s.log", p->run->folder, job->key);
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) /* a job that was skipped, or is only starting, has none */
        return errno == ENOENT && !wf_value_count(wf_value_get(job->value, "steps"))
                   ? WF_OK
                   : wf_fail_errno(err, "read %s", path);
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

static int explain_nothing(cli *c, const report *r, wf_error *err)
{
    wf_value *ids = wf_object(&c->arena);
    WF_AUTO_BUF wf_buf all = {0};
    WF_EACH(job, r->jobs)
        wf_set(&c->arena, ids, wf_text_at(job->value, "id"), NULL);
    WF_EACH(id, ids)
        wf_buf_printf(&all, "%s%s", all.len ? ", " : "", id->key);
    return wf_fail(err, WF_ENOTFOUND, "no job of run %.0f matches (it has %s)", wf_number_at(r->run, "run"),
                   all.len ? all.ptr : "none");
}

static int print_logs(cli *c, stored_run *run, wf_error *err)
{
    printer p = {c, run, wf_map(&c->arena), false, -1};
    const report *r = &run->report;
    for (;;) {
        bool goes_on = cli_has(c, "follow") && wf_streq(wf_text_at(r->run, "result"), "running");
        size_t selected = 0;
        WF_EACH(job, r->jobs)
            selected += is_named(c, job->value) && has_values(c, job->value);
        p.prefixed = selected > 1 || (goes_on && !cli_has(c, "job")) || p.prefixed;
        WF_EACH(job, r->jobs) {
            if (is_named(c, job->value) && has_values(c, job->value))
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
        bool selected = is_named(c, job->value) && has_values(c, job->value);
        any |= selected;
        if (selected && cli_has(c, "job") && !wf_find(p.offsets, job->key) && wf_find(job->value, "reason"))
            out_fail(0, "%s did not run: %s", wf_text_at(job->value, "name"),
                     wf_text_at(job->value, "reason"));
    }
    return any || (!cli_has(c, "job") && !cli_has(c, "matrix")) ? WF_OK : explain_nothing(c, r, err);
}

int cli_logs(cli *c)
{
    return stored_command(c, print_logs);
}

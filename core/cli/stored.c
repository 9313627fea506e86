#include "cli/stored.h"

#include "api/engine.h"
#include "base/json.h"
#include "cli/output.h"

#include <errno.h>
#include <unistd.h>

static int add_events(stored_run *run, wf_error *err)
{
    const char *last = memrchr(wf_buf_text(&run->partial), '\n', run->partial.len);
    size_t whole = last ? (size_t)(last - run->partial.ptr) + 1 : 0;
    for (wf_span rest = {run->partial.ptr, whole}, line; wf_split(&rest, '\n', &line);) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        const wf_value *event;
        if (wf_json_parse(&event, &scratch, line, WF_JSON_EXACT_KEYS, err) < 0)
            return wf_wrap(err, "%s/events.jsonl is damaged", run->folder);
        report_add(&run->report, event);
    }
    wf_buf_drop(&run->partial, whole);
    return wf_buf_check(&run->partial, err);
}

int stored_refresh(stored_run *run, cli *c, wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *record;
    WF_TRY(wf_store_read_run(&record, &scratch, &c->engine->store, run->id, err));
    char chunk[64 << 10];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(run->journal, chunk, sizeof chunk)));) {
        if (got < 0)
            return wf_fail_errno(err, "read the events in %s", run->folder);
        wf_buf_add(&run->partial, chunk, (size_t)got);
        WF_TRY(add_events(run, err));
    }
    report *r = &run->report;
    if (!wf_streq(wf_text_at(r->run, "result"), wf_text_at(record, "result")))
        wf_set(&r->arena, r->run, "result", wf_value_copy(&r->arena, wf_value_get(record, "result")));
    return wf_arena_check(&r->arena, err);
}

static int stored_open(stored_run *run, cli *c, wf_error *err)
{
    const wf_store *store = &c->engine->store;
    const char *named = cli_operand(c, 0);
    const wf_value *record;
    *run = (stored_run){.journal = -1};
    report_init(&run->report);
    WF_TRY(wf_store_open(store, false, err));
    if (!named || wf_streq(named, "latest"))
        WF_TRY(wf_store_latest(&run->id, store, c->root, err));
    else if (!wf_parse_digits(wf_span_of(named), 10, &run->id))
        return wf_fail(err, WF_EINVAL, "'%s' is not a run's number; `wfrun runs` lists them", named);
    WF_TRY(wf_store_read_run(&record, &c->arena, store, run->id, err));
    wf_set(&run->report.arena, run->report.run, "started", wf_value_get(record, "started"));
    run->folder = wf_store_path(&c->arena, store, "runs", run->id);
    if ((run->journal = open(wf_path_join(&c->arena, run->folder, "events.jsonl"), O_RDONLY | O_CLOEXEC)) < 0)
        return wf_fail_errno(err, "read the events in %s", run->folder);
    return stored_refresh(run, c, err);
}

static void stored_close(stored_run *run)
{
    wf_close(&run->journal);
    wf_buf_free(&run->partial);
    report_free(&run->report);
}

int stored_command(cli *c, int (*body)(cli *c, stored_run *run, wf_error *err))
{
    stored_run run;
    wf_error err;
    int status = stored_open(&run, c, &err);
    if (status == 0)
        status = body(c, &run, &err);
    stored_close(&run);
    return status < 0 ? out_fail(status == WF_ESYSTEM ? EXIT_FAILED : EXIT_UNUSABLE, "%s", err.message) : 0;
}

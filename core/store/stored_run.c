#include "store/stored_run.h"

#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void take_event(wf_arena *arena, wf_value *cells, wf_value *remotes, wf_value *notices,
                       const wf_value *event)
{
    const char *type = wf_text_at(event, "type");
    bool is_own = wf_word_in(type, "job.start job.end");
    if (wf_streq(type, "remote"))
        wf_push(arena, remotes, wf_value_copy(arena, event));
    if (wf_streq(type, "notice"))
        wf_push(arena, notices, wf_value_copy(arena, event));
    if (!wf_find(event, "job") || (!is_own && !wf_word_in(type, "artifact warning container")))
        return;
    event = wf_value_copy(arena, event);
    const char *number = wf_to_text(arena, wf_value_get(event, "job"));
    wf_value *cell = (wf_value *)wf_value_get(cells, number);
    if (!cell) {
        wf_set(arena, cells, number, cell = wf_object(arena));
        wf_set(arena, cell, "events", wf_array(arena));
    }
    wf_value *events = (wf_value *)wf_value_get(cell, "events");
    if (is_own)
        wf_extend(arena, cell, event);
    else
        wf_push(arena, events, event);
    wf_set(arena, cell, "events", events); /* a bundle's event may have any key */
}

/* A killed run's last line may be cut. */
static int read_events(wf_stored_run *run, wf_arena *arena, FILE *journal, wf_error *err)
{
    wf_value *cells = wf_map(arena), *remotes = wf_array(arena), *notices = wf_array(arena);
    char *line = NULL;
    size_t size = 0;
    int status = WF_OK;
    for (ssize_t length;
         status == 0 && (length = getline(&line, &size, journal)) > 0 && line[length - 1] == '\n';) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        const wf_value *event;
        if ((status = wf_json_parse(&event, &scratch, (wf_span){line, (size_t)length}, WF_JSON_EXACT_KEYS,
                                    err)) == 0)
            take_event(arena, cells, remotes, notices, event);
    }
    free(line);
    run->cells = cells;
    run->remotes = remotes;
    run->notices = notices;
    if (status < 0)
        return wf_wrap(err, "%s/events.jsonl is damaged", run->folder);
    return ferror(journal) ? wf_fail_errno(err, "read the events in %s", run->folder)
                           : wf_arena_check(arena, err);
}

int wf_stored_run_read(wf_stored_run *out, wf_arena *arena, const wf_store *store, uint64_t id, wf_error *err)
{
    *out = (wf_stored_run){id, wf_store_path(arena, store, "runs", id)};
    WF_TRY(wf_store_read_run(&out->record, arena, store, id, err));
    if (wf_streq(wf_text_at(out->record, "result"), "running"))
        return wf_fail(err, WF_EINVAL,
                       "run %" PRIu64 " is still going on; `wfrun logs %" PRIu64 " --follow` waits for it",
                       id, id);
    if (wf_streq(wf_text_at(out->record, "result"), "skipped"))
        return wf_fail(err, WF_EINVAL, "run %" PRIu64 " was skipped (%s); `wfrun runs` lists the others", id,
                       wf_text_at(out->record, "reason"));
    const char *imported = wf_path_join(arena, out->folder, WF_IMPORTED);
    if (wf_exists(imported))
        WF_TRY(wf_json_load(&out->imported, arena, imported, err));
    FILE *journal = fopen(wf_path_join(arena, out->folder, "events.jsonl"), "re");
    if (!journal)
        return wf_fail_errno(err, "read the events in %s", out->folder);
    int status = read_events(out, arena, journal, err);
    fclose(journal);
    return status;
}

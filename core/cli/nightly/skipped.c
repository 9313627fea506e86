/* Stores a night that does not run, so that `wfrun runs` lists it. */
#include "cli/nightly/internal.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "events/events.h"
#include "store/journal.h"

static int store_skipped(night *tonight, const wf_record *record, const char *commit, const char *reason,
                         wf_error *err)
{
    wf_arena *arena = &tonight->c->arena;
    wf_value *about = wf_object(arena);
    wf_value *stored = wf_object(arena);
    const char *event_name = wf_get_text(wf_value_get(tonight->history, "green"), "event");
    if (cli_has(tonight->c, "event"))
        event_name = cli_value(tonight->c, "event");
    wf_set_text(arena, about, "workflow", tonight->file);
    wf_set_text(arena, about, "file", tonight->file);
    wf_set_text(arena, about, "event", event_name);
    wf_set_text(arena, about, "commit", commit);
    wf_set_text(arena, about, "result", "skipped");
    wf_set_text(arena, about, "reason", reason);
    wf_set_number(arena, stored, "format", WF_STORE_FORMAT);
    wf_set_number(arena, stored, "id", (double)record->id);
    wf_set_number(arena, stored, "started", (double)wf_wall_time());
    wf_set_text(arena, stored, "root", tonight->c->root);
    wf_extend(arena, stored, about);
    wf_value *event = wf_event(arena, "run.end");
    wf_set_number(arena, event, "run", (double)record->id);
    wf_extend(arena, event, about);
    wf_value *events = wf_array(arena);
    wf_push(arena, events, event);
    WF_TRY(wf_journal_write(record->folder, events, err));
    if (tonight->c->json)
        out_write(wf_span_of(wf_format(arena, "%s\n", wf_json_text(arena, event, 0))));
    else if (!tonight->is_cron)
        out_printf("Run %.0f was skipped: %s\n", (double)record->id, reason);
    return wf_record_save(record, wf_engine_store(tonight->c->engine), stored, err);
}

int night_skip(night *tonight, const char *commit, const char *reason, wf_error *err)
{
    const wf_engine *engine = tonight->c->engine;
    wf_record record = {.lock = -1};
    int status =
        wf_record_begin(&record, &tonight->c->arena, wf_engine_store(engine), wf_engine_root(engine), err);
    if (status == 0)
        status = store_skipped(tonight, &record, commit, reason, err);
    wf_record_end(&record, wf_engine_store(engine));
    WF_TRY(status);
    return wf_collect_if_due(wf_engine_store(engine), &wf_engine_settings(engine)->bounds, record.id, 0, err);
}

#include "store/stored_run.h"

#include "base/json.h"
#include "net/hashed_file.h"
#include "store/journal.h"

#include <inttypes.h>

typedef struct sorted_events {
    wf_arena *arena;
    wf_value *cells, *remotes, *notices;
} sorted_events;

/* Adds the names that a step.end event has of its tests to those of its cell. */
static void take_tests(const sorted_events *sorted, const wf_value *event)
{
    wf_arena *arena = sorted->arena;
    const wf_value *tests = wf_value_get(event, "tests");
    wf_value *cell = (wf_value *)wf_value_get(sorted->cells, wf_to_text(arena, wf_value_get(event, "job")));
    wf_value *names = wf_array(arena);
    wf_extend(arena, names, wf_value_get(cell, "known_tests"));
    WF_EACH(test, wf_value_get(tests, "flaky"))
        wf_push(arena, names, wf_value_copy(arena, test->value));
    WF_EACH(test, wf_value_get(tests, "failures"))
        wf_push(arena, names, wf_value_copy(arena, wf_value_get(test->value, "name")));
    WF_EACH(test, wf_value_get(tests, "named"))
        wf_push(arena, names, wf_value_copy(arena, wf_value_get(test->value, "name")));
    wf_set(arena, cell, "known_tests", names);
}

static void take_event(const wf_value *event, void *user)
{
    const sorted_events *sorted = user;
    wf_arena *arena = sorted->arena;
    const char *type = wf_text_at(event, "type");
    bool is_start_or_end = wf_word_in(type, "job.start job.end");
    if (wf_streq(type, "remote"))
        wf_push(arena, sorted->remotes, wf_value_copy(arena, event));
    if (wf_streq(type, "notice"))
        wf_push(arena, sorted->notices, wf_value_copy(arena, event));
    if (wf_streq(type, "step.end") && wf_find(event, "tests"))
        take_tests(sorted, event);
    if (!wf_find(event, "job") ||
        (!is_start_or_end && !wf_word_in(type, "artifact artifact.delete warning container github.write")))
        return;
    event = wf_value_copy(arena, event);
    const char *number = wf_to_text(arena, wf_value_get(event, "job"));
    wf_value *cell = (wf_value *)wf_value_get(sorted->cells, number);
    if (!cell) {
        cell = wf_object(arena);
        wf_set(arena, sorted->cells, number, cell);
        wf_set(arena, cell, "events", wf_array(arena));
    }
    wf_value *events = (wf_value *)wf_value_get(cell, "events");
    if (is_start_or_end)
        wf_extend(arena, cell, event);
    else
        wf_push(arena, events, event);
    wf_set(arena, cell, "events", events); /* a bundle's event may have any key */
}

static int read_events(wf_stored_run *run, wf_arena *arena, wf_error *err)
{
    sorted_events sorted = {
        .arena = arena, .cells = wf_map(arena), .remotes = wf_array(arena), .notices = wf_array(arena)};
    run->cells = sorted.cells;
    run->remotes = sorted.remotes;
    run->notices = sorted.notices;
    wf_journal_reader journal;
    WF_TRY(wf_journal_open(&journal, run->folder, err));
    int status = wf_journal_read(&journal, take_event, &sorted, err);
    wf_journal_close(&journal);
    WF_TRY(status);
    return wf_arena_check(arena, err);
}

int wf_stored_run_read(wf_stored_run *out, wf_arena *arena, const wf_store *store, uint64_t id, wf_error *err)
{
    *out = (wf_stored_run){.id = id, .folder = wf_store_path(arena, store, "runs", id)};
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
    return read_events(out, arena, err);
}

const char *wf_test_names_path(wf_arena *arena, const char *folder, int job)
{
    return wf_format(arena, "%s/tests/%d", folder, job);
}

int wf_stored_run_link_asset(const wf_stored_run *run, const wf_value *event, const char *to, wf_error *err)
{
    const char *digest = wf_value_text(wf_dig(event, "details.sha256"));
    if (!wf_is_sha256(digest))
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *from = wf_format(&arena, "%s/" WF_ASSETS_FOLDER "/%s", run->folder, digest);
    const char *folder = wf_path_join(&arena, to, WF_ASSETS_FOLDER);
    const char *path = wf_path_join(&arena, folder, digest);
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_make_folders(folder, 0700, err));
    return wf_link_tree(from, path, err);
}

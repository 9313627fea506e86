#include "api/internal.h"

#include <inttypes.h>

int wf_request_use_earlier_source(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_session *session = request->session;
    const wf_stored_run *earlier = request->rerun_options->earlier;
    wf_session_source(session)->snapshot = request->config.snapshot =
        wf_value_get(earlier->record, "snapshot");
    request->config.stale_ref = wf_get_text(earlier->record, "stale_ref");
    wf_session_source(session)->stored = wf_path_join(arena, earlier->folder, "files");
    request->config.cache_folder = wf_store_cache(
        arena, &request->config.store, wf_get_text(request->config.snapshot, "origin"), request->config.root);
    if (!wf_is_folder(wf_text_at(request->config.snapshot, "objects")))
        return wf_fail(err, WF_ENOTFOUND,
                       "the source of run %" PRIu64 " is gone; --current takes the working tree",
                       earlier->id);
    request->github = (wf_value *)wf_ignoring_case(arena, wf_value_get(earlier->record, "github"));
    wf_remotes_pin(session, earlier->remotes);
    return wf_store_open(&request->config.store, true, err);
}

static const wf_value *without_tokens(wf_arena *arena, const wf_value *env)
{
    wf_value *kept = wf_map(arena);
    WF_EACH(entry, env) {
        if (!wf_word_in(entry->key, "GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN"))
            wf_set(arena, kept, entry->key, entry->value);
    }
    return kept;
}

/* The store may have been collected, if the run has gone on with the user's own source. */
static void take_carried(wf_request *request, const wf_value *imported)
{
    wf_arena *arena = &request->arena;
    const char *store = wf_text_at(imported, "store");
    if (!wf_is_folder(store))
        return;
    request->config.carried_images = wf_path_join(arena, store, "images");
    wf_remotes_set_carried(request->remotes, wf_value_get(imported, "repositories"));
    if (wf_streq(wf_text_at(request->config.snapshot, "objects"), store)) {
        wf_remotes_mirrors(request->remotes)->root = wf_get_text(request->config.snapshot, "root");
        return;
    }
    wf_value *snapshot = wf_object_clone(arena, request->config.snapshot), *carried = wf_object(arena);
    wf_set_text(arena, carried, "objects", store);
    wf_set(arena, snapshot, "carried", carried); /* so that jobs may read it */
    request->config.snapshot = snapshot;
}

int wf_request_guard(wf_request *request, const wf_value *imported, wf_error *err)
{
    wf_arena *arena = &request->arena;
    if (!imported)
        return WF_OK;
    wf_value *outside_env = (wf_value *)without_tokens(arena, request->config.machine_env);
    request->config.machine_env = without_tokens(arena, request->config.machine_env);
    wf_extend(arena, outside_env, request->config.given_env);
    request->config.outside_env = outside_env;
    take_carried(request, imported);
    request->config.input.approval.jobs =
        request->rerun_options->asked; /* someone else chose the stored selection */
    if (!wf_flag_at(imported, "trusted")) {
        uint64_t first = (uint64_t)wf_number_at(imported, "run");
        request->loader.is_guarded = true;
        request->config.cache_tiers = NULL;
        request->config.cache_folder =
            wf_store_cache(arena, &request->config.store, NULL, wf_format(arena, "imported %" PRIu64, first));
        request->config.tools_parent = wf_store_path(arena, &request->config.store, "work", first);
    }
    return wf_arena_check(arena, err);
}

void wf_request_number_attempt(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_stored_run *earlier = request->rerun_options->earlier;
    const wf_value *first = wf_value_get(earlier->record, "github"),
                   *ids = wf_store_run_ids(arena, &request->config.store);
    double attempt = wf_to_number(wf_value_get(first, "run_attempt"));
    WF_EACH(id, ids) { /* the newest attempt has the highest number */
        WF_AUTO_ARENA wf_arena scratch = {0};
        const wf_value *record;
        wf_error ignored;
        if (id->value->number <= (double)earlier->id)
            break;
        int status = wf_store_read_run(&record, &scratch, &request->config.store, (uint64_t)id->value->number,
                                       &ignored);
        if (status == WF_ESYSTEM) /* or the attempt's number could be given twice */
            wf_note_resource_error(arena);
        if (status == 0 &&
            wf_streq(wf_value_text(wf_dig(record, "github.run_id")), wf_text_at(first, "run_id"))) {
            attempt = WF_MAX(attempt, wf_to_number(wf_dig(record, "github.run_attempt")));
            break;
        }
    }
    wf_set(arena, request->github, "run_id", wf_value_get(first, "run_id"));
    wf_set(arena, request->github, "run_number", wf_value_get(first, "run_number"));
    wf_set_text(arena, request->github, "run_attempt", wf_format(arena, "%.0f", attempt + 1));
}

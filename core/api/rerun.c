#include "api/rerun.h"

#include <inttypes.h>

int wf_request_use_earlier_source(wf_request *request, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_setup *setup = &request->setup;
    const wf_stored_run *earlier = setup->rerun->options.earlier;
    setup->source.snapshot = setup->snapshot = wf_value_get(earlier->record, "snapshot");
    setup->stale_ref = wf_get_text(earlier->record, "stale_ref");
    setup->source.stored = wf_path_join(arena, earlier->folder, "files");
    setup->cache_folder =
        wf_store_cache(arena, &setup->store, wf_get_text(setup->snapshot, "origin"), setup->root);
    if (!wf_is_folder(wf_text_at(setup->snapshot, "objects")))
        return wf_fail(err, WF_ENOTFOUND,
                       "the source of run %" PRIu64 " is gone; --current takes the working tree",
                       earlier->id);
    request->github = (wf_value *)wf_ignoring_case(arena, wf_value_get(earlier->record, "github"));
    wf_remotes_pin(setup, earlier->remotes);
    return wf_store_open(&setup->store, true, err);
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
    wf_setup *setup = &request->setup;
    const char *store = wf_text_at(imported, "store");
    if (!wf_is_folder(store))
        return;
    setup->carried_images = wf_path_join(arena, store, "images");
    request->remotes.carried = wf_value_get(imported, "repositories");
    if (wf_streq(wf_text_at(setup->snapshot, "objects"), store)) {
        request->remotes.mirrors.root = wf_get_text(setup->snapshot, "root");
        return;
    }
    wf_value *snapshot = wf_object_clone(arena, setup->snapshot), *carried = wf_object(arena);
    wf_set_text(arena, carried, "objects", store);
    wf_set(arena, snapshot, "carried", carried); /* so that jobs may read it */
    setup->snapshot = snapshot;
}

int wf_request_guard(wf_request *request, const wf_value *imported, wf_error *err)
{
    wf_arena *arena = &request->arena;
    wf_setup *setup = &request->setup;
    if (!imported)
        return WF_OK;
    wf_value *outside_env = (wf_value *)without_tokens(arena, setup->machine_env);
    setup->machine_env = without_tokens(arena, setup->machine_env);
    wf_extend(arena, outside_env, setup->given_env);
    setup->outside_env = outside_env;
    take_carried(request, imported);
    setup->input.approval.jobs = setup->rerun->options.asked; /* someone else chose the stored selection */
    if (!wf_flag_at(imported, "trusted")) {
        uint64_t first = (uint64_t)wf_number_at(imported, "run");
        request->loader.is_guarded = true;
        setup->cache_tiers = NULL;
        setup->cache_folder =
            wf_store_cache(arena, &setup->store, NULL, wf_format(arena, "imported %" PRIu64, first));
        setup->tools_parent = wf_store_path(arena, &setup->store, "work", first);
    }
    return wf_arena_check(arena, err);
}

void wf_request_number_attempt(wf_request *request)
{
    wf_arena *arena = &request->arena;
    const wf_stored_run *earlier = request->setup.rerun->options.earlier;
    const wf_value *first = wf_value_get(earlier->record, "github"),
                   *ids = wf_store_run_ids(arena, &request->setup.store);
    double attempt = wf_to_number(wf_value_get(first, "run_attempt"));
    WF_EACH(id, ids) { /* the newest attempt has the highest number */
        WF_AUTO_ARENA wf_arena scratch = {0};
        const wf_value *record;
        wf_error ignored;
        if (id->value->number <= (double)earlier->id)
            break;
        int status = wf_store_read_run(&record, &scratch, &request->setup.store, (uint64_t)id->value->number,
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

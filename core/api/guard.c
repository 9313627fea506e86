/* Keeps a run that came from a bundle or from GitHub away from the user's tokens, caches and tools. */
#include "api/internal.h"

#include <inttypes.h>

static wf_value *without_tokens(wf_arena *arena, const wf_value *env)
{
    wf_value *kept = wf_map(arena);
    WF_EACH(entry, env) {
        if (!wf_word_in(entry->key, "GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN"))
            wf_set(arena, kept, entry->key, entry->value);
    }
    return kept;
}

/* Lets the run use the images and repositories that came in its bundle. They may have been collected, if the
 * run has gone on with the user's own source. */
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
    wf_value *snapshot = wf_object_clone(arena, request->config.snapshot);
    wf_value *carried = wf_object(arena);
    wf_set_text(arena, carried, "objects", store);
    wf_set(arena, snapshot, "carried", carried); /* so that jobs may read it */
    request->config.snapshot = snapshot;
}

int wf_request_guard(wf_request *request, const wf_value *imported, wf_error *err)
{
    wf_arena *arena = &request->arena;
    if (!imported)
        return WF_OK;
    wf_value *outside_env = without_tokens(arena, request->config.machine_env);
    request->config.machine_env = without_tokens(arena, request->config.machine_env);
    wf_extend(arena, outside_env, request->config.given_env);
    request->config.outside_env = outside_env;
    take_carried(request, imported);
    /* Someone else chose the stored selection, so it approves no deployment. */
    request->config.input.approval.jobs = request->rerun_options->asked;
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

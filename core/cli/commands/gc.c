/* wfrun gc. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "history/history.h"
#include "image/images.h"

static void print_json(wf_arena *arena, const wf_collection *removed, size_t images)
{
    wf_value *result = wf_object(arena);
    wf_set_number(arena, result, "runs", (double)removed->runs);
    wf_set_number(arena, result, "job_folders", (double)removed->folders);
    wf_set_number(arena, result, "cache_entries", (double)removed->cache_entries);
    wf_set_number(arena, result, "images", (double)images);
    wf_set_number(arena, result, "bytes", (double)removed->freed);
    out_json(result, WF_JSON_INDENT);
}

static void print_sentence(wf_arena *arena, const wf_collection *removed, size_t images)
{
    const char *and_images = "";
    if (images)
        and_images = wf_format(arena, ", %s", out_plural(arena, (double)images, "image"));
    out_printf("Removed %s, %s%s and %s: %s.\n", out_plural(arena, (double)removed->runs, "run"),
               out_plural(arena, (double)removed->folders, "job folder"), and_images,
               out_plural(arena, (double)removed->cache_entries, "cache"),
               out_size(arena, (double)removed->freed));
}

int cli_gc(cli *c)
{
    const wf_store *store = wf_engine_store(c->engine);
    wf_error err;
    if (wf_store_open(store, false, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    wf_collection collection = {.job_folders = true}; /* bounds of zero keep nothing */
    if (!cli_has(c, "all"))
        collection.bounds = wf_engine_settings(c->engine)->bounds;
    int status = wf_collect(store, &collection, &err);

    /* The history and the images are collected even after a failure, but only the first error is reported. */
    wf_images images = {.folder = wf_path_join(&c->arena, store->cache, "images")};
    wf_image_sweep sweep = {.all = cli_has(c, "all")};
    wf_error ignored;
    wf_history history = wf_history_of(&c->arena, store, "");
    if (wf_history_collect(&history, collection.bounds.history_bytes, &collection.freed,
                           status < 0 ? &ignored : &err) < 0)
        status = err.code;
    if (wf_images_collect(&images, &sweep, status < 0 ? &ignored : &err) < 0)
        status = err.code;
    collection.freed += sweep.freed;

    if (c->json)
        print_json(&c->arena, &collection, sweep.images);
    else
        print_sentence(&c->arena, &collection, sweep.images);
    if (status < 0)
        return out_fail(EXIT_FAILED, "%s", err.message);
    return 0;
}

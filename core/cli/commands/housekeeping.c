/* wfrun cache and gc. */
#include "api/private.h"
#include "base/json.h"
#include "cache/cache.h"
#include "cli/cli.h"
#include "cli/console/output.h"
#include "git/repo_info.h"
#include "image/images.h"

int cli_cache_folder(const char **out, cli *c, wf_error *err)
{
    wf_value *facts = NULL;
    if (wf_engine_is_repository(c->engine))
        WF_TRY(wf_git_repo_info(&facts, &c->arena, c->root, NULL, err));
    *out = wf_store_cache(&c->arena, wf_engine_store(c->engine), wf_get_text(facts, "origin"), c->root);
    return WF_OK;
}

static int find_entries(wf_value *entries, cli *c, wf_error *err)
{
    wf_arena *arena = &c->arena;
    const wf_store *store = wf_engine_store(c->engine);
    const char *root = wf_path_join(arena, store->cache, "cache");

    WF_TRY(wf_store_open(store, false, err));
    if (cli_has(c, "all")) {
        const wf_value *names = wf_names_in(arena, root);
        WF_EACH(name, names)
            wf_extend(arena, entries,
                      wf_cache_list(arena, wf_path_join(arena, root, wf_value_text(name->value))));
        return wf_arena_check(arena, err);
    }
    const char *folder;
    WF_TRY(cli_cache_folder(&folder, c, err));
    wf_extend(arena, entries, wf_cache_list(arena, folder));
    return wf_arena_check(arena, err);
}

static int remove_entries(wf_value *removed, cli *c, const wf_value *entries, wf_error *err)
{
    WF_EACH(entry, entries) {
        const char *key = wf_text_at(entry->value, "key");
        bool wanted = false;
        for (size_t i = 1; cli_operand(c, i); i++)
            wanted |= wf_streq(cli_operand(c, i), key) || wf_name_matches(cli_operand(c, i), key);
        if (wanted) {
            WF_TRY(wf_stored_archive_remove(wf_text_at(entry->value, "path"), err));
            wf_push(&c->arena, removed, entry->value);
        }
    }
    return wf_value_count(removed)
               ? WF_OK
               : wf_fail(err, WF_ENOTFOUND, "no cache entry matches; `wfrun cache` lists them");
}

int cli_cache(cli *c)
{
    wf_arena *arena = &c->arena;
    const char *verb = cli_operand(c, 0);
    bool removing = wf_streq(verb, "rm");
    if (verb && (removing ? !cli_operand(c, 1) : !wf_word_in(verb, "ls list") || cli_operand(c, 1)))
        return out_fail(EXIT_UNUSABLE, "usage: wfrun cache [FLAGS] %s", c->command->operands);
    wf_value *entries = wf_array(arena), *removed = wf_array(arena), *rows = wf_array(arena),
             *listed = wf_array(arena);
    wf_error err;
    if (find_entries(entries, c, &err) < 0 || (removing && remove_entries(removed, c, entries, &err) < 0))
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    out_add_row(arena, rows,
                (const char *[]){removing ? "REMOVED" : "KEY", "SIZE", "SAVED", "USED", "REPOSITORY", NULL});
    WF_EACH(entry, removing ? removed : entries) {
        const wf_value *label = entry->value;
        wf_push(arena, listed, out_pick(arena, label, "key repository size files created used"));
        out_add_row(arena, rows,
                    (const char *[]){wf_text_at(label, "key"), out_size(arena, wf_number_at(label, "size")),
                                     out_moment(arena, wf_number_at(label, "created")),
                                     out_moment(arena, wf_number_at(label, "used")),
                                     wf_text_at(label, "repository"), NULL});
    }
    if (c->json)
        out_json(listed, WF_JSON_INDENT);
    else if (wf_value_count(listed))
        out_table(rows);
    else
        out_printf("The cache is empty.\n");
    return 0;
}

int cli_gc(cli *c)
{
    wf_arena *arena = &c->arena;
    wf_collection collection = {cli_has(c, "all") ? (wf_bounds){0} : wf_engine_settings(c->engine)->bounds,
                                .job_folders = true};
    wf_error err;
    if (wf_store_open(wf_engine_store(c->engine), false, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    int status = wf_collect(wf_engine_store(c->engine), &collection, &err);
    wf_image_sweep sweep = {cli_has(c, "all")};
    wf_error later;
    if (wf_images_collect(&(wf_images){wf_path_join(arena, wf_engine_store(c->engine)->cache, "images")},
                          &sweep, status < 0 ? &later : &err) < 0)
        status = err.code;
    collection.freed += sweep.freed;
    wf_value *result = wf_object(arena);
    wf_set_number(arena, result, "runs", (double)collection.runs);
    wf_set_number(arena, result, "job_folders", (double)collection.folders);
    wf_set_number(arena, result, "cache_entries", (double)collection.cache_entries);
    wf_set_number(arena, result, "images", (double)sweep.images);
    wf_set_number(arena, result, "bytes", (double)collection.freed);
    if (c->json)
        out_json(result, WF_JSON_INDENT);
    else
        out_printf("Removed %s, %s%s and %s: %s.\n", out_plural(arena, (double)collection.runs, "run"),
                   out_plural(arena, (double)collection.folders, "job folder"),
                   sweep.images ? wf_format(arena, ", %s", out_plural(arena, (double)sweep.images, "image"))
                                : "",
                   out_plural(arena, (double)collection.cache_entries, "cache"),
                   out_size(arena, (double)collection.freed));
    return status < 0 ? out_fail(EXIT_FAILED, "%s", err.message) : 0;
}

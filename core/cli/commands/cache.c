/* wfrun cache. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cache/cache.h"
#include "cli/console/output.h"
#include "git/repo_info.h"

int cli_cache_folder(const char **out, cli *c, wf_error *err)
{
    wf_value *repo_info = NULL;
    if (wf_engine_is_repository(c->engine))
        WF_TRY(wf_git_repo_info(&repo_info, &c->arena, c->root, NULL, err));
    *out = wf_store_cache(&c->arena, wf_engine_store(c->engine), wf_get_text(repo_info, "origin"), c->root);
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

/* Tells whether one of the operands after `rm` selects this key. */
static bool is_selected(const cli *c, const char *key)
{
    for (size_t i = 1; cli_operand(c, i); i++)
        if (wf_streq(cli_operand(c, i), key) || wf_name_matches(cli_operand(c, i), key))
            return true;
    return false;
}

static int remove_entries(wf_value *removed, cli *c, const wf_value *entries, wf_error *err)
{
    WF_EACH(entry, entries) {
        if (!is_selected(c, wf_text_at(entry->value, "key")))
            continue;
        WF_TRY(wf_stored_archive_remove(wf_text_at(entry->value, "path"), err));
        wf_push(&c->arena, removed, entry->value);
    }
    if (!wf_value_count(removed))
        return wf_fail(err, WF_ENOTFOUND, "no cache entry matches; `wfrun cache` lists them");
    return WF_OK;
}

/* Says which runs see an entry. Those of 0.1.0 have no scope. */
static const char *shown_scope(wf_arena *arena, const wf_value *label)
{
    const char *scope = wf_get_text(label, "scope");
    if (!scope)
        return wf_flag_at(label, "clean") ? "any" : "any, " WF_UNCOMMITTED;
    if (wf_starts_with(scope, "refs/heads/"))
        scope += strlen("refs/heads/");
    if (wf_flag_at(label, "clean"))
        return scope;
    return wf_format(arena, "%s, %s", scope, wf_text_at(label, "changes"));
}

static void print_entries(cli *c, const wf_value *entries, const char *key_heading)
{
    wf_arena *arena = &c->arena;
    wf_value *rows = wf_array(arena);
    wf_value *listed = wf_array(arena);
    out_add_row(arena, rows,
                (const char *[]){key_heading, "SCOPE", "SIZE", "SAVED", "USED", "REPOSITORY", NULL});
    WF_EACH(entry, entries) {
        const wf_value *metadata = entry->value;
        wf_push(arena, listed,
                out_pick(arena, metadata, "key scope changes repository size files created used"));
        out_add_row(arena, rows,
                    (const char *[]){wf_text_at(metadata, "key"), shown_scope(arena, metadata),
                                     out_size(arena, wf_number_at(metadata, "size")),
                                     out_moment(arena, wf_number_at(metadata, "created")),
                                     out_moment(arena, wf_number_at(metadata, "used")),
                                     wf_text_at(metadata, "repository"), NULL});
    }
    if (c->json)
        out_json(listed, WF_JSON_INDENT);
    else if (wf_value_count(listed))
        out_table(rows);
    else
        out_printf("The cache is empty.\n");
}

static bool is_well_formed(const cli *c, const char *verb)
{
    size_t count = wf_value_count(c->operands);
    if (!verb)
        return true;
    if (wf_streq(verb, "rm"))
        return count > 1;
    return wf_word_in(verb, "ls list") && count == 1;
}

int cli_cache(cli *c)
{
    const char *verb = cli_operand(c, 0);
    if (!is_well_formed(c, verb))
        return out_fail(EXIT_UNUSABLE, "usage: wfrun cache [FLAGS] %s", c->command->operands);
    wf_value *entries = wf_array(&c->arena);
    wf_value *removed = wf_array(&c->arena);
    wf_error err;
    if (find_entries(entries, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    if (!wf_streq(verb, "rm")) {
        print_entries(c, entries, "KEY");
        return 0;
    }
    if (remove_entries(removed, c, entries, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    print_entries(c, removed, "REMOVED");
    return 0;
}

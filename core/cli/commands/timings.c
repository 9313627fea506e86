/* wfrun timings. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "options/options.h"
#include "schedule/selection.h"
#include "session/timings.h"

/* Tells whether --job, the workflow's file and --matrix select a record of timings. */
static bool is_wanted(cli *c, const wf_value *record, const wf_value *matrix)
{
    if (cli_has(c, "job") && !wf_streq(cli_value(c, "job"), wf_text_at(record, "id")))
        return false;
    const char *file = cli_operand(c, 0);
    if (file && !wf_streq(wf_path_resolve(&c->arena, c->cwd, file),
                          wf_path_resolve(&c->arena, c->root, wf_text_at(record, "file"))))
        return false;
    WF_EACH(key, matrix) {
        if (!wf_matrix_matches(wf_value_get(record, "matrix"), key->key, key->value))
            return false;
    }
    return true;
}

/* Finds the folder of this repository's timings. */
static int find_folder(const char **out, cli *c, wf_error *err)
{
    const wf_store *store = wf_engine_store(c->engine);
    const char *caches;
    WF_TRY(wf_store_open(store, false, err));
    WF_TRY(cli_cache_folder(&caches, c, err));
    *out = wf_timings_folder(&c->arena, store, caches);
    return WF_OK;
}

/* Adds the wanted records in a folder to `records`, passing over those that are damaged. `ids` gets every
 * record's job as a key. */
static int read_records(wf_value *records, wf_value *ids, cli *c, const char *folder, const wf_value *matrix,
                        wf_error *err)
{
    const wf_value *names = wf_names_in(&c->arena, folder);
    WF_EACH(name, names) {
        const char *path = wf_path_join(&c->arena, folder, wf_value_text(name->value));
        if (!wf_ends_with(path, ".json"))
            continue;
        const wf_value *record;
        int status = wf_json_load(&record, &c->arena, path, err);
        if (status == WF_ESYSTEM)
            return status;
        if (status < 0)
            continue;
        wf_set(&c->arena, ids, wf_text_at(record, "id"), NULL);
        if (is_wanted(c, record, matrix))
            wf_push(&c->arena, records, record);
    }
    return WF_OK;
}

static const wf_value *table_of(wf_arena *arena, const wf_value *records)
{
    wf_value *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"FILE", "JOB", "MATRIX", "ITEMS", NULL});
    WF_EACH(entry, records) {
        const wf_value *record = entry->value;
        const char *matrix = wf_json_text(arena, wf_value_get(record, "matrix"), 0);
        const char *items = wf_format(arena, "%zu", wf_value_count(wf_value_get(record, "seconds")));
        out_add_row(
            arena, rows,
            (const char *[]){wf_text_at(record, "file"), wf_text_at(record, "id"), matrix, items, NULL});
    }
    return rows;
}

/* Prints the seconds of the one record that --job selects. Gives the exit status. */
static int export_one(const wf_value *records, const char *known_jobs)
{
    if (!wf_value_count(records))
        return out_fail(EXIT_UNUSABLE,
                        "no learned timings match; `wfrun timings` lists those of these jobs: %s",
                        known_jobs);
    if (wf_value_count(records) > 1)
        return out_fail(EXIT_UNUSABLE,
                        "several sets of timings match, so add the workflow's file or --matrix; "
                        "`wfrun timings` lists them");
    out_json(wf_value_get(wf_value_at(records, 0), "seconds"), WF_JSON_INDENT);
    return 0;
}

int cli_timings(cli *c)
{
    wf_arena *arena = &c->arena;
    wf_value *matrix = wf_object(arena);
    const char *const *pairs = wf_string_list(arena, wf_value_get(c->flags, "matrix"));
    const char *folder;
    wf_error err;
    if (wf_read_matrix_filter(matrix, arena, pairs, &err) < 0 || find_folder(&folder, c, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    wf_value *records = wf_array(arena);
    wf_value *ids = wf_map(arena);
    if (read_records(records, ids, c, folder, matrix, &err) < 0)
        return out_fail(EXIT_FAILED, "%s", err.message);
    const wf_value *rows = table_of(arena, records);
    if (wf_arena_check(arena, &err) < 0)
        return out_fail(EXIT_FAILED, "%s", err.message);
    if (cli_has(c, "job"))
        return export_one(records, wf_key_list(arena, ids));
    if (c->json)
        out_json(records, WF_JSON_INDENT);
    else if (wf_value_count(records))
        out_table(rows);
    else
        out_printf("No timings have been learned yet.\n");
    return 0;
}

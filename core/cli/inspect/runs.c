/* wfrun runs. */
#include "cli/cli.h"

#include "api/api.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "cli/nightly/nightly.h"

/* The keys of a run's record that --json prints. */
#define LISTED_KEYS                                                                                          \
    "id result reason started duration_ms workflow name file event ref commit dirty root night warm "        \
    "rerun_of attempt bisect_of"

enum { DEFAULT_LIMIT = 20 };

static void add_row(cli *c, wf_value *rows, const wf_value *run)
{
    wf_arena *arena = &c->arena;
    const char *id = wf_to_text(arena, wf_value_get(run, "id"));
    const char *started = out_moment(arena, wf_number_at(run, "started"));
    const char *time = "";
    if (wf_find(run, "duration_ms"))
        time = out_duration(arena, wf_number_at(run, "duration_ms"));
    const char *commit =
        wf_format(arena, "%.8s%s", wf_text_at(run, "commit"), wf_flag_at(run, "dirty") ? "+" : "");
    const char *file = wf_text_at(run, "file");
    if (cli_has(c, "all"))
        file = wf_path_resolve(arena, wf_text_at(run, "root"), file);
    if (wf_find(run, "bisect_of"))
        file = wf_format(arena, "%s (bisect of %.0f)", file, wf_number_at(run, "bisect_of"));
    if (wf_flag_at(run, "warm"))
        file = wf_format(arena, "%s (warm)", file);
    out_add_row(arena, rows,
                (const char *[]){id, wf_text_at(run, "result"), started, time, commit,
                                 wf_text_at(run, "event"), file, NULL});
}

static void print_runs(cli *c, const wf_value *runs)
{
    wf_value *rows = wf_array(&c->arena);
    out_add_row(&c->arena, rows,
                (const char *[]){"RUN", "RESULT", "STARTED", "TIME", "COMMIT", "EVENT", "WORKFLOW", NULL});
    WF_EACH(run, runs)
        add_row(c, rows, run->value);
    if (wf_value_count(runs))
        out_table(rows);
    else if (cli_has(c, "all"))
        out_printf("No runs are stored.\n");
    else
        out_printf("No runs are stored for %s.\n", c->root);
    night_print_flaky_tests(c, runs);
}

/* Adds a run's record to the list, unless it is another repository's. One that cannot be read is reported. */
static void add_run(cli *c, wf_value *runs, uint64_t id)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *run;
    wf_error err;
    int status = wf_store_read_run(&run, &scratch, wf_engine_store(c->engine), id, &err);
    if (status == WF_ESYSTEM)
        wf_note_resource_error(&c->arena);
    if (status < 0 && status != WF_ENOTFOUND)
        out_notice("%s", err.message);
    if (status == 0 && (cli_has(c, "all") || wf_streq(wf_text_at(run, "root"), c->root)))
        wf_push(&c->arena, runs, out_pick(&c->arena, run, LISTED_KEYS));
}

int cli_runs(cli *c)
{
    const wf_store *store = wf_engine_store(c->engine);
    uint64_t limit = DEFAULT_LIMIT;
    wf_error err;
    if (cli_count(&limit, c, "limit", 0, &err) < 0 || wf_store_open(store, false, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    const wf_value *ids = wf_store_run_ids(&c->arena, store);
    wf_value *runs = wf_array(&c->arena);
    WF_EACH(id, ids) {
        if (limit && wf_value_count(runs) >= limit)
            break;
        add_run(c, runs, (uint64_t)wf_value_number(id->value));
    }
    if (wf_arena_check(&c->arena, &err) < 0)
        return out_fail(EXIT_FAILED, "%s", err.message);
    if (c->json)
        out_json(runs, WF_JSON_INDENT);
    else
        print_runs(c, runs);
    return 0;
}

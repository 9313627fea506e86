/* wfrun runs and show. */
#include "api/private.h"
#include "base/json.h"
#include "cli/console/console.h"
#include "cli/console/output.h"
#include "cli/inspect/diff.h"
#include "cli/inspect/stored.h"
#include "cli/nightly/nightly.h"
#include "store/kept_job.h"

static void print_runs(cli *c, const wf_value *runs)
{
    wf_arena *arena = &c->arena;
    wf_value *rows = wf_array(arena);
    bool all = cli_has(c, "all");
    out_add_row(arena, rows,
                (const char *[]){"RUN", "RESULT", "STARTED", "TIME", "COMMIT", "EVENT", "WORKFLOW", NULL});
    WF_EACH(entry, runs) {
        const wf_value *run = entry->value;
        const char *file = wf_text_at(run, "file");
        out_add_row(
            arena, rows,
            (const char *[]){
                wf_to_text(arena, wf_value_get(run, "id")), wf_text_at(run, "result"),
                out_moment(arena, wf_number_at(run, "started")),
                wf_find(run, "duration_ms") ? out_duration(arena, wf_number_at(run, "duration_ms")) : "",
                wf_format(arena, "%.8s%s", wf_text_at(run, "commit"), wf_flag_at(run, "dirty") ? "+" : ""),
                wf_text_at(run, "event"), all ? wf_path_resolve(arena, wf_text_at(run, "root"), file) : file,
                NULL});
    }
    if (wf_value_count(runs))
        out_table(rows);
    else
        out_printf("No runs are stored%s%s.\n", all ? "" : " for ", all ? "" : c->root);
    night_print_unsteady(c, runs);
}

int cli_runs(cli *c)
{
    const wf_store *store = wf_engine_store(c->engine);
    uint64_t limit = 20;
    wf_error err;
    if (cli_count(&limit, c, "limit", 0, &err) < 0 || wf_store_open(store, false, &err) < 0)
        return out_fail(EXIT_UNUSABLE, "%s", err.message);
    const wf_value *ids = wf_store_run_ids(&c->arena, store);
    wf_value *runs = wf_array(&c->arena);
    for (size_t i = 0; i < wf_value_count(ids) && (!limit || wf_value_count(runs) < limit); i++) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        const wf_value *run;
        int status =
            wf_store_read_run(&run, &scratch, store, (uint64_t)wf_value_number(wf_value_at(ids, i)), &err);
        if (status == WF_ESYSTEM)
            wf_note_resource_error(&c->arena);
        if (status < 0 && status != WF_ENOTFOUND)
            out_fail(0, "%s", err.message);
        if (status == 0 && (cli_has(c, "all") || wf_streq(wf_text_at(run, "root"), c->root)))
            wf_push(
                &c->arena, runs,
                out_pick(
                    &c->arena, run,
                    "id result reason started duration_ms workflow name file event ref commit dirty root night rerun_of attempt"));
    }
    if (wf_arena_check(&c->arena, &err) < 0)
        return out_fail(EXIT_FAILED, "%s", err.message);
    if (c->json)
        out_json(runs, WF_JSON_INDENT);
    else
        print_runs(c, runs);
    return 0;
}

static int show(cli *c, stored_run *run, wf_error *err)
{
    run_view *r = &run->view;
    WF_EACH(entry, r->jobs) { /* gc may have taken it since */
        const char *workspace = wf_get_text(entry->value, "workspace");
        if (workspace && !wf_exists(workspace) &&
            !wf_kept_job_node(&c->arena, wf_engine_store(c->engine), workspace))
            wf_set(&r->arena, (wf_value *)entry->value, "workspace", NULL);
    }
    if (c->json) {
        out_json(run_view_value(r), WF_JSON_INDENT);
        return wf_arena_check(&r->arena, err);
    }
    console_print_heading(r->run);
    out_printf("Started %s\n\n", out_moment(&c->arena, wf_number_at(r->run, "started")));
    WF_EACH(entry, r->summaries) {
        wf_span markdown = wf_trim(wf_span_of(wf_text_at(entry->value, "markdown")));
        out_field(OUT_BOLD,
                  wf_format(&c->arena, "Summary from %s", wf_text_at(run_view_job(r, entry->value), "name")),
                  0);
        out_text(wf_span_of(wf_format(&c->arena, "\n%.*s\n\n", (int)markdown.len, markdown.ptr)));
    }
    summary_print(r, wf_real_path(&c->arena, "."));
    return WF_OK;
}

int cli_show(cli *c)
{
    return stored_command(c, cli_has(c, "diff") ? diff_show : show);
}

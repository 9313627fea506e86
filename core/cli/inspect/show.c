/* wfrun show. */
#include "api/api.h"
#include "base/json.h"
#include "cli/console/console.h"
#include "cli/console/output.h"
#include "cli/inspect/diff.h"
#include "cli/inspect/stored.h"
#include "store/kept_job.h"

/* Takes the workspaces that gc has removed since the run out of its view. */
static void forget_removed_workspaces(cli *c, run_view *view)
{
    WF_EACH(job, view->jobs) {
        const char *workspace = wf_get_text(job->value, "workspace");
        if (!workspace || wf_exists(workspace))
            continue;
        if (!wf_kept_job_node(&c->arena, wf_engine_store(c->engine), workspace))
            wf_set(&view->arena, (wf_value *)job->value, "workspace", NULL);
    }
}

/* Prints what the steps wrote to GITHUB_STEP_SUMMARY. */
static void print_step_summaries(wf_arena *arena, const run_view *view)
{
    WF_EACH(entry, view->summaries) {
        const char *job = wf_text_at(run_view_job(view, entry->value), "name");
        wf_span markdown = wf_trim(wf_span_of(wf_text_at(entry->value, "markdown")));
        out_field(OUT_BOLD, wf_format(arena, "Summary from %s", job), 0);
        out_text(wf_span_of(wf_format(arena, "\n%.*s\n\n", (int)markdown.len, markdown.ptr)));
    }
}

static int show(cli *c, stored_run *run, wf_error *err)
{
    run_view *view = &run->view;
    forget_removed_workspaces(c, view);
    if (c->json) {
        out_json(run_view_value(view), WF_JSON_INDENT);
        return wf_arena_check(&view->arena, err);
    }
    console_print_heading(view->run);
    out_printf("Started %s\n\n", out_moment(&c->arena, wf_number_at(view->run, "started")));
    print_step_summaries(&c->arena, view);
    summary_print(view, wf_real_path(&c->arena, "."), false);
    return WF_OK;
}

int cli_show(cli *c)
{
    return stored_command(c, cli_has(c, "diff") ? diff_show : show);
}

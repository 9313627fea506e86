#include "cli/watch/failed_jobs.h"

#include "base/path.h"
#include "cli/inspect/stored.h"

static bool is_same_cell(const wf_value *a, const wf_value *b)
{
    return wf_streq(wf_text_at(a, "id"), wf_text_at(b, "id")) &&
           wf_streq(wf_text_at(a, "name"), wf_text_at(b, "name"));
}

/* Tells whether a run leaves it open if a cell still fails: it was cancelled or skipped, itself or with its
 * whole job or caller. A cell that the workflow no longer has is settled. */
static bool is_left_open(const run_view *view, const wf_value *cell)
{
    bool is_open = !has_result(view->run, "result", "success failure incomplete");
    WF_EACH(entry, view->jobs) {
        const wf_value *job = entry->value;
        bool has_run = has_result(job, "result", "success") || run_view_has_failed(job);
        if (has_run && is_same_cell(job, cell))
            return false;
        if (!has_result(job, "result", "success") &&
            wf_path_within(wf_text_at(job, "id"), wf_text_at(cell, "id")))
            is_open = true;
    }
    return is_open;
}

void failed_jobs_update(wf_value **failed, const run_view *view)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *cells = wf_array(&arena);
    WF_EACH(cell, *failed) {
        if (is_left_open(view, cell->value))
            wf_push(&arena, cells, cell->value);
    }
    WF_EACH(job, view->jobs) {
        if (summary_is_failed(job->value))
            wf_push(&arena, cells, wf_pick(&arena, job->value, "id name"));
    }
    wf_value *copy = NULL;
    wf_error ignored; /* only the order of jobs depends on it */
    if (wf_owned_copy(&copy, cells, &ignored) < 0)
        return;
    wf_value_free(*failed);
    *failed = copy;
}

void failed_jobs_read_stored(wf_value **failed, cli *c)
{
    stored_run run;
    wf_error none;
    if (stored_open(&run, c, NULL, &none) == 0)
        failed_jobs_update(failed, &run.view);
    stored_close(&run);
}

/* What a summary has to do with the workflows that an event starts, or leaves out. */
#include "cli/console/summary.h"

#include "cli/console/output.h"

enum { RESULT_WIDTH = 11, MAX_FILE_WIDTH = 32 };

const wf_value *summary_jobs_by_workflow(run_view *view)
{
    wf_arena *arena = &view->arena;
    wf_value *groups = wf_map(arena);
    WF_EACH(workflow, wf_value_get(view->run, "workflows"))
        wf_set(arena, groups, wf_text_at(workflow->value, "id"), wf_array(arena));
    WF_EACH(job, view->jobs) {
        const char *workflow = wf_text_at(job->value, "workflow");
        if (!wf_find(groups, workflow))
            wf_set(arena, groups, workflow, wf_array(arena));
        wf_push(arena, (wf_value *)wf_value_get(groups, workflow), job->value);
    }
    wf_value *jobs = wf_array(arena);
    WF_EACH(group, groups)
        wf_extend(arena, jobs, group->value);
    return jobs;
}

static const char *file_name(const wf_value *workflow)
{
    const char *file = wf_text_at(workflow, "file");
    return wf_starts_with(file, ".github/workflows/") ? file + strlen(".github/workflows/") : file;
}

/* Says why a workflow did not take part, or gives NULL. Without `all`, one for other events is not worth
 * telling. */
static const char *reason_for(const wf_value *workflow, bool all)
{
    if (!all && wf_flag_at(workflow, "unrelated"))
        return NULL;
    if (wf_flag_at(workflow, "unselected"))
        return "--job names none of its jobs";
    return wf_get_text(workflow, "left_out");
}

void summary_print_left_out(const wf_value *run, const char *indent, bool all)
{
    size_t width = 0;
    WF_EACH(workflow, wf_value_get(run, "workflows")) {
        if (reason_for(workflow->value, all))
            width = WF_MAX(width, wf_utf8_count(wf_span_of(file_name(workflow->value))));
    }
    WF_EACH(workflow, wf_value_get(run, "workflows")) {
        const char *reason = reason_for(workflow->value, all);
        if (!reason)
            continue;
        out_printf("%s", indent);
        out_field(OUT_DIM, "left out", RESULT_WIDTH);
        out_field(OUT_PLAIN, file_name(workflow->value), WF_MIN(width, (size_t)MAX_FILE_WIDTH));
        out_printf("  ");
        out_field(OUT_DIM, reason, 0);
        out_printf("\n");
    }
}

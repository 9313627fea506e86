#include "run/urgent.h"

#include "rerun/needed_jobs.h"

wf_urgent wf_urgent_find(wf_arena *arena, const wf_schedule_input *input, const wf_value *failed)
{
    if (!wf_value_count(failed))
        return (wf_urgent){0};
    wf_value *ids = wf_object(arena);
    WF_EACH(cell, failed)
        wf_add_with_callers(arena, ids, wf_text_at(cell->value, "id"));
    return (wf_urgent){.failed = failed,
                       .needed = wf_needed_jobs(arena, input->workflow, input->selection, ids, false)};
}

bool wf_urgent_has(const wf_urgent *urgent, const wf_cell *cell)
{
    WF_EACH(failed, urgent->failed) {
        if (wf_streq(wf_text_at(failed->value, "id"), cell->id) &&
            wf_streq(wf_text_at(failed->value, "name"), cell->name))
            return true;
    }
    return urgent->needed && wf_has_job_or_caller(urgent->needed, cell->id);
}

/* Opens one kept job again, from its stored values, without running or storing anything. */
#include "run/runner.h"

#include "job/job.h"
#include "session/secret_refs.h"

static int make_cell(wf_cell *cell, wf_arena *arena, const wf_setup *setup, const wf_kept_job *kept,
                     wf_error *err)
{
    static const char *const stored[] = {"inputs", "needs", "strategy", "matrix"};
    wf_value *contexts = wf_object_clone(arena, setup->input.contexts);
    const wf_value *values =
        wf_secrets_from_refs(arena, kept->stored, wf_unstored_values(arena, setup, false), wf_map(arena));
    for (size_t i = 0; i < WF_COUNT(stored); i++)
        wf_set(arena, contexts, stored[i], wf_ignoring_case(arena, wf_value_get(values, stored[i])));
    *cell = (wf_cell){(int)wf_number_at(kept->stored, "job"),
                      setup->input.workflow,
                      .id = wf_text_at(kept->stored, "id"),
                      .name = wf_text_at(kept->stored, "name"),
                      .contexts = contexts,
                      .secrets = setup->input.secrets,
                      .isolation = wf_text_at(kept->state, "isolation")};
    cell->job = wf_job_by_path(&cell->workflow, cell->id);
    return cell->job ? WF_OK : wf_fail(err, WF_ENOTFOUND, "the workflow no longer has the job %s", cell->id);
}

wf_verdict wf_reopen_job(wf_setup *setup, wf_arena *arena)
{
    const wf_kept_job *kept = setup->rerun->resumed;
    wf_job_outcome outcome = {.result = WF_FAILURE};
    wf_lease *lease = NULL;
    wf_cell cell;
    wf_device_request wanted;
    wf_error err;
    if (make_cell(&cell, arena, setup, kept, &err) < 0 ||
        wf_device_request_of(&wanted, arena, setup, &cell, &err) < 0 ||
        wf_device_request_await(&lease, setup, &cell, &wanted, &err) < 0)
        wf_emit_message(&setup->events, setup->masker, "warning", "%s", err.message);
    else
        wf_run_job(&outcome, setup, &cell, lease, kept, &setup->cancel);
    wf_lease_release(&lease);
    wf_arena_free(&outcome.arena);
    return outcome.result == WF_SUCCESS ? WF_PASSED : WF_NOTHING_RUN;
}

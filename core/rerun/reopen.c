/* Opens one kept job again, from its stored values, without running or storing anything. */
#include "rerun/internal.h"

#include "job/job.h"
#include "job/places/devices.h"
#include "session/secret_refs.h"

static int make_cell(wf_cell *cell, wf_arena *arena, const wf_run_config *config, const wf_kept_job *kept,
                     wf_error *err)
{
    static const char *const stored[] = {"inputs", "needs", "strategy", "matrix"};
    const wf_member *member = wf_member_of(config->input.workflow, wf_text_at(kept->stored, "id"));
    wf_value *contexts = wf_object_clone(arena, config->input.contexts);
    if (member && member->workflow)
        contexts = wf_member_contexts(arena, member, contexts);
    const wf_value *values =
        wf_secrets_from_refs(arena, kept->stored, wf_unstored_values(arena, config, false), wf_map(arena));
    for (size_t i = 0; i < WF_COUNT(stored); i++)
        wf_set(arena, contexts, stored[i], wf_ignoring_case(arena, wf_value_get(values, stored[i])));
    *cell = (wf_cell){.number = (int)wf_number_at(kept->stored, "job"),
                      .workflow = config->input.workflow,
                      .member = member,
                      .id = wf_text_at(kept->stored, "id"),
                      .name = wf_text_at(kept->stored, "name"),
                      .contexts = contexts,
                      .secrets = config->input.secrets,
                      .isolation = wf_text_at(kept->state, "isolation")};
    cell->job = wf_job_by_path(&cell->workflow, cell->id);
    if (!cell->job)
        return wf_fail(err, WF_ENOTFOUND, "the workflow no longer has the job %s", cell->id);
    return WF_OK;
}

/* Makes the kept job's cell, and waits for its devices. */
static int prepare_cell(wf_cell *cell, wf_lease **lease, const wf_rerun *rerun, wf_error *err)
{
    WF_TRY(make_cell(cell, rerun->arena, rerun->config, rerun->kept_jobs, err));
    wf_device_request wanted;
    WF_TRY(wf_device_request_of(&wanted, rerun->arena, rerun->session, cell, err));
    return wf_device_request_await(lease, rerun->session, cell, &wanted, err);
}

wf_verdict wf_reopen_job(wf_rerun *rerun)
{
    wf_job_outcome outcome = {.result = WF_FAILURE};
    wf_lease *lease = NULL;
    wf_cell cell;
    wf_error err;
    if (prepare_cell(&cell, &lease, rerun, &err) < 0)
        wf_session_warn(rerun->session, "%s", err.message);
    else
        wf_pause_kept_job(&outcome, rerun->session, &cell, lease, rerun->kept_jobs);
    wf_lease_release(&lease);
    wf_arena_free(&outcome.arena);
    return outcome.result == WF_SUCCESS ? WF_PASSED : WF_NOTHING_RUN;
}

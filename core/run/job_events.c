/* Emits the events that start and end each cell. docs/events.md has their keys. */
#include "run/internal.h"

#include "job/edits.h"
#include "session/secret_refs.h"

static wf_value *cell_event(wf_arena *arena, const char *type, const wf_cell *cell)
{
    wf_value *event = wf_event(arena, type);
    wf_set_number(arena, event, "job", cell->number);
    wf_set_text(arena, event, "id", cell->id);
    wf_set_text(arena, event, "name", cell->name);
    if (cell->member)
        wf_set_text(arena, event, "workflow", cell->member->id);
    if (wf_value_get(cell->contexts, "matrix"))
        wf_set(arena, event, "matrix", wf_value_get(cell->contexts, "matrix"));
    if (cell->caller)
        wf_set_number(arena, event, "caller", cell->caller);
    if (cell->needed)
        wf_set(arena, event, "needed", cell->needed);
    return event;
}

void wf_runner_emit_job_start(wf_session *session, const wf_cell *cell, const wf_value *place)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = cell_event(&scratch, "job.start", cell);
    wf_set_text(&scratch, event, "file", cell->workflow->label);
    wf_extend(&scratch, event, place);
    /* With the run's own record, these values are all that the job is a function of. */
    wf_set(&scratch, event, "inputs",
           wf_inputs_to_refs(&scratch, wf_value_get(cell->contexts, "inputs"), session));
    wf_set(&scratch, event, "needs", wf_value_get(cell->contexts, "needs"));
    wf_set(&scratch, event, "strategy", wf_value_get(cell->contexts, "strategy"));
    wf_session_emit(session, event);
}

static void describe_result(wf_value *event, wf_arena *arena, const wf_cell *cell)
{
    static const char *const omissions[] = {
        [WF_FOREIGN] = "system", [WF_HELD] = "held", [WF_BLOCKED] = "needs"};
    wf_set_text(arena, event, "result", wf_result_name(cell->result));
    wf_set_text(arena, event, "conclusion", wf_result_name(cell->conclusion));
    wf_set_text(arena, event, "reason", cell->reason);
    wf_set_text(arena, event, "omitted", omissions[cell->omission]);
    if (cell->explanation)
        wf_set(arena, event, "condition", cell->explanation);
    wf_set(arena, event, "outputs", cell->outputs ? cell->outputs : wf_object(arena));
    bool is_told_by_its_jobs =
        cell->result == WF_SUCCESS || !cell->reason || (cell->job->member && cell->has_begun);
    if (cell->is_call && is_told_by_its_jobs)
        wf_set(arena, event, "call", wf_bool(true));
}

void wf_runner_emit_job_end(wf_runner *runner, wf_cell *cell)
{
    wf_session *session = runner->session;
    wf_masker *masker = wf_session_masker(session);
    if (cell->omission == WF_FOREIGN)
        runner->foreign++;
    if (cell->omission)
        wf_emit_gap(wf_session_events(session), masker,
                    (wf_gap){.kind = WF_GAP_UNRUN_JOB, .name = cell->name}, "%s was not run: %s", cell->name,
                    cell->reason);

    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_task *task = cell->user;
    wf_value *event = cell_event(&scratch, "job.end", cell);
    describe_result(event, &scratch, cell);
    if (task && task->started)
        wf_set_number(&scratch, event, "duration_ms", (double)(wf_now() - task->started));
    /* Stored outputs are masked, and a rerun must not take them for the real ones. */
    WF_EACH(output, cell->outputs) {
        if (wf_holds_secret(masker, wf_value_span(output->value)))
            wf_set(&scratch, event, "outputs_unknown", wf_bool(true));
    }
    wf_session_add_gaps(event, &scratch, session, cell->number);
    wf_rerun_end(event, &scratch, runner->rerun, cell);
    if (task) {
        wf_set_text(&scratch, event, "workspace", task->outcome.kept);
        if (task->outcome.warm)
            wf_set(&scratch, event, "warm", task->outcome.warm);
        if (task->outcome.reused_from)
            wf_set_number(&scratch, event, "reused_from", (double)task->outcome.reused_from);
        wf_set_text(&scratch, event, "patch", wf_edits_patch(&scratch, runner->config, cell));
    }

    if (wf_find(event, "patch") || wf_flag_at(event, "older_source"))
        cell->is_altered = true;
    wf_completeness_add(&runner->completeness, cell, event);
    wf_session_emit(session, event);
}

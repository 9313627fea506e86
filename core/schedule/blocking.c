/* Marks the cells of a schedule that are foreign, held or blocked. omission.h defines these, and has the
 * tests of a single job. */
#include "schedule/internal.h"

#include "expr/trace.h"

const wf_cell *wf_stronger_omission(const wf_cell *known, const wf_cell *other)
{
    if (!known || (other && other->holds_back && !known->holds_back))
        return other;
    return known;
}

bool wf_schedule_will_not_run(const wf_schedule *schedule, const wf_cell *cell)
{
    const wf_schedule_hooks *hooks = &schedule->hooks;
    return hooks->will_not_run && hooks->will_not_run(hooks->user, cell);
}

int wf_schedule_mark_omitted(wf_schedule *schedule, wf_cell *cell, const wf_scope *scope, wf_error *err)
{
    wf_approval approval = schedule->approval;
    /* What was asked for is a deployment of the run's source. */
    if (cell->follows_altered)
        approval = (wf_approval){.all = schedule->approval.all};
    const char *label, *environment;
    WF_TRY(wf_foreign_label(&label, schedule->arena, cell->job, scope, err));
    WF_TRY(wf_held_environment(&environment, schedule->arena, &approval, cell->id, cell->job, scope, err));
    cell->holds_back = environment && !wf_schedule_will_not_run(schedule, cell);
    if (label) {
        cell->omission = WF_FOREIGN;
        cell->wanted = label;
    } else if (cell->holds_back) {
        cell->omission = WF_HELD;
        cell->wanted = environment;
    }
    return WF_OK;
}

/* Tells whether an evaluation looked at outputs that only the omitted jobs could have given. */
static bool has_read(const wf_trace *trace, const wf_value *unknown_outputs)
{
    for (const wf_traced *part = trace->parts; part; part = part->next)
        if (part->value == unknown_outputs)
            return true;
    WF_EACH(read, trace->reads) {
        if (!wf_value_length(read->value) && wf_starts_with(read->key, "ctx.needs.") &&
            strstr(read->key, ".outputs."))
            return true;
    }
    return false;
}

/* Tells whether the job would run if its omitted ancestors had passed. Where that cannot be told,
 * it would. */
static bool would_run(wf_schedule *schedule, const scheduled_job *job)
{
    wf_arena *arena = schedule->arena;
    wf_value *contexts = wf_object_clone(arena, job->contexts);
    wf_value *passed = wf_object(arena);
    wf_value *needs = wf_object_clone(arena, wf_value_get(job->contexts, "needs"));
    wf_set_text(arena, passed, "result", wf_result_name(WF_SUCCESS));
    wf_set(arena, passed, "outputs", wf_object(arena));
    for (size_t i = 0; i < job->model->need_count; i++) {
        const scheduled_job *need = &job->call->jobs[job->model->needs[i]];
        if (need->omitted)
            wf_set(arena, needs, need->model->id, passed);
    }
    wf_set(arena, contexts, "needs", needs);

    wf_trace trace = {.arena = arena};
    wf_scope scope = {
        .contexts = contexts, .success = job->others_succeeded, .failure = job->any_failed, .trace = &trace};
    bool holds = false;
    wf_error ignored;
    if (wf_schedule_eval_condition(&holds, schedule, &job->model->condition, &scope, &ignored) < 0)
        return true;
    return holds || has_read(&trace, wf_value_get(passed, "outputs"));
}

void wf_schedule_mark_blocked(wf_schedule *schedule, scheduled_job *job, wf_cell *only)
{
    if (!job->omitted_before || schedule->halted || job->call->cancelled || !would_run(schedule, job))
        return;
    job->omitted = job->omitted_before;
    wf_scope scope = {.contexts = job->contexts};
    if (wf_is_all_foreign(job->model, &scope) || schedule->hooks.is_stubbed(schedule->hooks.user, only))
        return;
    only->omission = WF_BLOCKED;
    only->cause = job->omitted;
}

const char *wf_schedule_omission_reason(wf_schedule *schedule, const wf_cell *cell)
{
    wf_arena *arena = schedule->arena;
    if (cell->omission == WF_FOREIGN)
        return wf_foreign_reason(arena, cell->wanted);
    if (cell->omission == WF_HELD) {
        const char *why = "until --environment asks for that";
        if (cell->follows_altered)
            why = "since a job that it needs ran on edits or older source";
        return wf_format(arena, "%s, and is held back %s", wf_held_reason(arena, cell->wanted), why);
    }
    if (cell->cause->omission == WF_HELD)
        return wf_format(arena, "it needs %s, which is held back", cell->cause->id);
    return wf_format(arena, "it needs %s, which is for %s", cell->cause->id, cell->cause->wanted);
}

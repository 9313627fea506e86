/* Evaluates a job's condition, and says why a job is skipped. */
#include "schedule/internal.h"

static void warn_of_suspect_read(const wf_scope *scope, const char *message)
{
    wf_schedule *schedule = scope->user;
    if (wf_find(schedule->suspect_reads, message))
        return;
    wf_set(schedule->arena, schedule->suspect_reads, wf_strdup(schedule->arena, message), NULL);
    schedule->hooks.warn(schedule->hooks.user, false, message);
}

wf_scope wf_schedule_scope(wf_schedule *schedule, const wf_value *contexts)
{
    return (wf_scope){.contexts = contexts, .user = schedule, .on_suspect_read = warn_of_suspect_read};
}

wf_scope wf_schedule_job_scope(wf_schedule *schedule, const scheduled_job *job)
{
    wf_scope scope = wf_schedule_scope(schedule, job->contexts);
    scope.cancelled = job->call->cancelled != NULL;
    scope.success = job->all_succeeded && !scope.cancelled;
    scope.failure = job->any_failed;
    return scope;
}

int wf_schedule_eval_condition(bool *holds, wf_schedule *schedule, const wf_condition *condition,
                               const wf_scope *scope, wf_error *err)
{
    WF_TRY(wf_condition_eval(holds, schedule->arena, condition->expression, scope, err));
    if (!*holds || !condition->function)
        return WF_OK;
    return schedule->hooks.ask(holds, schedule->hooks.user, condition->function, scope, err);
}

int wf_schedule_check_condition(bool *holds, wf_schedule *schedule, scheduled_job *job, wf_error *err)
{
    const wf_condition *condition = &job->model->condition;
    wf_scope scope = wf_schedule_job_scope(schedule, job);
    scope.trace = wf_explain_begin(schedule->arena, condition);
    int status = wf_schedule_eval_condition(holds, schedule, condition, &scope, err);
    job->explanation =
        wf_explain(schedule->arena, condition, &scope, status == 0 && *holds, &schedule->privacy);
    return status;
}

bool wf_schedule_outlives_cancel(wf_schedule *schedule, const scheduled_job *job)
{
    if (schedule->halted)
        return false;
    /* A function is not asked twice: it has agreed already, so only the status check before it can change. */
    const wf_value *expression = job->model->condition.expression;
    wf_scope scope = wf_schedule_job_scope(schedule, job);
    bool holds = false;
    wf_error ignored;
    return wf_condition_eval(&holds, schedule->arena, expression, &scope, &ignored) == 0 && holds;
}

static const char *name_unsuccessful_need(wf_arena *arena, const scheduled_job *job)
{
    static const char *const verbs[] = {
        [WF_SKIPPED] = "was skipped", [WF_RESULT_CANCELLED] = "was cancelled", [WF_FAILURE] = "failed"};
    for (size_t i = 0; i < job->model->need_count; i++) {
        const scheduled_job *need = &job->call->jobs[job->model->needs[i]];
        if (need->result != WF_SUCCESS)
            return wf_format(arena, "it needs %s, which %s", need->model->id, verbs[need->result]);
    }
    return "a job before those it needs did not succeed";
}

const char *wf_schedule_skip_reason(wf_schedule *schedule, const scheduled_job *job)
{
    if (schedule->halted)
        return schedule->halted;
    const wf_value *expression = job->model->condition.expression;
    bool checks_status = expression && wf_expr_calls_status(expression->code);
    if (!checks_status && job->call->cancelled)
        return job->call->cancelled;
    if (!checks_status && !job->all_succeeded)
        return name_unsuccessful_need(schedule->arena, job);
    if (expression && !job->model->condition.function)
        return wf_format(schedule->arena, "its condition is false: %s", expression->text);
    return "its condition is false";
}

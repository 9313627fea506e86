/* A job's events and warnings, and its result so far. */
#include "job/internal.h"

wf_value *wf_job_event(wf_arena *arena, const wf_job_run *job, const char *type)
{
    wf_value *event = wf_event(arena, type);
    wf_set_number(arena, event, "job", job->cell->number);
    return event;
}

void wf_job_emit(const wf_job_run *job, const wf_value *event)
{
    wf_emit(wf_session_events(job->session), job->masker, event);
}

wf_result wf_job_status(const wf_job_run *job)
{
    if (wf_alarm_is_due(job->cancel))
        return WF_RESULT_CANCELLED;
    return atomic_load(&job->failed) ? WF_FAILURE : WF_SUCCESS;
}

void wf_job_fail(wf_job_run *job, const char *reason)
{
    if (!job->failure)
        job->failure = reason;
    atomic_store(&job->failed, true);
}

WF_PRINTF(2, 0) static void emit_warning(const wf_job_run *job, const char *format, va_list args)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_job_event(&scratch, job, "warning");
    wf_set_text(&scratch, event, "message", wf_vformat(&scratch, format, args));
    wf_job_emit(job, event);
}

void wf_job_warn(wf_job_run *job, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    emit_warning(job, format, args);
    va_end(args);
}

void wf_job_warn_stubbed_step(wf_job_run *job, const char *name)
{
    wf_emit_gap(wf_session_events(job->session), job->masker,
                (wf_gap){.kind = WF_GAP_STUBBED_STEP, .job = job->cell->number}, "the step '%s' was stubbed",
                name);
}

void wf_step_warn_not_run(wf_step_run *run)
{
    wf_job_run *job = run->job;
    wf_emit_gap(wf_session_events(job->session), job->masker,
                (wf_gap){.kind = WF_GAP_UNRUN_STEP, .job = job->cell->number}, "the action %s was not run",
                run->step->uses);
    wf_session_set_flag(job->session, WF_WORK_LEFT_OUT);
}

wf_value *wf_step_job_event(wf_arena *arena, const wf_step_run *run, const char *type)
{
    return wf_job_event(arena, run->job, type);
}

void wf_step_emit(const wf_step_run *run, const wf_value *event)
{
    wf_job_emit(run->job, event);
}

void wf_step_warn(const wf_step_run *run, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    emit_warning(run->job, format, args);
    va_end(args);
}

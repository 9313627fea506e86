/* The events and warnings of a job and its steps, and the job's result so far. */
#include "job/internal.h"

#include <math.h>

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
    if (wf_alarm_is_due(job->cancel) || wf_warm_is_abandoned(job->warm))
        return WF_RESULT_CANCELLED;
    return atomic_load(&job->failed) ? WF_FAILURE : WF_SUCCESS;
}

void wf_job_fail(wf_job_run *job, const char *reason)
{
    if (!job->failure)
        job->failure = reason;
    atomic_store(&job->failed, true);
}

/* Completes a warning with its message, and emits it. */
WF_PRINTF(4, 0)
static void emit_warning(wf_arena *arena, const wf_job_run *job, wf_value *event, const char *format,
                         va_list args)
{
    wf_set_text(arena, event, "message", wf_vformat(arena, format, args));
    wf_job_emit(job, event);
}

void wf_job_warn(wf_job_run *job, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    va_list args;
    va_start(args, format);
    emit_warning(&scratch, job, wf_job_event(&scratch, job, "warning"), format, args);
    va_end(args);
}

void wf_job_warn_routinely(wf_job_run *job, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_job_event(&scratch, job, "warning");
    wf_set(&scratch, event, "routine", wf_bool(true));
    va_list args;
    va_start(args, format);
    emit_warning(&scratch, job, event, format, args);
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

void wf_step_warn_stale_download(const wf_step_run *run, const char *message)
{
    const wf_job_run *job = run->job;
    wf_emit_gap(wf_session_events(job->session), job->masker,
                (wf_gap){.kind = WF_GAP_STALE_DOWNLOAD, .job = job->cell->number}, "%s", message);
    wf_session_note_gap(job->session, job->cell->number, WF_GAP_STALE_DOWNLOAD);
}

void wf_step_warn(const wf_step_run *run, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *event = wf_job_event(&scratch, run->job, "warning");
    wf_set_number(&scratch, event, "step", run->number);
    va_list args;
    va_start(args, format);
    emit_warning(&scratch, run->job, event, format, args);
    va_end(args);
}

static wf_value *step_event(wf_step_run *run, const char *type)
{
    wf_arena *arena = &run->arena;
    wf_value *event = wf_job_event(arena, run->job, type);
    wf_set_number(arena, event, "step", run->number);
    if (run->stage == WF_MAIN)
        wf_set_text(arena, event, "id", wf_get_text(run->step->document, "id"));
    wf_set_text(arena, event, "name", run->name);
    const wf_steps *own = &run->job->cell->job->steps;
    if (run->stage == WF_MAIN && !run->frame->depth && run->step->document)
        wf_set_number(arena, event, "index", (double)(run->step - own->items + 1));
    if (run->frame->depth)
        wf_set_number(arena, event, "depth", run->frame->depth);
    return event;
}

void wf_step_emit_start(wf_step_run *run)
{
    run->started = wf_now();
    run->log_offset = wf_log_heading(&run->job->log, run->name);
    wf_value *event = step_event(run, "step.start");
    wf_set_number(&run->arena, event, "log_offset", (double)run->log_offset);
    wf_job_emit(run->job, event);
}

void wf_step_emit_end(wf_step_run *run)
{
    wf_arena *arena = &run->arena;
    wf_value *event = step_event(run, "step.end");
    wf_set_text(arena, event, "outcome", wf_result_name(run->outcome));
    wf_set_text(arena, event, "conclusion", wf_result_name(run->conclusion));
    int64_t duration = run->started ? wf_now() - run->started : 0;
    wf_set_number(arena, event, "duration_ms", (double)duration);
    if (run->usage.peak_kb) {
        wf_set_number(arena, event, "cpu_ms", round((double)run->usage.cpu_us / 1000));
        wf_set_number(arena, event, "peak_memory", (double)run->usage.peak_kb * 1024);
    }
    if (run->exit_code > 0)
        wf_set_number(arena, event, "exit_code", run->exit_code);
    if (run->attempts > 1)
        wf_set_number(arena, event, "attempts", run->attempts);
    wf_set_text(arena, event, "error", run->error);
    if (run->timed_out)
        wf_set(arena, event, "timed_out", wf_bool(true));
    if (run->started)
        wf_set_number(arena, event, "log_end", (double)wf_log_size(&run->job->log));
    wf_step_end_group(run);
    if (run->groups)
        wf_set(arena, event, "groups", run->groups);
    if (run->explanation)
        wf_set(arena, event, "condition", run->explanation);
    if (run->reports.summary)
        wf_set(arena, event, "tests", run->reports.summary);
    if (run->outcome > WF_SUCCESS && !run->inherits_result)
        wf_set(arena, event, "tail", wf_log_tail(&run->job->log, arena, run->log_offset));
    wf_job_emit(run->job, event);
}

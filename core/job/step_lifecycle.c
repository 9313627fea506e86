/* A step from start to end, in the order of GitHub's runner: env, name, condition, timeout, the work, command
 * files, continue-on-error. */
#include "job/actions/internal.h"
#include "job/command_parts.h"
#include "job/context_parts.h"
#include "job/debug_parts.h"
#include "job/lifecycle_parts.h"

#include <math.h>

enum { HURRIED_CLEANUP_MS = 5000, DEFERRED_MINUTES = 5 };

/* Says whether a step's id is the workflow's own. The ids that are made up start with "__". */
static bool has_written_id(const wf_step *step)
{
    return !wf_starts_with(step->id, "__");
}

/* Says whether a step only waits for background steps or cancels one. */
static bool is_control(const wf_step *step)
{
    return step->kind > WF_STEP_USES;
}

static const char *default_name(wf_step_run *run)
{
    const wf_step *step = run->step;
    if (step->kind == WF_STEP_WAIT)
        return "Wait for background steps";
    if (step->kind == WF_STEP_CANCEL)
        return "Cancel a background step";
    if (step->uses)
        return wf_format(&run->arena, "Run %s", step->uses);
    if (wf_kind_of(step->run) == WF_FUNCTION) {
        if (has_written_id(step))
            return step->id;
        return wf_format(&run->arena, "Run the function at %s", wf_pos_text(&run->arena, step->run->pos));
    }
    WF_AUTO_BUF wf_buf arguments = {0};
    WF_EACH(argument, step->run)
        wf_buf_printf(&arguments, "%s ", wf_value_text(argument->value));
    wf_span script = wf_value_span(step->run);
    if (arguments.len)
        script = wf_span_of(arguments.ptr);
    script = wf_trim(script);
    wf_span line = {"", 0};
    wf_split(&script, '\n', &line);
    return wf_format(&run->arena, "Run %s", wf_excerpt(&run->arena, line, 72));
}

static void name_step(wf_step_run *run)
{
    static const char *const prefixes[] = {[WF_PRE] = "Pre ", [WF_MAIN] = "", [WF_POST] = "Post "};
    const char *name = "";
    wf_error ignored; /* a name that cannot be evaluated is shown as written */
    if (wf_expand_text(&name, &run->arena, run->step->name, &run->scope, &ignored) < 0)
        name = wf_value_text(run->step->name);
    if (!*name)
        name = default_name(run);
    wf_span own = wf_trim(wf_span_of(name));
    const char *prefix = prefixes[run->stage];
    if (run->frame->name)
        run->name = wf_format(&run->arena, "%s%s / %.*s", prefix, run->frame->name, (int)own.len, own.ptr);
    else
        run->name = wf_format(&run->arena, "%s%.*s", prefix, (int)own.len, own.ptr);
}

static const wf_condition *condition_of(const wf_step_run *run)
{
    if (run->stage == WF_MAIN)
        return &run->step->condition;
    return &run->action_run->action->condition[run->stage];
}

/* Says whether a step goes on when its job is cancelled. A cancel evaluates the running step's condition
 * again. Nothing else in it changes meanwhile, so the answer is found now, on the step's own thread. */
static bool outlives_cancel(wf_step_run *run)
{
    const wf_value *condition = condition_of(run)->expression;
    if (run->scope.cancelled || run->is_deferred)
        return true;
    if (!condition || !wf_expr_calls_status(condition->code))
        return false;
    wf_scope scope = wf_step_scope_if_cancelled(run);
    bool holds = false;
    wf_error ignored;
    return wf_condition_eval(&holds, &run->arena, condition, &scope, &ignored) == 0 && holds;
}

/* Sets up the step's stops, with a timeout of `minutes` from now unless that is 0. */
static void arm_stops(wf_step_run *run, double minutes)
{
    int64_t deadline = WF_NEVER;
    if (minutes > 0)
        deadline = wf_later(wf_now(), ceil(minutes * 60000));
    run->on_timeout = (wf_stop){.outer = run->frame->limits, .reason = WF_TIMED_OUT, .time = deadline};
    run->on_hurry = (wf_stop){.outer = &run->on_timeout,
                              .reason = WF_KILLED,
                              .alarm = wf_session_hurry_alarm(run->job->session),
                              .time = run->hurried ? HURRIED_CLEANUP_MS : 0};
    run->on_cancel = (wf_stop){.outer = &run->on_hurry, .reason = WF_CANCELLED, .alarm = run->job->cancel};
    run->limits = &run->on_timeout;
    run->stop = run->outlives_cancel ? &run->on_hurry : &run->on_cancel;
}

void wf_step_begin(wf_step_run *run, wf_frame *frame, const wf_step *step, wf_stage stage,
                   wf_action_run *action_run)
{
    wf_job_run *job = frame->sequence->job;
    *run = (wf_step_run){.job = job,
                         .sequence = frame->sequence,
                         .frame = frame,
                         .step = step,
                         .stage = stage,
                         .action_run = action_run,
                         .is_deferred = !step->document && !step->run,
                         .number = atomic_fetch_add(&job->step_count, 1) + 1,
                         .cwd = job->workspace,
                         .hurried = wf_alarm_is_due(wf_session_hurry_alarm(job->session)),
                         .outputs = wf_object(&frame->sequence->arena),
                         .exit_code = -1};
    wf_error err;
    int status = wf_step_describe(run, &err);
    name_step(run);
    if (status < 0)
        run->error = wf_strdup(&run->arena, err.message);
    run->outlives_cancel = outlives_cancel(run);
    arm_stops(run, 0);
}

/* Decides whether a step runs. An error in its `env` counts as one in its condition. */
static int evaluate_condition(bool *runs, wf_step_run *run, wf_error *err)
{
    const wf_condition *condition = condition_of(run);
    if (run->error)
        return wf_fail(err, WF_EINVAL, "%s", run->error);
    *runs = run->is_deferred || is_control(run->step);
    if (*runs)
        return WF_OK;
    run->scope.trace = wf_explain_begin(&run->arena, condition);
    int status = wf_condition_eval(runs, &run->arena, condition->expression, &run->scope, err);
    if (status == 0 && *runs && condition->function) {
        wf_script_call call = {.kind = WF_CALL_CONDITION,
                               .function = condition->function,
                               .step = run,
                               .scope = &run->scope,
                               .stop = run->stop};
        status = run->job->config->scripting->call(&run->sequence->script, run->job->session, &call, err);
        *runs = call.answer;
    }
    wf_step_explain(run, condition, status == 0 && *runs);
    return status;
}

/* Gives a step's timeout in minutes, or 0. As on GitHub, one that is no number is reported and ignored. */
static double timeout_of(wf_step_run *run)
{
    double minutes = run->is_deferred ? DEFERRED_MINUTES : 0;
    wf_error err;
    if (wf_expand_number(&minutes, &run->arena, run->step->timeout_minutes, &run->scope, &err) < 0)
        wf_step_annotate(run, "error", wf_format(&run->arena, "the step has no timeout: %s", err.message),
                         NULL);
    if (run->job->cell->workflow->whole_minutes)
        return trunc(minutes);
    return minutes;
}

static int perform(wf_step_run *run, wf_error *err)
{
    wf_job_run *job = run->job;
    if (job->stub)
        return wf_step_perform_stub(run, job->stub, err);
    if (run->is_deferred)
        return wf_step_call(run, NULL, err);
    const wf_stub *stub = wf_stub_for_step(&job->config->stubs, job->cell, run->step);
    if (stub) {
        wf_job_warn_stubbed_step(job, run->name);
        wf_warm_note_stub(job->warm, stub);
        return wf_step_perform_stub(run, stub, err);
    }
    if (run->step->kind == WF_STEP_RUN)
        return wf_step_perform_run(run, err);
    if (run->step->kind == WF_STEP_USES)
        return wf_step_perform_action(run, err);
    wf_step_perform_control(run);
    return WF_OK;
}

/* Records why a step's work returned an error: a cancel, its timeout of `minutes`, or the error itself. */
static void note_failure(wf_step_run *run, int status, const wf_error *err, double minutes)
{
    char number[WF_NUMBER_SIZE];
    wf_stop_reason reason = WF_GO_ON;
    if (status == WF_ESTOPPED)
        reason = wf_stop_check(run->stop);
    if (reason >= WF_CANCELLED) {
        run->outcome = WF_RESULT_CANCELLED;
        wf_log_line(&run->job->log, run->number,
                    reason == WF_KILLED ? "killed: there is no time left for it" : "cancelled");
    } else if (reason == WF_TIMED_OUT && wf_now() >= run->on_timeout.time) {
        run->timed_out = true;
        wf_step_fail(run, "the step timed out after %s minute%s", wf_number_text(number, minutes, 15),
                     minutes == 1 ? "" : "s");
    } else {
        wf_step_fail(run, "%s", err->message);
    }
}

/* Does a step's work between making its command files and reading them. */
static int perform_with_files(wf_step_run *run, wf_error *err)
{
    if (!is_control(run->step))
        WF_TRY(wf_stop_fail(run->stop, err));
    WF_TRY(wf_step_make_files(run, err));
    int status = perform(run, err);
    wf_step_read_files(run);
    if (status != 0 || run->outcome == WF_RESULT_CANCELLED || run->error)
        return status;
    WF_TRY(wf_arena_check(&run->arena, err));
    return wf_arena_check(&run->sequence->arena, err);
}

/* Runs a step once, and sets its outcome. */
static void attempt(wf_step_run *run, double minutes)
{
    run->attempts++;
    run->splits = 0;
    run->outcome = WF_SUCCESS;
    arm_stops(run, minutes);
    wf_error err;
    int status = perform_with_files(run, &err);
    if (status < 0)
        note_failure(run, status, &err, minutes);
    if (run->error && run->outcome == WF_SUCCESS)
        run->outcome = WF_FAILURE;
}

static void forget_attempt(wf_step_run *run)
{
    run->error = NULL;
    run->timed_out = false;
    run->repeat_command = NULL;
    run->stop_token = NULL;
    run->exit_code = -1;
    run->outputs = wf_object(&run->sequence->arena);
}

/* Waits out the delay if a failed step has attempts left. Returns whether there is to be another. */
static bool prepare_retry(wf_step_run *run)
{
    const wf_step *step = run->step;
    if (run->outcome != WF_FAILURE || run->stage != WF_MAIN || run->attempts >= step->attempts)
        return false;
    wf_log_line(&run->job->log, run->number, "attempt %u of %u failed; trying again", run->attempts,
                step->attempts);
    wf_job_release(run->job, 0, run->number);
    arm_stops(run, 0);
    wf_error err;
    if (wf_stop_wait(run->stop, -1, 0, wf_later(wf_now(), step->delay_seconds * 1000), &err) < 0) {
        note_failure(run, WF_ESTOPPED, &err, 0);
        return false;
    }
    forget_attempt(run);
    return true;
}

void wf_step_publish(const wf_step_run *run, wf_frame *frame)
{
    if (run->stage != WF_MAIN || !has_written_id(run->step))
        return;
    wf_arena *arena = &frame->sequence->arena;
    wf_value *entry = wf_object(arena);
    wf_set(arena, entry, "outputs", run->outputs);
    wf_set_text(arena, entry, "outcome", wf_result_name(run->outcome));
    wf_set_text(arena, entry, "conclusion", wf_result_name(run->conclusion));
    if (run->step->ok_exit_codes && run->exit_code >= 0)
        wf_set_number(arena, entry, "exit_code", run->exit_code);
    wf_set(arena, frame->steps, run->step->id, entry);
}

/* Sets a step's conclusion: its outcome, or success if continue-on-error excuses its failure. */
static void apply_continue_on_error(wf_step_run *run)
{
    run->conclusion = run->outcome;
    if (run->outcome != WF_FAILURE)
        return;
    wf_step_publish(run, run->frame); /* the expression may read the step's own outputs */
    bool excused = false;
    wf_error err;
    if (wf_expand_bool(&excused, &run->arena, run->step->continue_on_error, &run->scope, &err) < 0)
        wf_step_fail(run, "%s", err.message);
    /* A post stage runs after its callers have ended, and they would have excused it too. */
    if (run->stage != WF_MAIN) {
        for (const wf_action_run *caller = run->frame->caller; caller && !excused;
             caller = caller->frame->caller) {
            wf_scope scope = wf_frame_scope(caller->frame, &run->arena);
            if (wf_expand_bool(&excused, &run->arena, caller->step->continue_on_error, &scope, &err) < 0)
                wf_step_fail(run, "%s", err.message);
        }
    }
    run->conclusion = excused ? WF_SUCCESS : WF_FAILURE;
}

/* Fails a step that has ended, whatever its continue-on-error says. */
static void fail_without_excuse(wf_step_run *run, const wf_error *cause)
{
    wf_step_fail(run, "%s", cause->message);
    run->outcome = WF_FAILURE;
    run->conclusion = WF_FAILURE;
}

void wf_step_execute(wf_step_run *run)
{
    wf_step_emit_start(run);
    wf_step_name_action(run, run->step);
    double minutes = timeout_of(run);
    do
        attempt(run, minutes);
    while (prepare_retry(run));
    apply_continue_on_error(run);
    while (wf_pause_after(run)) {
        wf_job_warn(run->job, "the step '%s' failed, and was retried by hand", run->name);
        run->job->history.is_void = true;
        wf_job_release(run->job, 0, run->number);
        forget_attempt(run);
        attempt(run, minutes);
        apply_continue_on_error(run);
    }
    wf_step_record_tests(run);
    wf_error err;
    if (!run->job->log_failed && wf_log_check(&run->job->log, &err) < 0) {
        run->job->log_failed = true;
        fail_without_excuse(run, &err);
    }
    while (wf_limits_check(run->job, &err) < 0) {
        run->error = NULL; /* a command that was killed is only the effect */
        fail_without_excuse(run, &err);
    }
    wf_warm_judge_step(run);
    wf_hint_at_grants(run);
    wf_github_explain_401(run);
    wf_step_emit_end(run);
}

/* Passes a step's result on: to the composite action that it is in, or else to the job. */
static void conclude(const wf_step_run *run, wf_frame *frame)
{
    wf_job_run *job = run->job;
    wf_step_publish(run, frame);
    if (frame->action_path && run->stage == WF_MAIN) {
        if (run->conclusion > WF_SUCCESS && frame->status != WF_RESULT_CANCELLED)
            frame->status = run->conclusion;
    } else if (run->conclusion == WF_FAILURE) {
        wf_job_fail(job, wf_format(&job->sequence.arena, "the step '%s' failed", run->name));
    }
}

/* Ends a step that did not start: it is skipped, or with a negative `status` it has failed with `err`. */
static void end_unstarted(wf_step_run *run, int status, const wf_error *err)
{
    run->error = NULL;
    if (status < 0) {
        wf_step_emit_start(run);
        note_failure(run, status, err, 0);
    }
    if (run->error)
        run->outcome = WF_FAILURE;
    run->conclusion = run->outcome;
    wf_step_emit_end(run);
}

bool wf_run_step(wf_frame *frame, const wf_step *step, wf_stage stage, wf_action_run *action_run)
{
    wf_step_run run;
    wf_step_begin(&run, frame, step, stage, action_run);
    bool has_bad_env = run.error != NULL;
    bool runs = false;
    wf_error err;
    int status = evaluate_condition(&runs, &run, &err);
    if (status == 0 && runs) {
        wf_pause_before(&run);
        if (step->background && stage == WF_MAIN) {
            status = wf_background_start(&run, &err);
            if (status == 0) {
                wf_arena_free(&run.arena);
                return true;
            }
        }
    }
    if (status == 0 && runs)
        wf_step_execute(&run);
    else
        end_unstarted(&run, status, &err);
    wf_checkpoints_note_result(&run);
    conclude(&run, frame);
    wf_arena_free(&run.arena);
    return status == 0 || status == WF_ESTOPPED || has_bad_env;
}

void wf_run_deferred(wf_frame *frame)
{
    static const wf_value name = {.kind = WF_STRING, .text = "Deferred function", .count = 17};
    static const wf_step deferred = {.id = "__deferred", .name = &name, .attempts = 1};
    const wf_scripting *scripting = frame->sequence->job->config->scripting;
    while (scripting->take_deferred(frame->sequence->script))
        wf_run_step(frame, &deferred, WF_MAIN, NULL);
}

void wf_step_sequence_free(wf_step_sequence *sequence)
{
    for (size_t i = 0; i < sequence->held_scripts.len / sizeof(int); i++)
        wf_close((int *)sequence->held_scripts.ptr + i);
    wf_buf_free(&sequence->held_scripts);
    wf_arena_free(&sequence->arena);
}

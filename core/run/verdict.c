/* Decides how a run has ended, and stores and emits that. */
#include "run/internal.h"

/* Warns of each --stub that matched nothing. Returns whether any stub was used. */
static bool check_stubs(const wf_runner *runner)
{
    const wf_stubs *stubs = &runner->config->stubs;
    bool any_used = false;
    for (size_t i = 0; i < stubs->count; i++) {
        const wf_stub *stub = &stubs->items[i];
        if (stub->used)
            any_used = true;
        else if (stub->from_flag)
            wf_session_warn_routinely(runner->session, "--stub %s matched nothing that ran", stub->pattern);
    }
    return any_used;
}

static bool has_no_workflow(const wf_runner *runner)
{
    return runner->config->input.workflow->job_count == 0;
}

wf_verdict wf_runner_judge(wf_runner *runner, wf_error *err)
{
    const wf_cell *root = wf_schedule_root(runner->schedule);
    bool stubbed = check_stubs(runner) || runner->reused_stub;
    if (wf_events_check(wf_session_events(runner->session), err) < 0 ||
        wf_arena_check(runner->arena, err) < 0)
        return WF_FAILED;
    if (root->result > WF_SUCCESS) {
        wf_error_set(err, WF_EINVAL, "%s", root->reason ? root->reason : "");
        return WF_FAILED;
    }
    if (wf_filter_check(runner->config->input.filter, err) < 0)
        return WF_NOTHING_RUN;
    if (wf_rerun_skipped_all(runner->rerun)) {
        wf_error_set(err, WF_EINVAL, "every job that had not passed is left out; name one with --job");
        return WF_NOTHING_RUN;
    }
    runner->missing = wf_completeness_finish(&runner->completeness);
    if (wf_arena_check(runner->arena, err) < 0)
        return WF_FAILED;
    if (runner->foreign && !runner->started && !runner->missing) {
        wf_error_set(err, WF_EINVAL, "no job is for this platform");
        return WF_NOTHING_RUN;
    }
    if (!runner->missing && wf_runner_check_only_tests(runner, err) < 0)
        return WF_NOTHING_RUN;
    bool has_unrun_work = runner->foreign || wf_session_has_flag(runner->session, WF_WORK_LEFT_OUT);
    if (runner->config->strict && (stubbed || has_unrun_work)) {
        wf_error_set(err, WF_EINVAL, "--strict: something was %s", stubbed ? "stubbed" : "not run");
        return WF_FAILED;
    }
    if (has_no_workflow(runner))
        wf_error_set(err, WF_OK, "no workflow would start on %s",
                     wf_value_text(wf_dig(runner->config->input.contexts, "github.event_name")));
    return runner->missing ? WF_INCOMPLETE : WF_PASSED;
}

static bool was_cancelled(const wf_runner *runner)
{
    if (!runner->schedule)
        return false;
    return runner->handled_stop || wf_schedule_root(runner->schedule)->result == WF_RESULT_CANCELLED;
}

static const char *result_name(const wf_runner *runner, wf_verdict verdict)
{
    if (verdict == WF_PASSED)
        return has_no_workflow(runner) ? "skipped" : "success";
    if (verdict == WF_INCOMPLETE)
        return "incomplete";
    if (verdict == WF_FAILED && was_cancelled(runner))
        return "cancelled";
    return "failure";
}

/* Sets the keys that the record and "run.end" share. */
static void add_result(const wf_runner *runner, wf_value *object, wf_verdict verdict, const wf_error *why)
{
    wf_arena *arena = runner->arena;
    wf_masker *masker = wf_session_masker(runner->session);
    wf_set_text(arena, object, "result", result_name(runner, verdict));
    if (verdict == WF_INCOMPLETE)
        wf_extend(arena, object, wf_mask_value(masker, arena, runner->missing));
    else if ((verdict != WF_PASSED || has_no_workflow(runner)) && *why->message)
        wf_set(arena, object, "reason", wf_mask_value(masker, arena, wf_string(arena, why->message)));
    wf_set_number(arena, object, "duration_ms", (double)(wf_now() - runner->began));
}

/* Makes the "run.end" event, and stores it in the journal in place of any earlier one. */
static int store_end(const wf_value **out, const wf_runner *runner, wf_verdict verdict, const wf_error *why,
                     wf_error *err)
{
    wf_value *event = wf_event(runner->arena, "run.end");
    wf_set_number(runner->arena, event, "run", (double)runner->config->record.id);
    add_result(runner, event, verdict, why);
    const wf_value *outputs = NULL;
    if (runner->schedule)
        outputs = wf_schedule_root(runner->schedule)->outputs;
    wf_set(runner->arena, event, "outputs", outputs);
    *out = event;
    return wf_events_store_end(wf_session_events(runner->session), wf_session_masker(runner->session), event,
                               err);
}

/* Replaces the end by that of a failure. If that cannot be stored either, the journal is left without one. */
static const wf_value *store_failure(const wf_runner *runner, const wf_error *why)
{
    const wf_value *event;
    wf_error ignored;
    int status = store_end(&event, runner, WF_FAILED, why, &ignored);
    (void)status;
    return event;
}

/* The record is written last. It could not be corrected on a full disk, whereas the journal can be
 * cut back. */
wf_verdict wf_runner_end_record(wf_runner *runner, wf_value *description, wf_verdict verdict,
                                const wf_error *why)
{
    const wf_value *event;
    wf_error journal_error, save_error;
    bool has_failed = verdict != WF_PASSED && verdict != WF_INCOMPLETE;
    if (store_end(&event, runner, verdict, why, &journal_error) < 0 && !has_failed) {
        verdict = WF_FAILED;
        why = &journal_error;
        event = store_failure(runner, why);
    }
    add_result(runner, description, verdict, why);
    if (wf_arena_check(runner->arena, &save_error) < 0 ||
        wf_record_save(&runner->config->record, &runner->config->store, description, &save_error) < 0) {
        verdict = WF_FAILED;
        event = store_failure(runner, &save_error);
    }
    wf_events_close_journal(wf_session_events(runner->session));
    wf_session_emit(runner->session, event);
    return verdict;
}

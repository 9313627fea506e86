/* Works out the reason for each job's and step's result from a run's events. */
#include "cli/inspect/why.h"

#include "base/path.h"
#include "cli/console/output.h"

#include <stdlib.h>

enum { MAX_DEPTH = 16 };

static const char *not_ended(const run_view *view)
{
    if (has_result(view->run, "result", "running"))
        return "it is still running";
    return "wfrun was killed while it ran";
}

static const char *false_condition_reason(const wf_value *condition)
{
    return wf_flag_at(condition, "function") ? "its condition did not hold" : "its condition is false";
}

/* Gives the reason of a job or step that ran because its condition held, and otherwise NULL. */
static const char *true_condition_reason(const wf_value *subject)
{
    return wf_flag_at(wf_value_get(subject, "condition"), "holds") ? "its condition is true" : NULL;
}

/* Tells whether a condition was false for the success() that it implicitly starts with. */
static bool lacked_success(const wf_value *condition)
{
    return wf_find(condition, "implicit_success") && !wf_flag_at(condition, "implicit_success");
}

/* Says what made success() false for a step. `failed` is the first step of its list that failed, or NULL. */
static const char *why_not_success(wf_arena *arena, const wf_value *job, const wf_value *condition,
                                   const wf_value *failed)
{
    const char *reason = wf_get_text(job, "reason");
    if (has_result(condition, "status", "cancelled")) {
        if (reason)
            return wf_format(arena, "the job was cancelled: %s", reason);
        return "the job was cancelled";
    }
    if (failed)
        return wf_format(arena, "the step '%s' failed", wf_text_at(failed, "name"));
    if (reason && has_result(condition, "status", "failure"))
        return wf_format(arena, "the job had failed: %s", reason);
    return "a step before it did not succeed";
}

static const char *failed_step_reason(wf_arena *arena, const wf_value *step)
{
    const char *error = wf_get_text(step, "error");
    if (!error)
        error = "a step that it runs or waits for failed";
    const char *attempts = "";
    if (wf_find(step, "attempts"))
        attempts = wf_format(arena, ", on the last of %.0f attempts", wf_number_at(step, "attempts"));
    const char *excuse = has_result(step, "conclusion", "success") ? "; continue-on-error excuses it" : "";
    return wf_format(arena, "%s%s%s", error, attempts, excuse);
}

static const char *cancelled_step_reason(const wf_value *job)
{
    if (has_result(job, "result", "cancelled"))
        return wf_get_text(job, "reason");
    return wf_find(job, "result") ? "a `cancel` step stopped it" : NULL;
}

static const char *skipped_step_reason(wf_arena *arena, const wf_value *job, const wf_value *condition,
                                       const wf_value *failed)
{
    if (!condition)
        return NULL;
    if (lacked_success(condition))
        return wf_format(arena, "the implicit success() is false, as %s",
                         why_not_success(arena, job, condition, failed));
    if (has_result(condition, "status", "success"))
        return false_condition_reason(condition);
    return wf_format(arena, "%s, after %s", false_condition_reason(condition),
                     why_not_success(arena, job, condition, failed));
}

/* Gives the reason for a step's result, or NULL if there is nothing to explain. `failed` is the first step of
 * its list that failed, or NULL. */
static const char *step_reason(run_view *view, const wf_value *job, const wf_value *step,
                               const wf_value *failed)
{
    wf_arena *arena = &view->arena;
    const char *reuse = reuse_text(arena, step);
    if (reuse)
        return reuse;
    if (!wf_find(step, "outcome"))
        return not_ended(view);
    if (has_result(step, "outcome", "failure"))
        return failed_step_reason(arena, step);
    if (has_result(step, "outcome", "cancelled"))
        return cancelled_step_reason(job);
    if (has_result(step, "outcome", "skipped"))
        return skipped_step_reason(arena, job, wf_value_get(step, "condition"), failed);
    if (wf_find(step, "attempts"))
        return wf_format(arena, "it passed on attempt %.0f", wf_number_at(step, "attempts"));
    if (wf_find(step, "exit_code"))
        return wf_format(arena, "it accepts the exit status %.0f", wf_number_at(step, "exit_code"));
    return true_condition_reason(step);
}

static int by_number(const void *a, const void *b)
{
    double left = wf_number_at(((const wf_entry *)a)->value, "step");
    double right = wf_number_at(((const wf_entry *)b)->value, "step");
    return (left > right) - (left < right);
}

static void annotate_steps(run_view *view, const wf_value *job)
{
    const wf_value *steps = wf_value_get(job, "steps");
    /* By depth, the first step that failed: in the job, and in each action that is open. */
    const wf_value *failed[MAX_DEPTH + 1] = {0};
    if (wf_value_count(steps))
        qsort(steps->entries, steps->count, sizeof *steps->entries, by_number);
    WF_EACH(entry, steps) {
        wf_value *step = (wf_value *)entry->value;
        size_t depth = (size_t)WF_MAX(0, WF_MIN(wf_number_at(step, "depth"), MAX_DEPTH - 1));
        failed[depth + 1] = NULL;
        const wf_value *first_failed = failed[depth] ? failed[depth] : failed[0];
        wf_set_text(&view->arena, step, "because", step_reason(view, job, step, first_failed));
        if (!failed[depth] && has_result(step, "conclusion", "failure"))
            failed[depth] = step;
    }
}

/* Tells whether a job's stored reason only repeats its condition, which `wfrun why` prints by itself. The
 * words are those of core/schedule. No key says the same: a reason in which a secret was masked is shown as
 * it is. */
static bool only_repeats_condition(const wf_value *job)
{
    return wf_starts_with(wf_text_at(job, "reason"), "its condition is false") && wf_find(job, "condition");
}

/* Gives the reason for a job's result, or NULL if there is nothing to explain. */
static const char *job_reason(run_view *view, const wf_value *job)
{
    wf_arena *arena = &view->arena;
    const char *reason = wf_get_text(job, "reason");
    const char *reuse = reuse_text(arena, job);
    if (reuse && reason)
        return wf_format(arena, "%s; %s", reason, reuse);
    if (reuse)
        return reuse;
    if (!wf_find(job, "result"))
        return not_ended(view);
    if (has_result(job, "result", "failure") && has_result(job, "conclusion", "success"))
        return wf_format(arena, "%s; continue-on-error excuses it", reason ? reason : "a job in it failed");
    if (only_repeats_condition(job))
        return false_condition_reason(wf_value_get(job, "condition"));
    if (reason)
        return reason;
    if (!wf_flag_at(job, "call") || has_result(job, "result", "success"))
        return true_condition_reason(job);
    if (has_result(job, "result", "skipped"))
        return "every job of the workflow that it calls was skipped";
    return "a job of the workflow that it calls did not succeed";
}

static int severity(const wf_value *job)
{
    if (!job)
        return 0;
    if (has_result(job, "result", "failure"))
        return 3;
    if (has_result(job, "result", "cancelled"))
        return 2;
    return 1;
}

/* Gives the job with the worse result, or the first if they are equal. Either may be NULL. */
static const wf_value *worse_of(const wf_value *first, const wf_value *second)
{
    return severity(second) > severity(first) ? second : first;
}

/* Gives a job's key in `origins`: "CALLER/ID", with the caller's number, since an id is unique only within
 * one call of its workflow. "CALLER/" is the whole call. */
static const char *key_of(wf_arena *arena, const wf_value *job, const char *number_key, const char *id)
{
    return wf_format(arena, "%.0f/%s", wf_number_at(job, number_key), wf_path_name(id));
}

static void note_origin(wf_arena *arena, wf_value *origins, const char *key, const wf_value *origin)
{
    wf_set(arena, origins, key, worse_of(wf_value_get(origins, key), origin));
}

/* Tells whether a job was skipped because of the jobs before it. A condition such as `always() && false` owes
 * nothing to them. */
static bool was_skipped_for_needs(const wf_value *job)
{
    const wf_value *condition = wf_value_get(job, "condition");
    const char *text = wf_text_at(condition, "text");
    if (!has_result(job, "result", "skipped") || wf_flag_at(condition, "holds"))
        return false;
    return lacked_success(condition) || strcasestr(text, "needs") || strcasestr(text, "success") ||
           strcasestr(text, "failure");
}

/* Gives the job that the result of one that did not pass goes back to, or NULL if the result is its own.
 * `before` is the origin among the jobs that it needs. */
static const wf_value *cause_of(wf_arena *arena, const wf_value *origins, const wf_value *job,
                                const wf_value *before)
{
    if (wf_flag_at(job, "call"))
        return wf_value_get(origins, key_of(arena, job, "job", ""));
    return was_skipped_for_needs(job) ? before : NULL;
}

/* Sets a job's `cause`, and adds the job to `origins`. That holds each job's origin so far: the job at which
 * the trouble in it or before it began. */
static void trace_back(run_view *view, wf_value *origins, wf_value *job)
{
    wf_arena *arena = &view->arena;
    const wf_value *before = NULL;
    WF_EACH(need, wf_value_get(job, "needed"))
        before = worse_of(before, wf_value_get(origins, key_of(arena, job, "caller", need->key)));
    const wf_value *origin = before;
    if (has_result(job, "conclusion", "failure cancelled skipped")) {
        const wf_value *cause = cause_of(arena, origins, job, before);
        if (cause)
            wf_set(arena, job, "cause", out_pick(arena, cause, "job id name result because"));
        origin = cause ? cause : worse_of(job, before);
    }
    note_origin(arena, origins, key_of(arena, job, "caller", wf_text_at(job, "id")), origin);
    note_origin(arena, origins, key_of(arena, job, "caller", ""), origin);
}

void why_annotate(run_view *view)
{
    wf_value *origins = wf_object(&view->arena);
    WF_EACH(open, view->open_steps) {
        if (open->value)
            wf_push(&view->arena, (wf_value *)wf_value_get(run_view_job(view, open->value), "steps"),
                    open->value);
    }
    /* In the view a job comes after those that it needs, and a call after its jobs. */
    WF_EACH(entry, view->jobs) {
        wf_value *job = (wf_value *)entry->value;
        wf_set_text(&view->arena, job, "because", job_reason(view, job));
        annotate_steps(view, job);
        trace_back(view, origins, job);
    }
}

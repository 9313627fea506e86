#include "cli/inspect/why.h"

#include "base/path.h"
#include "cli/console/output.h"

#include <stdlib.h>

enum { MAX_DEPTH = 16 };

static const char *not_ended(const run_view *r)
{
    return has_result(r->run, "result", "running") ? "it is still running" : "wfrun was killed while it ran";
}

static const char *unless_condition_held(const wf_value *condition)
{
    return wf_flag_at(condition, "function") ? "its condition did not hold" : "its condition is false";
}

static const char *when_condition_held(const wf_value *subject)
{
    return wf_flag_at(wf_value_get(subject, "condition"), "holds") ? "its condition is true" : NULL;
}

static bool lacked_success(const wf_value *condition)
{
    return wf_find(condition, "implicit_success") && !wf_flag_at(condition, "implicit_success");
}

/* What made success() false for a step. `failed` is the first step of its list that failed, or NULL. */
static const char *obstacle(wf_arena *arena, const wf_value *job, const wf_value *condition,
                            const wf_value *failed)
{
    const char *reason = wf_get_text(job, "reason");
    if (has_result(condition, "status", "cancelled"))
        return reason ? wf_format(arena, "the job was cancelled: %s", reason) : "the job was cancelled";
    if (failed)
        return wf_format(arena, "the step '%s' failed", wf_text_at(failed, "name"));
    return reason && has_result(condition, "status", "failure")
               ? wf_format(arena, "the job had failed: %s", reason)
               : "a step before it did not succeed";
}

static const char *step_failure(wf_arena *arena, const wf_value *step)
{
    const char *error = wf_get_text(step, "error");
    return wf_format(arena, "%s%s%s", error ? error : "a step that it runs or waits for failed",
                     wf_find(step, "attempts")
                         ? wf_format(arena, ", on the last of %.0f attempts", wf_number_at(step, "attempts"))
                         : "",
                     has_result(step, "conclusion", "success") ? "; continue-on-error excuses it" : "");
}

static const char *step_reason(run_view *r, const wf_value *job, const wf_value *step, const wf_value *failed)
{
    wf_arena *arena = &r->arena;
    const wf_value *condition = wf_value_get(step, "condition");
    if (reuse_text(arena, step))
        return reuse_text(arena, step);
    if (!wf_find(step, "outcome"))
        return not_ended(r);
    if (has_result(step, "outcome", "failure"))
        return step_failure(arena, step);
    if (has_result(step, "outcome", "cancelled"))
        return has_result(job, "result", "cancelled") ? wf_get_text(job, "reason")
               : wf_find(job, "result")               ? "a `cancel` step stopped it"
                                                      : NULL;
    if (has_result(step, "outcome", "skipped") && lacked_success(condition))
        return wf_format(arena, "the implicit success() is false, as %s",
                         obstacle(arena, job, condition, failed));
    if (has_result(step, "outcome", "skipped"))
        return !condition ? NULL
               : has_result(condition, "status", "success")
                   ? unless_condition_held(condition)
                   : wf_format(arena, "%s, after %s", unless_condition_held(condition),
                               obstacle(arena, job, condition, failed));
    if (wf_find(step, "attempts"))
        return wf_format(arena, "it passed on attempt %.0f", wf_number_at(step, "attempts"));
    if (wf_find(step, "exit_code"))
        return wf_format(arena, "it accepts the exit status %.0f", wf_number_at(step, "exit_code"));
    return when_condition_held(step);
}

static int by_number(const void *a, const void *b)
{
    double left = wf_number_at(((const wf_entry *)a)->value, "step"),
           right = wf_number_at(((const wf_entry *)b)->value, "step");
    return (left > right) - (left < right);
}

static void annotate_steps(run_view *r, const wf_value *job)
{
    const wf_value *steps = wf_value_get(job, "steps");
    const wf_value *failed[MAX_DEPTH + 1] = {0}; /* the first in the job, and in each action that is open */
    if (wf_value_count(steps))
        qsort(steps->entries, steps->count, sizeof *steps->entries, by_number);
    WF_EACH(entry, steps) {
        wf_value *step = (wf_value *)entry->value;
        size_t depth = (size_t)WF_MAX(0, WF_MIN(wf_number_at(step, "depth"), MAX_DEPTH - 1));
        failed[depth + 1] = NULL;
        wf_set_text(&r->arena, step, "because",
                    step_reason(r, job, step, failed[depth] ? failed[depth] : failed[0]));
        if (!failed[depth] && has_result(step, "conclusion", "failure"))
            failed[depth] = step;
    }
}

static const char *job_reason(run_view *r, const wf_value *job)
{
    wf_arena *arena = &r->arena;
    const char *reason = wf_get_text(job, "reason"), *reuse = reuse_text(arena, job);
    if (reuse)
        return reason ? wf_format(arena, "%s; %s", reason, reuse) : reuse;
    if (!wf_find(job, "result"))
        return not_ended(r);
    if (has_result(job, "result", "failure") && has_result(job, "conclusion", "success"))
        return wf_format(arena, "%s; continue-on-error excuses it", reason ? reason : "a job in it failed");
    if (reason && wf_starts_with(reason, "its condition is false") && wf_find(job, "condition"))
        return unless_condition_held(wf_value_get(job, "condition"));
    if (reason || !wf_flag_at(job, "call") || has_result(job, "result", "success"))
        return reason ? reason : when_condition_held(job);
    return has_result(job, "result", "skipped") ? "every job of the workflow that it calls was skipped"
                                                : "a job of the workflow that it calls did not succeed";
}

static int gravity(const wf_value *job)
{
    return !job                                     ? 0
           : has_result(job, "result", "failure")   ? 3
           : has_result(job, "result", "cancelled") ? 2
                                                    : 1;
}

static const wf_value *graver(const wf_value *first, const wf_value *second)
{
    return gravity(second) > gravity(first) ? second : first;
}

/* A job's id is unique within one call of its workflow, which "CALLER/ID" names. "CALLER/" is the whole call.
 */
static const char *key_of(wf_arena *arena, const wf_value *job, const char *number_key, const char *id)
{
    return wf_format(arena, "%.0f/%s", wf_number_at(job, number_key), wf_path_name(id));
}

static void blame(wf_arena *arena, wf_value *origins, const char *key, const wf_value *origin)
{
    wf_set(arena, origins, key, graver(wf_value_get(origins, key), origin));
}

/* A condition such as `always() && false` owes nothing to the jobs before it. */
static bool was_skipped_for_needs(const wf_value *job)
{
    const wf_value *condition = wf_value_get(job, "condition");
    const char *text = wf_text_at(condition, "text");
    return has_result(job, "result", "skipped") && !wf_flag_at(condition, "holds") &&
           (lacked_success(condition) || strcasestr(text, "needs") || strcasestr(text, "success") ||
            strcasestr(text, "failure"));
}

/* `origins` holds, for each job so far, the job at which the trouble in it or before it began. */
static void trace_back(run_view *r, wf_value *origins, wf_value *job)
{
    wf_arena *arena = &r->arena;
    const wf_value *before = NULL, *inside = wf_value_get(origins, key_of(arena, job, "job", ""));
    WF_EACH(need, wf_value_get(job, "needed"))
        before = graver(before, wf_value_get(origins, key_of(arena, job, "caller", need->key)));
    bool passed = !has_result(job, "conclusion", "failure cancelled skipped");
    const wf_value *cause = passed                       ? NULL
                            : wf_flag_at(job, "call")    ? inside
                            : was_skipped_for_needs(job) ? before
                                                         : NULL;
    if (cause)
        wf_set(arena, job, "cause", out_pick(arena, cause, "job id name result because"));
    const wf_value *origin = passed ? before : cause ? cause : graver(job, before);
    blame(arena, origins, key_of(arena, job, "caller", wf_text_at(job, "id")), origin);
    blame(arena, origins, key_of(arena, job, "caller", ""), origin);
}

void why_annotate(run_view *r)
{
    wf_value *origins = wf_object(&r->arena);
    WF_EACH(open, r->open_steps) {
        if (open->value)
            wf_push(&r->arena, (wf_value *)wf_value_get(run_view_job(r, open->value), "steps"), open->value);
    }
    /* A job stands behind those that it needs, and a call behind its jobs. */
    WF_EACH(entry, r->jobs) {
        wf_value *job = (wf_value *)entry->value;
        wf_set_text(&r->arena, job, "because", job_reason(r, job));
        annotate_steps(r, job);
        trace_back(r, origins, job);
    }
}

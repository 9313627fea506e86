/* What a night has stubbed or left out, and whether that is more than on the last green night. */
#include "cli/nightly/internal.h"

#include "base/digest.h"
#include "base/json.h"
#include "events/events.h"

enum { ALL_GAPS = 1000000 };

/* Gives the job that a warning says was not run, or not run whole; else NULL. */
static const wf_value *job_with_gap(const run_view *view, const wf_value *note)
{
    if (!wf_find(note, "gap") || has_result(note, "gap", WF_GAP_STALE_REF " " WF_JOB_GAPS))
        return NULL;
    if (!has_result(note, "gap", WF_GAP_UNRUN_JOB))
        return run_view_job(view, note);
    WF_EACH(job, view->jobs) {
        if (has_result(job->value, "result", "skipped") &&
            wf_streq(wf_text_at(job->value, "name"), wf_text_at(note, "name")))
            return job->value;
    }
    return NULL;
}

/* Gives a key from a job's id and matrix. A job is known both by its name and by this key, since either may
 * hold a date or a commit. */
static const char *cell_key(wf_arena *arena, const wf_value *job)
{
    return wf_format(arena, "%s\n%s", wf_text_at(job, "id"),
                     wf_digest_name(arena, wf_json_text(arena, wf_value_get(job, "matrix"), 0)));
}

/* Counts the job's steps that were stubbed or left out. Gives ALL_GAPS if the job itself was. */
static double count_gaps(const run_view *view, const wf_value *job)
{
    double count = 0;
    WF_EACH(note, view->notes) {
        if (job_with_gap(view, note->value) != job)
            continue;
        if (has_result(note->value, "gap", WF_GAP_UNRUN_JOB " " WF_GAP_STUBBED_JOB))
            return ALL_GAPS;
        count++;
    }
    return count;
}

bool night_has_gaps(const run_view *view)
{
    WF_EACH(note, view->notes) {
        if (job_with_gap(view, note->value))
            return true;
    }
    return false;
}

const wf_value *night_passed_jobs(wf_arena *arena, const run_view *view)
{
    wf_value *passed = wf_map(arena);
    WF_EACH(job, view->jobs) {
        if (!has_result(job->value, "conclusion", "success"))
            continue;
        const wf_value *gaps = wf_number(arena, count_gaps(view, job->value));
        wf_set(arena, passed, wf_text_at(job->value, "name"), gaps);
        wf_set(arena, passed, cell_key(arena, job->value), gaps);
    }
    return passed;
}

const wf_value *night_gaps(wf_arena *arena, const run_view *view, const wf_value *passed)
{
    wf_value *gaps = wf_array(arena);
    WF_EACH(note, view->notes) {
        const wf_value *job = job_with_gap(view, note->value);
        if (!job)
            continue;
        const char *name = wf_text_at(job, "name");
        const char *key = wf_find(passed, name) ? name : cell_key(arena, job);
        if (!wf_find(passed, key) || count_gaps(view, job) <= wf_number_at(passed, key))
            continue;
        const char *message = wf_text_at(note->value, "message");
        if (run_view_job(view, note->value))
            message = wf_format(arena, "%s: %s", name, message);
        wf_push(arena, gaps, wf_string(arena, message));
    }
    return gaps;
}

bool night_ran_a_job(const run_view *view)
{
    WF_EACH(job, view->jobs) {
        if (!has_result(job->value, "result", "skipped"))
            return true;
    }
    return false;
}

/* What a night's digest says beyond the run's own summary. */
#include "cli/nightly/nightly.h"

#include "api/private.h"
#include "base/digest.h"
#include "base/json.h"
#include "cli/console/output.h"
#include "events/events.h"
#include "git/history.h"

/* Mail carries lines of 998 bytes. */
enum { MAX_COMMITS = 20, LONGEST_LINE = 900, ALL_GAPS = 1000000 };

/* The job that a warning says was not run, or not run whole; else NULL. */
static const wf_value *job_with_gap(const run_view *r, const wf_value *note)
{
    if (!wf_find(note, "gap") || has_result(note, "gap", WF_GAP_STALE_REF))
        return NULL;
    if (!has_result(note, "gap", WF_GAP_UNRUN_JOB))
        return run_view_job(r, note);
    WF_EACH(job, r->jobs) {
        if (has_result(job->value, "result", "skipped") &&
            wf_streq(wf_text_at(job->value, "name"), wf_text_at(note, "name")))
            return job->value;
    }
    return NULL;
}

/* A job is known by its name and by this, since either may hold a date or a commit. */
static const char *cell_key(wf_arena *arena, const wf_value *job)
{
    return wf_format(arena, "%s\n%s", wf_text_at(job, "id"),
                     wf_digest_name(arena, wf_json_text(arena, wf_value_get(job, "matrix"), 0)));
}

/* How many of the job's steps were stubbed or left out; ALL_GAPS if the job itself was. */
static double count_gaps(const run_view *r, const wf_value *job)
{
    double count = 0;
    WF_EACH(note, r->notes) {
        if (job_with_gap(r, note->value) != job)
            continue;
        if (has_result(note->value, "gap", WF_GAP_UNRUN_JOB " " WF_GAP_STUBBED_JOB))
            return ALL_GAPS;
        count++;
    }
    return count;
}

bool night_has_gaps(const run_view *r)
{
    WF_EACH(note, r->notes) {
        if (job_with_gap(r, note->value))
            return true;
    }
    return false;
}

const wf_value *night_passed_jobs(wf_arena *arena, const run_view *r)
{
    wf_value *passed = wf_map(arena);
    WF_EACH(job, r->jobs) {
        if (!has_result(job->value, "conclusion", "success"))
            continue;
        const wf_value *gaps = wf_number(arena, count_gaps(r, job->value));
        wf_set(arena, passed, wf_text_at(job->value, "name"), gaps);
        wf_set(arena, passed, cell_key(arena, job->value), gaps);
    }
    return passed;
}

const wf_value *night_gaps(wf_arena *arena, const run_view *r, const wf_value *passed)
{
    wf_value *gaps = wf_array(arena);
    WF_EACH(note, r->notes) {
        const wf_value *job = job_with_gap(r, note->value);
        if (!job)
            continue;
        const char *name = wf_text_at(job, "name"), *message = wf_text_at(note->value, "message"),
                   *key = wf_find(passed, name) ? name : cell_key(arena, job);
        if (wf_find(passed, key) && count_gaps(r, job) > wf_number_at(passed, key))
            wf_push(arena, gaps,
                    wf_string(arena, run_view_job(r, note->value) ? wf_format(arena, "%s: %s", name, message)
                                                                  : message));
    }
    return gaps;
}

void night_print_commits(cli *c, const run_view *r, const wf_value *green)
{
    const char *older = wf_text_at(green, "commit"), *newer = wf_text_at(r->run, "commit");
    const wf_value *record, *commits = NULL;
    wf_error err;
    if (!green) {
        out_printf("\nNo earlier night was green.\n");
        return;
    }
    out_printf("\n%s since the last green night (run %.0f, at %.8s)\n",
               wf_streq(older, newer) ? "No commits" : "Commits", wf_number_at(green, "run"), older);
    if (wf_flag_at(r->run, "dirty"))
        out_printf("  (uncommitted changes)\n");
    if (wf_streq(older, newer))
        return;
    if (wf_store_read_run(&record, &c->arena, wf_engine_store(c->engine),
                          (uint64_t)wf_number_at(r->run, "run"), &err) < 0 ||
        wf_git_commits_between(&commits, &c->arena, wf_value_get(record, "snapshot"), older, newer,
                               MAX_COMMITS + 1, &err) < 0)
        out_printf("  not known: %s\n", err.message);
    else if (!wf_value_count(commits))
        out_printf("  none: the branch was moved back, to %.8s\n", newer);
    for (size_t i = 0; i < WF_MIN(wf_value_count(commits), (size_t)MAX_COMMITS); i++) {
        const wf_value *commit = wf_value_at(commits, i);
        out_field(OUT_PLAIN,
                  wf_format(&c->arena, "  %.8s %s (%s)", wf_text_at(commit, "commit"),
                            wf_excerpt(&c->arena, wf_span_of(wf_text_at(commit, "subject")), 200),
                            wf_text_at(commit, "author")),
                  0);
        out_printf("\n");
    }
    if (wf_value_count(commits) > MAX_COMMITS)
        out_printf("  and more: git log %.12s..%.12s\n", older, newer);
}

const char *night_plain_text(wf_arena *arena, const char *text)
{
    WF_AUTO_BUF wf_buf plain = {0};
    size_t line_start = 0;
    for (wf_span rest = wf_span_of(text); rest.len;) {
        uint32_t code = 0;
        size_t length = wf_utf8_decode(rest, &code);
        code = length ? code : 0xFFFD;
        if (code != '\n' && plain.len - line_start >= LONGEST_LINE) {
            line_start = plain.len;
            wf_buf_puts(&plain, "\n  ");
        }
        if (code == '\n' || code == '\t' || (code >= ' ' && (code < 0x7F || code > 0x9F)))
            wf_utf8_encode(&plain, code);
        line_start = code == '\n' ? plain.len : line_start;
        length = WF_MAX(length, 1U);
        rest = (wf_span){rest.ptr + length, rest.len - length};
    }
    return wf_buf_keep(&plain, arena);
}

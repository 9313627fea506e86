#include "cli/nightly/news.h"

#include "cli/console/output.h"
#include "cli/history/history.h"
#include "cli/nightly/internal.h"

enum { MAX_LISTED = 20 };

/* The lines of each paragraph. */
typedef struct news {
    wf_arena *arena;
    double run;
    wf_value *new_failures, *old_failures, *slower, *worse;
} news;

static void add_line(const news *self, wf_value *lines, const char *job, const char *text)
{
    wf_push(self->arena, lines, wf_string(self->arena, wf_format(self->arena, "  %s: %s", job, text)));
}

/* Gives the step that has made a job fail, or NULL. */
static const wf_value *cause_of(const wf_value *job)
{
    WF_EACH(step, wf_value_get(job, "steps")) {
        if (run_view_is_cause(step->value))
            return step->value;
    }
    return NULL;
}

/* Tells whether a failed job is new, unless its tests will, and gives its entry for `failing`. `earlier` is
 * that of the nights before, or NULL if they are not known. */
static const wf_value *add_failed_job(const news *self, const wf_value *job, const wf_value *earlier)
{
    wf_arena *arena = self->arena;
    const char *name = wf_text_at(job, "name");
    const wf_value *cause = cause_of(job);
    const wf_value *before = wf_value_get(earlier, name);
    const char *what = "the job";
    if (cause)
        what = wf_format(arena, "the step '%s'", wf_text_at(cause, "name"));
    /* A step's name may have the date or the commit in it. */
    const char *key = wf_get_text(cause, "id") ? wf_text_at(cause, "id") : what;
    bool is_told = earlier && !wf_value_count(wf_dig(cause, "tests.failures"));
    if (wf_streq(wf_get_text(before, "step"), key)) {
        if (is_told)
            add_line(self, self->old_failures, name,
                     wf_format(arena, "%s, since run %.0f", what, wf_number_at(before, "since")));
        return before;
    }
    if (is_told)
        add_line(self, self->new_failures, name, what);
    wf_value *entry = wf_object(arena);
    wf_set_text(arena, entry, "step", wf_strdup(arena, key));
    wf_set_number(arena, entry, "since", self->run);
    return entry;
}

/* Compares the failed jobs with the series' `failing`, and brings that up to date. A job that has not run to
 * its end tonight stays as it was. */
static void add_failed_jobs(const news *self, night *tonight)
{
    wf_arena *arena = self->arena;
    const wf_value *earlier = wf_value_get(tonight->history, "failing");
    wf_value *failing = wf_map(arena);
    wf_value *passed = wf_map(arena);
    if (!earlier && wf_find(tonight->history, "green") && !wf_flag_at(tonight->history, "troubled"))
        earlier = wf_map(arena);
    WF_EACH(entry, tonight->view.jobs) {
        const wf_value *job = entry->value;
        const char *name = wf_strdup(arena, wf_text_at(job, "name"));
        if (has_result(job, "conclusion", "success"))
            wf_set(arena, passed, name, NULL);
        else if (run_view_has_failed(job) && !wf_flag_at(job, "call"))
            wf_set(arena, failing, name, add_failed_job(self, job, earlier));
    }
    WF_EACH(entry, earlier) {
        if (!wf_find(passed, entry->key) && !wf_find(failing, entry->key) &&
            !has_result(tonight->view.run, "result", "success"))
            wf_set(arena, failing, entry->key, entry->value);
    }
    wf_set(arena, tonight->history, "failing", failing);
}

static void add_findings(const news *self, const char *job, const wf_value *findings)
{
    wf_arena *arena = self->arena;
    WF_EACH(failure, wf_value_get(findings, "new_failures"))
        add_line(self, self->new_failures, job, history_new_failure(arena, failure->value));
    WF_EACH(failure, wf_value_get(findings, "other_failures")) {
        if (wf_number_at(failure->value, "since_run") != self->run)
            add_line(self, self->old_failures, job, history_other_failure(arena, failure->value));
    }
    WF_EACH(test, wf_value_get(findings, "slower")) {
        if (wf_number_at(test->value, "noticed_run") == self->run)
            add_line(self, self->slower, job, history_slowdown(arena, test->value));
    }
    WF_EACH(metric, wf_value_get(findings, "metrics")) {
        if (wf_number_at(wf_value_get(metric->value, "worse"), "noticed_run") == self->run)
            add_line(self, self->worse, job, history_decline(arena, metric->value));
    }
}

static int add_recorded_jobs(const news *self, night *tonight, wf_error *err)
{
    wf_timeline_query query = {.night = (uint64_t)self->run};
    wf_history history;
    const wf_value *jobs;
    WF_TRY(history_locate(&history, tonight->c, err));
    WF_TRY(wf_history_jobs(&jobs, self->arena, &history, query.night, err));
    WF_EACH(listed, jobs) {
        WF_AUTO_ARENA wf_arena scratch = {0};
        wf_history_job job = wf_history_listed_job(listed->value);
        wf_timeline timeline;
        WF_TRY(wf_timeline_read(&timeline, &scratch, &history, &job, &query, err));
        const char *name = history_job_name(&scratch, listed->value);
        if (wf_find(tonight->view.run, "workflows"))
            name = wf_format(&scratch, "%s / %s", wf_path_name(job.file), name);
        if (timeline.subject)
            add_findings(self, name, wf_history_findings(&scratch, &timeline));
        WF_TRY(wf_arena_check(&scratch, err));
    }
    return WF_OK;
}

static void print_paragraph(const char *title, const wf_value *lines)
{
    size_t count = wf_value_count(lines);
    if (count)
        out_printf("\n%s\n", title);
    for (size_t i = 0; i < WF_MIN(count, (size_t)MAX_LISTED); i++) {
        out_field(OUT_PLAIN, wf_value_text(wf_value_at(lines, i)), 0);
        out_printf("\n");
    }
    if (count > MAX_LISTED)
        out_printf("  and %zu more: wfrun history\n", count - MAX_LISTED);
}

const char *night_news(night *tonight)
{
    wf_arena *arena = &tonight->c->arena;
    news self = {.arena = arena,
                 .run = wf_number_at(tonight->view.run, "run"),
                 .new_failures = wf_array(arena),
                 .old_failures = wf_array(arena),
                 .slower = wf_array(arena),
                 .worse = wf_array(arena)};
    bool has_failed = !has_result(tonight->view.run, "result", "success incomplete");
    WF_AUTO_BUF wf_buf text = {0};
    wf_error err;
    add_failed_jobs(&self, tonight);
    bool is_known = add_recorded_jobs(&self, tonight, &err) == 0;
    out_capture(&text);
    if (has_failed) { /* otherwise continue-on-error has excused them */
        print_paragraph("New failures", self.new_failures);
        print_paragraph("Failing already before tonight", self.old_failures);
    }
    print_paragraph("Slower tests", self.slower);
    print_paragraph("Worse metrics", self.worse);
    if (has_failed && !is_known)
        out_printf("\nThe tests' history is not known: %s\n", err.message);
    out_capture(NULL);
    return wf_buf_keep(&text, arena);
}

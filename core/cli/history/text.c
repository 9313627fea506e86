/* Prints the history for a terminal. */
#include "cli/history/history.h"

#include "cli/console/output.h"

#include <math.h>

enum { MAX_LISTED = 20, MAX_SLOWEST = 10, RECENT = 20 };

typedef struct printer {
    const history_request *request;
    size_t jobs;    /* that have been printed */
    bool has_marks; /* which the last line explains */
} printer;

static void print_line(out_style style, const char *text)
{
    out_field(style, text, 0);
    out_printf("\n");
}

static const char *branch_of(const wf_value *run)
{
    const char *ref = wf_text_at(run, "ref");
    return wf_starts_with(ref, "refs/heads/") ? ref + strlen("refs/heads/") : ref;
}

static void print_heading(const job_history *job)
{
    wf_arena *arena = job->arena;
    const wf_value *runs = wf_value_get(job->about, "runs");
    const wf_value *latest = wf_value_at(runs, wf_value_count(runs) - 1);
    print_line(OUT_BOLD, wf_format(arena, "%s: %s", wf_text_at(job->about, "file"),
                                   history_job_name(arena, job->about)));
    if (!latest || job->whole.subject)
        return;
    out_printf("%s", out_plural(arena, (double)wf_value_count(runs), "run"));
    if (wf_find(latest, "ref"))
        out_printf(" on %s", branch_of(latest));
    out_printf(", up to run %.0f of %s", wf_number_at(latest, "run"),
               out_moment(arena, wf_number_at(latest, "started")));
    if (wf_find(latest, "commit"))
        out_printf(", at %.8s%s", wf_text_at(latest, "commit"),
                   wf_flag_at(latest, "dirty") ? " with uncommitted changes" : "");
    out_printf("\n");
    if (wf_find(latest, "passed"))
        out_printf("%s passed, %.0f failed and %.0f skipped, in %s\n",
                   out_plural(arena, wf_number_at(latest, "passed"), "test"), wf_number_at(latest, "failed"),
                   wf_number_at(latest, "skipped"), history_seconds(arena, wf_number_at(latest, "seconds")));
}

static void print_list(wf_arena *arena, out_style style, const char *title, const wf_value *findings,
                       history_phrase *phrase)
{
    size_t count = wf_value_count(findings);
    if (!count)
        return;
    out_printf("\n");
    print_line(style, title);
    for (size_t i = 0; i < WF_MIN(count, (size_t)MAX_LISTED); i++)
        print_line(OUT_PLAIN, wf_format(arena, "  %s", phrase(arena, wf_value_at(findings, i))));
    if (count > MAX_LISTED)
        out_printf("  and %zu more, which --json lists\n", count - MAX_LISTED);
}

static void print_findings(const job_history *job)
{
    static const struct {
        const char *key, *title;
        out_style style;
        history_phrase *phrase;
    } lists[] = {{"new_failures", "New failures", OUT_RED, history_new_failure},
                 {"other_failures", "Failing", OUT_RED, history_other_failure},
                 {"flaky", "Flaky tests", OUT_YELLOW, history_rate},
                 {"intermittent", "Tests that keep failing and passing from commit to commit", OUT_YELLOW,
                  history_rate},
                 {"slower", "Slower tests", OUT_YELLOW, history_slowdown}};
    for (size_t i = 0; i < WF_COUNT(lists); i++)
        print_list(job->arena, lists[i].style, lists[i].title, wf_value_get(job->about, lists[i].key),
                   lists[i].phrase);
    wf_value *declines = wf_array(job->arena);
    WF_EACH(metric, wf_value_get(job->about, "metrics")) {
        if (wf_find(metric->value, "worse"))
            wf_push(job->arena, declines, metric->value);
    }
    print_list(job->arena, OUT_YELLOW, "Worse metrics", declines, history_decline);
}

/* A metric's latest values. */
typedef struct trend {
    double values[RECENT];
    size_t count;
    double lowest, highest;
} trend;

static trend trend_of(const wf_value *values)
{
    trend recent = {.lowest = INFINITY, .highest = -INFINITY};
    for (size_t i = wf_value_count(values); i-- > 0 && recent.count < RECENT;) {
        const wf_value *value = wf_value_at(values, i);
        if (!value)
            continue;
        recent.values[recent.count++] = value->number; /* newest first */
        recent.lowest = WF_MIN(recent.lowest, value->number);
        recent.highest = WF_MAX(recent.highest, value->number);
    }
    return recent;
}

static const char *sparkline(wf_arena *arena, const trend *recent)
{
    enum { LOWEST_BLOCK = 0x2581, STEPS = 7 };
    WF_AUTO_BUF wf_buf line = {0};
    double range = recent->highest / 2 - recent->lowest / 2; /* halves cannot overflow */
    for (size_t i = recent->count; i-- > 0;) {
        double height = range > 0 ? (recent->values[i] / 2 - recent->lowest / 2) / range : 0.4;
        wf_utf8_encode(&line, LOWEST_BLOCK + (uint32_t)lround(STEPS * fmin(fmax(height, 0), 1)));
    }
    return wf_buf_keep(&line, arena);
}

static void print_metrics(wf_arena *arena, const wf_value *metrics)
{
    if (!wf_value_count(metrics))
        return;
    wf_value *rows = wf_array(arena);
    out_add_row(arena, rows,
                (const char *[]){"METRIC", "LATEST", "BEFORE", "LOWEST", "HIGHEST", "TREND", NULL});
    WF_EACH(entry, metrics) {
        const wf_value *metric = entry->value;
        trend recent = trend_of(wf_value_get(metric, "values"));
        const char *before = recent.count > 1 ? history_metric_value(arena, metric, recent.values[1]) : "";
        out_add_row(arena, rows,
                    (const char *[]){history_metric_name(arena, metric),
                                     history_metric_value(arena, metric, recent.values[0]), before,
                                     history_metric_value(arena, metric, recent.lowest),
                                     history_metric_value(arena, metric, recent.highest),
                                     sparkline(arena, &recent), NULL});
    }
    out_printf("\n");
    out_table(rows);
}

/* A test, with its time in the line's latest result. */
typedef struct timed_test {
    size_t test;
    double seconds;
} timed_test;

/* Finds the slowest tests, and gives their number. `out` has room for one more than MAX_SLOWEST. */
static size_t find_slowest(timed_test *out, const wf_timeline *timeline)
{
    size_t count = 0;
    for (size_t test = 0; test < timeline->test_count; test++) {
        recent_outcomes latest;
        if (!history_recent(&latest, timeline, test, 1))
            continue;
        timed_test timed = {test, wf_outcome_seconds(latest.outcomes[0])};
        size_t at = count;
        for (; at && out[at - 1].seconds < timed.seconds; at--)
            out[at] = out[at - 1];
        out[at] = timed;
        count = WF_MIN(count + 1, (size_t)MAX_SLOWEST);
    }
    return count;
}

static void print_slowest(printer *self, const job_history *job)
{
    wf_arena *arena = job->arena;
    const wf_timeline *timeline = &job->timeline;
    timed_test slowest[MAX_SLOWEST + 1];
    size_t count = find_slowest(slowest, timeline);
    if (!count)
        return;
    wf_value *rows = wf_array(arena);
    out_add_row(arena, rows,
                (const char *[]){"RESULTS", "TIME", count < MAX_SLOWEST ? "TEST" : "SLOWEST TESTS", NULL});
    for (size_t i = 0; i < count; i++) {
        recent_outcomes recent;
        history_recent(&recent, timeline, slowest[i].test, RECENT);
        out_add_row(arena, rows,
                    (const char *[]){wf_strdup(arena, recent.marks),
                                     history_seconds(arena, slowest[i].seconds),
                                     timeline->tests[slowest[i].test], NULL});
    }
    out_printf("\n");
    out_table(rows);
    self->has_marks = true;
}

static void add_result_row(wf_arena *arena, wf_value *rows, const wf_value *result)
{
    const char *commit =
        wf_format(arena, "%.8s%s", wf_text_at(result, "commit"), wf_flag_at(result, "dirty") ? "+" : "");
    out_add_row(arena, rows,
                (const char *[]){wf_to_text(arena, wf_value_get(result, "run")), wf_text_at(result, "result"),
                                 history_seconds(arena, wf_number_at(result, "seconds")),
                                 out_moment(arena, wf_number_at(result, "started")), commit,
                                 branch_of(result), NULL});
}

/* Prints a test's results, newest first as `wfrun runs` does. */
static void print_test(const printer *self, const job_history *job, size_t test)
{
    wf_arena *arena = job->arena;
    const wf_value *results = history_of_test(arena, &job->whole, test);
    size_t count = wf_value_count(results);
    size_t listed = cli_has(self->request->c, "limit") ? count : WF_MIN(count, (size_t)MAX_LISTED);
    if (!count)
        return;
    wf_value *rows = wf_array(arena);
    out_add_row(arena, rows, (const char *[]){"RUN", "RESULT", "TIME", "STARTED", "COMMIT", "BRANCH", NULL});
    for (size_t i = 1; i <= listed; i++)
        add_result_row(arena, rows, wf_value_at(results, count - i));
    out_printf("\n");
    print_line(OUT_PLAIN, job->whole.tests[test]);
    out_table(rows);
    if (listed < count)
        out_printf("and %zu earlier, which --limit 0 lists\n", count - listed);
}

static int print_job(const job_history *job, void *user, wf_error *err)
{
    printer *self = user;
    if (self->jobs++)
        out_printf("\n");
    print_heading(job);
    print_findings(job);
    print_metrics(job->arena, wf_value_get(job->about, "metrics"));
    for (size_t test = 0; test < job->whole.test_count; test++)
        print_test(self, job, test);
    if (!job->whole.subject)
        print_slowest(self, job);
    return wf_arena_check(job->arena, err);
}

int history_print(const history_request *request, wf_error *err)
{
    printer self = {.request = request};
    WF_TRY(history_each_job(request, print_job, &self, err));
    if (self.has_marks)
        out_printf("\nResults are oldest first: . passed, x failed, ~ flaky, s skipped, - not run\n");
    if (!self.jobs && request->query.needs_ref)
        out_printf("No tests or metrics have been recorded on %s.\n", request->query.ref);
    else if (!self.jobs)
        out_printf(
            "No tests or metrics have been recorded yet. They come from `junit` reports and ctx:metric.\n");
    return WF_OK;
}

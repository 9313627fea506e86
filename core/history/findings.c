#include "history/findings.h"

#include "history/shift.h"

#include <math.h>
#include <stdlib.h>

/* So often a test must have failed and passed again to be intermittent, rather than broken and mended. */
enum { RECOVERIES = 3 };
/* So many runs must have lacked a test for it to be removed, rather than cut off by a crash. */
enum { ABSENCES = 3 };

/* A timeline while its tests are looked at, one after another. */
typedef struct examination {
    const wf_timeline *timeline;
    wf_arena *arena;
    size_t *sources;  /* for each result of the window: the index of the first with the same source */
    size_t subject;   /* its index in the window, or the window's size if it has no tests */
    bool has_earlier; /* the line has a result with tests before it */

    /* Of the current test. */
    const char *name;
    const wf_outcome *outcomes;
    bool *passes;   /* by the indexes in `sources`: whether it has passed on that source */
    double *series; /* room for its times */
    const wf_history_result **series_results;
} examination;

static bool start_examination(examination *out, wf_arena *arena, const wf_timeline *timeline)
{
    size_t count = timeline->window_count;
    *out = (examination){.timeline = timeline,
                         .arena = arena,
                         .sources = WF_NEW_ARRAY(arena, size_t, count),
                         .subject = count,
                         .passes = WF_NEW_ARRAY(arena, bool, count),
                         .series = WF_NEW_ARRAY(arena, double, count),
                         .series_results = WF_NEW_ARRAY(arena, const wf_history_result *, count)};
    wf_value *firsts = wf_map(arena);
    for (size_t i = 0; i < count && !arena->failed; i++) {
        const wf_history_result *result = timeline->window[i];
        /* What a warm machine does differently is no flake of the test's. */
        const char *source = wf_format(arena, "%s %d", result->run.source, result->run.is_warm);
        if (!wf_find(firsts, source))
            wf_set_number(arena, firsts, source, (double)i);
        out->sources[i] = (size_t)wf_number_at(firsts, source);
        if (result == timeline->subject)
            out->subject = i;
        else if (result->is_in_line)
            out->has_earlier = true;
    }
    return !arena->failed;
}

static wf_test_state state_at(const examination *self, size_t index)
{
    return wf_outcome_state(self->outcomes[index]);
}

static bool has_passed(wf_test_state state)
{
    return state == WF_STATE_PASSED || state == WF_STATE_FLAKY;
}

static void turn_to_test(examination *self, size_t test)
{
    size_t count = self->timeline->window_count;
    self->name = self->timeline->tests[test];
    self->outcomes = wf_timeline_outcomes(self->timeline, test);
    memset(self->passes, 0, count * sizeof *self->passes);
    for (size_t i = 0; i < count; i++)
        self->passes[self->sources[i]] |= has_passed(state_at(self, i));
}

static bool is_removed(const examination *self)
{
    size_t absences = 0;
    for (size_t i = self->timeline->window_count; i-- > 0 && state_at(self, i) == WF_STATE_ABSENT;)
        absences += self->timeline->window[i]->is_in_line;
    return absences >= ABSENCES;
}

/* Adds a finding about the current test to a list. */
static wf_value *add_finding(const examination *self, wf_value *findings, const char *list)
{
    wf_value *finding = wf_object(self->arena);
    wf_set_text(self->arena, finding, "name", self->name);
    wf_push(self->arena, (wf_value *)wf_value_get(findings, list), finding);
    return finding;
}

static void set_run(wf_arena *arena, wf_value *finding, const char *key, const wf_history_result *result)
{
    if (result)
        wf_set_number(arena, finding, key, (double)result->run.id);
}

/* How often a test has done something, in the results in which it ran. */
typedef struct tally {
    size_t times, runs;
    const wf_history_result *last;
} tally;

static double rate_of(tally counted)
{
    if (!counted.times)
        return 0;
    return (double)counted.times / (double)counted.runs;
}

static void set_tally(wf_arena *arena, wf_value *finding, const char *key, tally counted)
{
    wf_set_number(arena, finding, "rate", rate_of(counted));
    wf_set_number(arena, finding, key, (double)counted.times);
    wf_set_number(arena, finding, "runs", (double)counted.runs);
    set_run(arena, finding, "last_run", counted.last);
}

static tally count_flakes(const examination *self)
{
    tally flakes = {0};
    for (size_t i = 0; i < self->timeline->window_count; i++) {
        wf_test_state state = state_at(self, i);
        flakes.runs += state >= WF_STATE_PASSED;
        if (state == WF_STATE_FLAKY || (state == WF_STATE_FAILED && self->passes[self->sources[i]])) {
            flakes.times++;
            flakes.last = self->timeline->window[i];
        }
    }
    return flakes;
}

/* Adds a test that keeps failing and passing again from commit to commit. */
static void find_intermittent(const examination *self, wf_value *findings)
{
    tally failures = {0};
    size_t recoveries = 0;
    bool was_failing = false;
    for (size_t i = 0; i < self->timeline->window_count; i++) {
        const wf_history_result *result = self->timeline->window[i];
        wf_test_state state = state_at(self, i);
        if (!result->is_in_line || result->run.is_dirty || state < WF_STATE_PASSED)
            continue;
        failures.runs++;
        recoveries += was_failing && has_passed(state);
        was_failing = state == WF_STATE_FAILED;
        if (was_failing) {
            failures.times++;
            failures.last = result;
        }
    }
    if (recoveries >= RECOVERIES)
        set_tally(self->arena, add_finding(self, findings, "intermittent"), "failures", failures);
}

/* Tells whether the subject's failures are held against a result. A branch's first run has no line, and takes
 * the committed work of any branch instead. */
static bool is_predecessor(const examination *self, const wf_history_result *result)
{
    const wf_history_run *run = &result->run;
    if (self->has_earlier)
        return result->is_in_line;
    return !run->is_dirty && !run->is_warm && !run->is_rerun && !run->has_only_tests &&
           wf_streq(run->inputs, self->timeline->subject->run.inputs);
}

static void find_failure(const examination *self, wf_value *findings, tally flakes)
{
    if (self->subject == self->timeline->window_count || state_at(self, self->subject) != WF_STATE_FAILED)
        return;
    const wf_history_result *since = self->timeline->subject;
    const wf_history_result *passed = NULL;
    bool has_predecessor = false;
    for (size_t i = self->subject; i-- > 0 && !passed;) {
        const wf_history_result *result = self->timeline->window[i];
        if (!is_predecessor(self, result))
            continue;
        has_predecessor = true;
        if (state_at(self, i) == WF_STATE_FAILED)
            since = result;
        else if (has_passed(state_at(self, i)))
            passed = result;
    }
    bool is_new = has_predecessor && since == self->timeline->subject;
    wf_value *failure = add_finding(self, findings, is_new ? "new_failures" : "other_failures");
    set_run(self->arena, failure, "since_run", since);
    set_run(self->arena, failure, "last_passed_run", passed);
    if (flakes.times)
        wf_set_number(self->arena, failure, "flaky_rate", rate_of(flakes));
}

/* A series of numbers, with the result that each is from. */
typedef struct series {
    const double *values; /* times `sign`, so that higher is worse */
    const wf_history_result **results;
    size_t count;
    double sign;
} series;

static void set_shift(wf_arena *arena, wf_value *finding, const series *along, wf_shift shift)
{
    wf_set_number(arena, finding, "from", along->sign * shift.from);
    wf_set_number(arena, finding, "to", along->sign * along->values[along->count - 1]);
    set_run(arena, finding, "since_run", along->results[shift.first]);
    set_run(arena, finding, "noticed_run", along->results[shift.noticed]);
}

/* Only a plain pass says how long a test takes, and a warm job's only of other warm ones. */
static void find_slowdown(const examination *self, wf_value *findings)
{
    const wf_timeline *timeline = self->timeline;
    series times = {.values = self->series, .results = self->series_results, .sign = 1};
    wf_shift shift;
    for (size_t i = 0; i < timeline->window_count; i++) {
        const wf_history_result *result = timeline->window[i];
        if (!result->is_in_line || result->run.is_warm != timeline->subject->run.is_warm ||
            state_at(self, i) != WF_STATE_PASSED)
            continue;
        self->series[times.count] = wf_outcome_seconds(self->outcomes[i]);
        times.results[times.count++] = result;
    }
    if (wf_find_shift(&shift, times.values, times.count, WF_SERIES_SECONDS))
        set_shift(self->arena, add_finding(self, findings, "slower"), &times, shift);
}

/* Tells whether a metric counts in percent. Coverage often has no unit, but is then still no fraction of 1.
 */
static bool is_percentage(const wf_metric_series *metric, double first)
{
    if (*metric->unit)
        return wf_word_in(metric->unit, "% percent");
    return strstr(metric->name, "coverage") && first > 1;
}

/* Gives how a metric has become worse, or NULL. */
static const wf_value *find_decline(wf_arena *arena, const wf_timeline *timeline,
                                    const wf_metric_series *metric)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    bool is_higher_better = wf_streq(metric->better, "higher");
    double *values = WF_NEW_ARRAY(&scratch, double, timeline->result_count);
    series along = {.values = values,
                    .results = WF_NEW_ARRAY(&scratch, const wf_history_result *, timeline->result_count),
                    .sign = is_higher_better ? -1 : 1};
    arena->failed |= scratch.failed;
    if (scratch.failed || !*metric->better)
        return NULL;
    for (size_t i = 0; i < timeline->result_count; i++) {
        if (isnan(metric->values[i]))
            continue;
        values[along.count] = along.sign * metric->values[i];
        along.results[along.count++] = &timeline->results[i];
    }
    wf_series_kind kind = WF_SERIES_OTHER;
    if (is_higher_better && is_percentage(metric, along.count ? -values[0] : 0))
        kind = WF_SERIES_PERCENT;
    wf_shift shift;
    if (!wf_find_shift(&shift, values, along.count, kind))
        return NULL;
    wf_value *decline = wf_object(arena);
    set_shift(arena, decline, &along, shift);
    return decline;
}

static void set_unless_empty(wf_arena *arena, wf_value *object, const char *key, const char *text)
{
    if (*text)
        wf_set_text(arena, object, key, text);
}

static const wf_value *describe_metric(wf_arena *arena, const wf_timeline *timeline,
                                       const wf_metric_series *metric)
{
    wf_value *described = wf_object(arena);
    wf_value *values = wf_array(arena);
    wf_set_text(arena, described, "name", metric->name);
    set_unless_empty(arena, described, "shard", metric->shard);
    set_unless_empty(arena, described, "unit", metric->unit);
    set_unless_empty(arena, described, "better", metric->better);
    for (size_t i = 0; i < timeline->result_count; i++) {
        const wf_value *value = NULL;
        if (!isnan(metric->values[i])) {
            value = wf_number(arena, metric->values[i]);
            wf_set(arena, described, "latest", value);
        }
        if (timeline->results[i].is_in_line)
            wf_push(arena, values, value);
    }
    const wf_value *decline = find_decline(arena, timeline, metric);
    if (decline)
        wf_set(arena, described, "worse", decline);
    wf_set(arena, described, "values", values);
    return described;
}

/* A finding's weight: a rate, or the seconds that a test has gained. */
static double weight_of(const wf_value *finding)
{
    return wf_number_at(finding, "rate") + wf_number_at(finding, "to") - wf_number_at(finding, "from");
}

static int weightiest_first(const void *a, const void *b)
{
    const wf_value *first = ((const wf_entry *)a)->value;
    const wf_value *second = ((const wf_entry *)b)->value;
    if (weight_of(first) != weight_of(second))
        return weight_of(first) > weight_of(second) ? -1 : 1;
    return strcmp(wf_text_at(first, "name"), wf_text_at(second, "name"));
}

static void examine_tests(wf_value *findings, wf_arena *arena, const wf_timeline *timeline)
{
    examination self;
    if (!start_examination(&self, arena, timeline))
        return;
    for (size_t test = 0; test < timeline->test_count; test++) {
        turn_to_test(&self, test);
        if (is_removed(&self))
            continue;
        tally flakes = count_flakes(&self);
        if (flakes.times)
            set_tally(arena, add_finding(&self, findings, "flaky"), "flakes", flakes);
        else
            find_intermittent(&self, findings);
        find_failure(&self, findings, flakes);
        find_slowdown(&self, findings);
    }
}

wf_value *wf_history_findings(wf_arena *arena, const wf_timeline *timeline)
{
    static const char *const lists[] = {"new_failures", "other_failures", "flaky", "intermittent", "slower"};
    wf_value *findings = wf_object(arena);
    for (size_t i = 0; i < WF_COUNT(lists); i++)
        wf_set(arena, findings, lists[i], wf_array(arena));
    examine_tests(findings, arena, timeline);
    WF_EACH(list, findings) {
        if (wf_value_count(list->value) > 1)
            qsort(list->value->entries, list->value->count, sizeof(wf_entry), weightiest_first);
    }
    wf_value *metrics = wf_array(arena);
    for (size_t i = 0; i < timeline->metric_count; i++)
        wf_push(arena, metrics, describe_metric(arena, timeline, &timeline->metrics[i]));
    wf_set(arena, findings, "metrics", metrics);
    return findings;
}

wf_value *wf_history_describe(wf_arena *arena, const wf_history_result *result)
{
    const wf_history_run *run = &result->run;
    const struct {
        const char *key;
        bool holds;
    } flags[] = {{"dirty", run->is_dirty},
                 {"night", run->is_night},
                 {"rerun", run->is_rerun},
                 {"warm", run->is_warm},
                 {"only_tests", run->has_only_tests}};
    wf_value *described = wf_object(arena);
    set_run(arena, described, "run", result);
    wf_set_number(arena, described, "started", (double)run->started);
    set_unless_empty(arena, described, "ref", run->ref);
    set_unless_empty(arena, described, "commit", run->commit);
    for (size_t i = 0; i < WF_COUNT(flags); i++)
        if (flags[i].holds)
            wf_set(arena, described, flags[i].key, wf_bool(true));
    return described;
}

const wf_value *wf_history_line(wf_arena *arena, const wf_timeline *timeline)
{
    wf_value *line = wf_array(arena);
    for (size_t i = 0; i < timeline->result_count; i++) {
        const wf_history_result *result = &timeline->results[i];
        const size_t *counts = result->counts;
        if (!result->is_in_line)
            continue;
        wf_value *described = wf_history_describe(arena, result);
        wf_push(arena, line, described);
        if (!result->test_list)
            continue;
        wf_set_number(arena, described, "passed", (double)(counts[WF_STATE_PASSED] + counts[WF_STATE_FLAKY]));
        wf_set_number(arena, described, "failed", (double)counts[WF_STATE_FAILED]);
        wf_set_number(arena, described, "skipped", (double)counts[WF_STATE_SKIPPED]);
        wf_set_number(arena, described, "seconds",
                      round(result->seconds * WF_TICKS_PER_SECOND) / WF_TICKS_PER_SECOND);
    }
    return line;
}

int wf_history_flake_rate(double *out, const wf_history *history, const wf_history_job *job, const char *test,
                          wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *tests = wf_array(&arena);
    wf_timeline timeline;
    examination self;
    *out = 0;
    wf_push(&arena, tests, wf_string(&arena, test));
    WF_TRY(wf_timeline_read(&timeline, &arena, history, job, &(wf_timeline_query){.tests = tests}, err));
    if (timeline.test_count && start_examination(&self, &arena, &timeline)) {
        turn_to_test(&self, 0); /* the one of that very name */
        *out = rate_of(count_flakes(&self));
    }
    return wf_arena_check(&arena, err);
}

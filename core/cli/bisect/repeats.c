/* Tries a commit as often as a flaky failure needs.
 *
 * A flaky test may have been broken for good, or the sought commit may be what made it flaky. The bad end
 * tells which. If it fails there every time, one pass clears a commit, and only a run of failures counts. If
 * it also passes there, one failure counts, and only a run of passes clears a commit. */
#include "cli/bisect/internal.h"

#include "api/api.h"
#include "history/history.h"

#include <math.h>

/* The accepted chance that a try gives the wrong result. */
#define RISK 0.002
/* The rate that is assumed for a test of which only one flake is known. */
#define UNKNOWN_RATE 0.5

enum { MIN_REPEATS = 3, MAX_REPEATS = 30, MIN_SAMPLES = 8 };

/* Gives how often something with this chance must happen in a row for that to be no chance. */
static size_t repeats_for(double chance)
{
    double needed = ceil(log(RISK) / log(WF_MIN(chance, 0.99)));
    return (size_t)WF_MAX(WF_MIN(needed, MAX_REPEATS), MIN_REPEATS);
}

/* Tells whether a test passed only when repeated, in any job of the failed run. */
static bool is_marked_flaky(const run_view *view, const char *test)
{
    WF_EACH(job, view->jobs) {
        WF_EACH(step, wf_value_get(job->value, "steps")) {
            WF_EACH(name, wf_dig(step->value, "tests.flaky")) {
                if (wf_streq(wf_value_text(name->value), test))
                    return true;
            }
        }
    }
    return false;
}

/* Gives the share of runs in which a test is known to fail by chance. */
static double rate_of(const bisect *self, const char *test)
{
    const wf_value *cell = wf_value_at(wf_value_get(self->options->failure, "cells"), 0);
    wf_history history = wf_history_of(self->arena, wf_engine_store(self->c->engine), self->cache_folder);
    wf_history_job job = {.file = wf_text_at(self->options->failure, "file"),
                          .id = bisect_local_id(cell),
                          .matrix = wf_value_get(cell, "matrix")};
    double rate = 0;
    wf_error err;
    if (wf_history_flake_rate(&rate, &history, &job, test, &err) < 0)
        bisect_say(self, "The history cannot tell whether %s is flaky: %s", test, err.message);
    return is_marked_flaky(self->options->view, test) ? WF_MAX(rate, UNKNOWN_RATE) : rate;
}

double bisect_drop_flaky_tests(bisect *self)
{
    wf_value *steady = wf_map(self->arena);
    double all_pass = 1;
    WF_EACH(test, self->tests) {
        double rate = rate_of(self, test->key);
        all_pass *= 1 - rate;
        if (rate <= 0)
            wf_set(self->arena, steady, test->key, test->value);
    }
    if (!wf_value_count(steady))
        return 1 - all_pass;
    self->tests = steady;
    return 0;
}

static void keep_verdict(bisect *self, size_t commit, const bisect_verdict *verdict)
{
    wf_value *about = (wf_value *)wf_value_at(self->commits, commit);
    wf_set_text(self->arena, about, "reason", verdict->reason);
    wf_set(self->arena, about, "failed_tests", verdict->tests);
    wf_set_number(self->arena, about, "run", (double)verdict->run);
}

int bisect_plan_repeats(bisect *self, double flake_rate, wf_error *err)
{
    uint64_t asked = self->options->repeat;
    self->repeats = 1;
    if (asked == 1 || (!asked && flake_rate <= 0))
        return WF_OK;
    self->repeats = asked ? asked : repeats_for(flake_rate);
    size_t samples = asked ? asked : WF_MAX(self->repeats, (size_t)MIN_SAMPLES);
    size_t failures = 0;
    bisect_step step = {BISECT_TRY_WARM, self->search.count - 1};
    bisect_say(self, "The failure may be flaky, so the bad end runs %zu times", samples);
    for (size_t i = 0; i < samples; i++) {
        bisect_verdict verdict;
        WF_TRY(bisect_probe(&verdict, self, step, err));
        if (verdict.result == BISECT_UNTESTABLE)
            break;
        if (verdict.result == BISECT_FAILS)
            failures++;
    }
    self->decisive = failures == samples ? BISECT_PASSES : BISECT_FAILS;
    if (!asked && failures && failures < samples)
        self->repeats = repeats_for(1 - (double)failures / (double)(samples + 1));
    bisect_record(&self->search, step, failures ? BISECT_FAILS : BISECT_PASSES);
    return WF_OK;
}

int bisect_try(bisect_result *out, bisect *self, bisect_step step, wf_error *err)
{
    bisect_verdict verdict;
    size_t count = 0;
    do
        WF_TRY(bisect_probe(&verdict, self, step, err));
    while (++count < self->repeats && verdict.result != self->decisive &&
           verdict.result != BISECT_UNTESTABLE);
    keep_verdict(self, step.commit, &verdict);
    *out = verdict.result;
    return WF_OK;
}

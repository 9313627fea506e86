#include "junit/suite.h"

typedef struct attempt {
    wf_listing listing;
    struct attempt *next;
} attempt;

/* The listings of a test whose first one failed. */
typedef struct history {
    attempt *first, *last;
} history;

static void add_diagnostics(wf_failure_counts *sum, wf_failure_counts more)
{
    sum->failures += more.failures;
    sum->errors += more.errors;
}

static void hand_over(wf_suite *suite, const wf_listing *listing)
{
    suite->has_failed |= listing->test.result == WF_TEST_FAILED;
    if (listing->test.result == WF_TEST_FLAKY)
        add_diagnostics(&suite->forgiven, listing->failures);
    suite->options->on_test(suite->options->user, &listing->test);
}

/* NULL if the test's first listing did not fail: no tool reruns such a test, so a later one is a namesake. */
static history *history_of(wf_suite *suite, const wf_listing *listing)
{
    const wf_test *test = &listing->test;
    wf_arena *arena = &suite->arena;
    const char *identity =
        wf_format(arena, "%s\1%s\1%s\1%s", test->class_name, test->name, test->file, listing->line);
    if (!suite->seen)
        suite->seen = wf_map(arena);
    if (!wf_find(suite->seen, identity)) {
        const wf_value *index = NULL;
        size_t count = suite->histories.len / sizeof(history);
        if (test->result == WF_TEST_FAILED) {
            wf_buf_add(&suite->histories, &(history){0}, sizeof(history));
            index = wf_number(arena, (double)count);
        }
        wf_set(arena, suite->seen, identity, index);
    }
    const wf_value *index = wf_value_get(suite->seen, identity);
    if (!index || suite->histories.failed)
        return NULL;
    return (history *)suite->histories.ptr + (size_t)index->number;
}

void wf_suite_add(wf_suite *suite, const wf_listing *listing)
{
    const wf_test *test = &listing->test;
    wf_arena *arena = &suite->arena;
    history *earlier = suite->options->merges_reruns && *test->name ? history_of(suite, listing) : NULL;
    attempt *held = earlier ? WF_NEW(arena, attempt) : NULL;
    if (!held) {
        hand_over(suite, listing);
        return;
    }
    held->listing = (wf_listing){{wf_strdup(arena, test->name), wf_strdup(arena, test->class_name),
                                  wf_strdup(arena, test->file), wf_strdup(arena, test->message),
                                  test->seconds, test->result},
                                 "",
                                 listing->failures};
    if (earlier->last)
        earlier->last->next = held;
    else
        earlier->first = held;
    earlier->last = held;
}

/* A test that passed in the end is one flaky test. Otherwise each listing stands as it is. */
static void settle(wf_suite *suite, const history *attempts)
{
    if (!attempts->last)
        return;
    wf_listing merged = attempts->last->listing;
    if (merged.test.result != WF_TEST_PASSED && merged.test.result != WF_TEST_FLAKY) {
        for (const attempt *each = attempts->first; each; each = each->next)
            hand_over(suite, &each->listing);
        return;
    }
    for (const attempt *each = attempts->first; each != attempts->last; each = each->next) {
        merged.test.seconds += each->listing.test.seconds;
        add_diagnostics(&merged.failures, each->listing.failures);
    }
    merged.test.result = WF_TEST_FLAKY;
    hand_over(suite, &merged);
}

/* Some tools count errors among the failures, but a flaky assertion never accounts for an error. */
static const char *unlisted_faults(const wf_suite *suite)
{
    wf_failure_counts counted = suite->counted, forgiven = suite->forgiven;
    if (counted.errors > forgiven.errors)
        return "the report counts errors that it does not list";
    if (counted.failures + counted.errors > forgiven.failures + forgiven.errors)
        return "the report counts failures that it does not list";
    return NULL;
}

bool wf_suite_close(wf_suite *suite)
{
    const history *histories = (const history *)suite->histories.ptr;
    for (size_t i = 0; i < suite->histories.len / sizeof *histories; i++)
        settle(suite, &histories[i]);
    const char *unlisted = unlisted_faults(suite);
    if (unlisted && !suite->has_failed)
        hand_over(suite, &(wf_listing){{WF_OUTSIDE_TESTS, "", "", unlisted, 0, WF_TEST_FAILED}});
    if (suite->parent) {
        suite->parent->has_failed |= suite->has_failed;
        add_diagnostics(&suite->parent->forgiven, suite->forgiven);
    }
    bool had_memory = !suite->arena.failed && !suite->histories.failed;
    wf_buf_free(&suite->histories);
    wf_arena_free(&suite->arena);
    return had_memory;
}

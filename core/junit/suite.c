#include "junit/suite.h"

typedef struct attempt {
    wf_listing listing;
    struct attempt *next;
} attempt;

/* The listings of a test whose first one failed. */
typedef struct history {
    attempt *first, *last;
} history;

static void add_counts(wf_failure_counts *sum, wf_failure_counts more)
{
    sum->failures += more.failures;
    sum->errors += more.errors;
}

static void call_handler(wf_suite *suite, const wf_listing *listing)
{
    if (listing->test.result == WF_TEST_FAILED)
        suite->has_failed = true;
    if (listing->test.result == WF_TEST_FLAKY)
        add_counts(&suite->flaky, listing->failures);
    suite->options->on_test(suite->options->user, &listing->test);
}

/* Finds or starts the history of a listing's test. Returns NULL if the test's first listing did not fail: no
 * tool reruns such a test, so a later listing is another test of the same name. */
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
    history *earlier = NULL;
    if (suite->options->merges_reruns && *test->name)
        earlier = history_of(suite, listing);
    attempt *held = NULL;
    if (earlier)
        held = WF_NEW(arena, attempt);
    if (!held) {
        call_handler(suite, listing);
        return;
    }
    wf_test copy = {.name = wf_strdup(arena, test->name),
                    .class_name = wf_strdup(arena, test->class_name),
                    .file = wf_strdup(arena, test->file),
                    .message = wf_strdup(arena, test->message),
                    .seconds = test->seconds,
                    .result = test->result};
    held->listing = (wf_listing){.test = copy, .line = "", .failures = listing->failures};
    if (earlier->last)
        earlier->last->next = held;
    else
        earlier->first = held;
    earlier->last = held;
}

/* Passes a test's history to the handler: as one flaky test if it passed in the end, and otherwise each
 * listing as it is. */
static void conclude_test(wf_suite *suite, const history *attempts)
{
    if (!attempts->last)
        return;
    wf_listing merged = attempts->last->listing;
    if (merged.test.result != WF_TEST_PASSED && merged.test.result != WF_TEST_FLAKY) {
        for (const attempt *each = attempts->first; each; each = each->next)
            call_handler(suite, &each->listing);
        return;
    }
    for (const attempt *each = attempts->first; each != attempts->last; each = each->next) {
        merged.test.seconds += each->listing.test.seconds;
        add_counts(&merged.failures, each->listing.failures);
    }
    merged.test.result = WF_TEST_FLAKY;
    call_handler(suite, &merged);
}

/* Returns a message if the suite counts more failures than its flaky tests explain, or NULL. Some tools count
 * errors among the failures, but a flaky assertion never accounts for an error. */
static const char *unlisted_failures(const wf_suite *suite)
{
    wf_failure_counts counted = suite->counted;
    wf_failure_counts flaky = suite->flaky;
    if (counted.errors > flaky.errors)
        return "the report counts errors that it does not list";
    if (counted.failures + counted.errors > flaky.failures + flaky.errors)
        return "the report counts failures that it does not list";
    return NULL;
}

bool wf_suite_close(wf_suite *suite)
{
    const history *histories = (const history *)suite->histories.ptr;
    for (size_t i = 0; i < suite->histories.len / sizeof *histories; i++)
        conclude_test(suite, &histories[i]);
    const char *unlisted = unlisted_failures(suite);
    if (unlisted && !suite->has_failed) {
        wf_test test = {.name = WF_OUTSIDE_TESTS,
                        .class_name = "",
                        .file = "",
                        .message = unlisted,
                        .result = WF_TEST_FAILED};
        call_handler(suite, &(wf_listing){.test = test});
    }
    if (suite->parent) {
        if (suite->has_failed)
            suite->parent->has_failed = true;
        add_counts(&suite->parent->flaky, suite->flaky);
    }
    bool had_memory = !suite->arena.failed && !suite->histories.failed;
    wf_buf_free(&suite->histories);
    wf_arena_free(&suite->arena);
    return had_memory;
}

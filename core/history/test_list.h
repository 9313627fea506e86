/* test_list.h: the tests that a job has run, packed so that ten thousand of them cost next to nothing. */
#pragma once

#include "base/text.h"

/* Of a test that one result has several times, the latest of these counts. They are stored. */
typedef enum wf_test_state {
    WF_STATE_ABSENT,
    WF_STATE_SKIPPED,
    WF_STATE_PASSED,
    WF_STATE_FLAKY,
    WF_STATE_FAILED
} wf_test_state;

/* A state in the low bits, and above them the time in tenths of a millisecond. */
typedef uint32_t wf_outcome;
enum { WF_STATE_BITS = 3, WF_TICKS_PER_SECOND = 10000 };

static inline wf_test_state wf_outcome_state(wf_outcome outcome)
{
    return WF_MIN(outcome & ((1U << WF_STATE_BITS) - 1), (unsigned)WF_STATE_FAILED);
}

static inline double wf_outcome_seconds(wf_outcome outcome)
{
    return (double)(outcome >> WF_STATE_BITS) / WF_TICKS_PER_SECOND;
}

wf_outcome wf_outcome_of(wf_test_state state, double seconds);
/* Gives the outcome of a test that has had both of these, as in two steps. Their times add up. */
wf_outcome wf_outcome_sum(wf_outcome a, wf_outcome b);
/* Reads one of the outcomes that are packed in `bytes`. Past their end, a test is absent. */
wf_outcome wf_outcome_at(wf_span bytes, size_t index);

/* Tests in the order in which they were read. A name may come more than once. */
typedef struct wf_packed_tests {
    wf_span names;    /* each ends in a NUL */
    wf_span outcomes; /* little-endian */
} wf_packed_tests;

/* Takes the first name off `names`. Returns false if there is none. The name's NUL follows it. */
bool wf_next_name(wf_span *names, wf_span *name);

/* Packed tests that can grow. A zeroed list is empty. */
typedef struct wf_test_list {
    wf_buf names, outcomes;
} wf_test_list;

wf_packed_tests wf_test_list_packed(const wf_test_list *list);
/* `name` has no NUL in it. */
void wf_test_list_add(wf_test_list *list, wf_span name, wf_outcome outcome);
/* Moves all of `more` to the end of `list`. */
void wf_test_list_take(wf_test_list *list, wf_test_list *more);
/* Moves a step's next attempt into the list of its earlier ones. A test counts as it did last, but is flaky
 * if it has failed before it passed. */
void wf_test_list_retry(wf_test_list *list, wf_test_list *attempt);
/* Fails if the list ever ran out of memory. */
WF_MUST_USE int wf_test_list_check(const wf_test_list *list, wf_error *err);
void wf_test_list_free(wf_test_list *list);

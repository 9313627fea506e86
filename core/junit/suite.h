/* suite.h: decides the results in one <testsuite>. A test may be listed there once for each time that it ran,
 * and the suite's own counts may include failures that it does not list. */
#pragma once

#include "base/value.h"
#include "junit/junit.h"

/* Counts of failed assertions, and of errors, which in JUnit are all other exceptions. */
typedef struct wf_failure_counts {
    double failures, errors;
} wf_failure_counts;

/* One <testcase>. */
typedef struct wf_listing {
    wf_test test;
    const char *line;           /* in the test's file, or "" */
    wf_failure_counts failures; /* that it lists, those of earlier attempts included */
} wf_listing;

/* A suite that is being read. Set the first three fields and zero the rest. */
typedef struct wf_suite {
    const wf_junit_options *options;
    struct wf_suite *parent;   /* NULL for the report's root */
    wf_failure_counts counted; /* by its attributes */

    wf_failure_counts flaky; /* the failures of flaky tests, here and in the suites inside */
    bool has_failed;
    wf_arena arena;
    wf_value *seen; /* a test's identity -> its index in `histories`, or null if it passed at first */
    wf_buf histories;
} wf_suite;

/* Passes the test to the handler: at once, or in wf_suite_close if a later listing may change its result. */
void wf_suite_add(wf_suite *suite, const wf_listing *listing);
/* Passes the remaining tests to the handler, and frees the suite. Returns false if memory ran out. */
WF_MUST_USE bool wf_suite_close(wf_suite *suite);

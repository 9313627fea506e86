/* junit.h: reads a JUnit XML report, streamed.
 *
 * core/junit turns a test report into one result for each test. junit.c parses the XML, scrub.h first makes
 * the bytes fit for that, and suite.h decides the results. test_name.h says which tests a typed name means.
 *
 * Terms:
 *   suite    a <testsuite> or <testsuites> element
 *   listing  one <testcase> element; a test that was run several times may have several
 *   flaky    said of a test that failed at first and passed in the end
 *   handler  the caller's on_test function */
#pragma once

#include "base/stop.h"
#include "base/text.h"

/* When a listing gives several results, the latest in this order counts. */
typedef enum wf_test_result { WF_TEST_PASSED, WF_TEST_FLAKY, WF_TEST_SKIPPED, WF_TEST_FAILED } wf_test_result;

/* One test's result. Text that the report does not give is "". It lasts until the handler returns. */
typedef struct wf_test {
    const char *name, *class_name, *file;
    const char *message; /* the start of the first failure's */
    double seconds;
    wf_test_result result;
} wf_test;

typedef struct wf_junit_options {
    void (*on_test)(void *user, const wf_test *test);
    void *user;
    /* A test that one suite lists as failed and then as passed is one flaky test. Two tests of the same name
     * look alike, so set this only if the tool's exit status says that all is well. */
    bool merges_reruns;
    const wf_stop *stop;
} wf_junit_options;

/* The name of the failed test that stands for a failure that belongs to no test case. */
#define WF_OUTSIDE_TESTS "(outside any test)"

/* Reads the report in `fd`, and calls the handler for each test. An error names the line; the handler has
 * then had the tests before that line. */
WF_MUST_USE int wf_junit_read(int fd, const wf_junit_options *options, wf_error *err);

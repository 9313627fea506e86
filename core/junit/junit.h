/* junit.h: reads a JUnit XML report, streamed. */
#pragma once

#include "base/stop.h"
#include "base/text.h"

typedef enum wf_test_result { WF_TEST_PASSED, WF_TEST_FLAKY, WF_TEST_SKIPPED, WF_TEST_FAILED } wf_test_result;

/* Text that the report does not give is "". It lasts until the handler returns. */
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

/* The name under which a failure that belongs to no test case is handed over, as a failed test. */
#define WF_OUTSIDE_TESTS "(outside any test)"

/* An error names the line. The tests before that line have been handed over. */
WF_MUST_USE int wf_junit_read(int fd, const wf_junit_options *options, wf_error *err);

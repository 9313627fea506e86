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

typedef void (*wf_test_handler)(void *user, const wf_test *test);

/* A failure that belongs to no test case is handed over as a failed test too. An error names the line. */
WF_MUST_USE int wf_junit_read(int fd, wf_test_handler on_test, void *user, const wf_stop *stop,
                              wf_error *err);

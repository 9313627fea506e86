/* test_name.h: which tests a name means when a user types it.
 *
 * A test's name is "CLASS.NAME" from a report, or a pytest node id. Its parts are separated by ".", "/" or
 * "::", and may be followed by parameters in brackets. */
#pragma once

#include "base/value.h"

/* How well a typed name fits a test. It means the tests that it fits best. */
typedef enum wf_name_fit {
    WF_FIT_NONE,
    WF_FIT_START, /* it is the first parts, such as a file or a class */
    WF_FIT_END,   /* it is the last parts, such as a function */
    WF_FIT_PARTS, /* it is all the parts; if it has no parameters, the test may have any */
    WF_FIT_EXACT
} wf_name_fit;

wf_name_fit wf_test_name_fit(const char *typed, const char *test);
/* Gives a name as pytest has it in a report: "tests/a.py::Case" is "tests.a.Case". */
const char *wf_dotted_test_name(wf_arena *arena, const char *name);

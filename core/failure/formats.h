/* formats.h: how compilers and test runners report a failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum wf_finding_kind {
    /* The first few of each of these are shown, and the last. */
    WF_FOUND_TEST,       /* a failed test with its message */
    WF_FOUND_TEST_NAME,  /* a failed test in a list of them */
    WF_FOUND_ERROR,      /* a compiler's, linker's, linter's or sanitizer's error */
    WF_FOUND_ANNOTATION, /* an error annotation that no format recognises */

    /* A line that only looks like an error. Programs that pass print such lines too, and a script stops at
     * its first true failure, so the last few are shown. */
    WF_FOUND_SUSPECT,

    WF_FOUND_PRELUDE,     /* is held back, and shown only with a finding that follows it */
    WF_FOUND_PRELUDE_END, /* the held lines belong to something that passed */
    WF_FOUND_EXPECTED,    /* the test that `starts` matches has passed, so its panic was no failure */
    WF_FOUND_IGNORED,     /* the build went on after the errors so far */
    WF_FOUND_RETRY        /* all before it is an earlier attempt's */
} wf_finding_kind;

/* Whose lines a prelude holds. Only a format of the same tool takes or drops them. */
typedef enum wf_prelude_tool {
    WF_NO_PRELUDE,
    WF_OF_CARGO,
    WF_OF_ESLINT,
    WF_OF_GCC,
    WF_OF_GO
} wf_prelude_tool;

/* The patterns are PCRE2's. They are matched from the start of a line that has lost its colours. */
typedef struct wf_failure_format {
    wf_finding_kind kind;
    const char *starts; /* the finding's first line */
    const char *ends;   /* the first line that is not part of it; NULL if it has only one */
    const char *keeps;  /* the lines between those that are worth showing; NULL for all that are not blank */
    unsigned most;      /* how many of those are shown */
    bool keeps_last;    /* the last of them, rather than the first */
    bool wraps;         /* they are any program's output, so a finding among them takes over */
    bool grows;    /* more are shown if other findings leave room, and those in the middle are left out */
    bool may_pass; /* it is shown, but a program may go on after it, so it explains no failure */
    bool needs_prelude;   /* without held lines, it is no finding */
    bool is_only_mention; /* no list names the test again, so its first line is shown even without the rest */
    wf_prelude_tool prelude; /* the held lines that it adds to, drops or is shown with */
    const char *prefers;  /* the lines that take the place of others when there are too many; may be NULL */
    const char *confirms; /* unless one of its lines fits this, it is only a suspect; NULL if it needs none */
} wf_failure_format;

/* The first that fits a line counts. */
extern const wf_failure_format wf_failure_formats[];
extern const size_t wf_failure_format_count;

/* What a pool's worker, `ctest -V` or a monorepo's task runner puts before each line of a program. */
extern const char wf_line_label_pattern[];

/* A line that speaks of a fault in any words, and is neither a table's row nor a test runner's footer. That
 * is too loose for a suspect, and is tried only on the last few lines. */
extern const char wf_complaint_pattern[];

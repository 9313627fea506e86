/* matchers.h: problem matchers, which make annotations of the lines that a job's steps print.
 *
 *   matcher_schema.c  checks and compiles one matcher
 *   matchers.c        the matchers that a job has, and the commands that add and remove them
 *   matcher_scan.c    applies them to a step's output
 *
 * A matcher has an owner, which names it, and patterns for consecutive lines. A pattern's groups give the
 * fields of a problem. */
#pragma once

#include "base/regex.h"
#include "events/log.h"

struct wf_job_run;
struct wf_step_run;

enum { WF_MAX_MATCHERS = 256, WF_MAX_MATCHER_PATTERNS = 64 };

typedef enum wf_problem_field {
    WF_PROBLEM_FILE,
    WF_PROBLEM_LINE,
    WF_PROBLEM_COLUMN,
    WF_PROBLEM_SEVERITY,
    WF_PROBLEM_CODE,
    WF_PROBLEM_MESSAGE,
    WF_PROBLEM_FROM_PATH,
    WF_PROBLEM_FIELDS
} wf_problem_field;

typedef struct wf_matcher_pattern {
    wf_regex *regex;
    int groups[WF_PROBLEM_FIELDS]; /* -1 for a field that it does not give */
    bool loops;
} wf_matcher_pattern;

typedef struct wf_matcher {
    const wf_value *document;
    const char *text; /* the document as JSON */
    const char *owner;
    const char *severity, *from_path; /* for a problem that has none of its own; may be "" */
    wf_matcher_pattern *patterns;
    size_t pattern_count;
    atomic_int too_slow_in; /* the step in which a search last gave up, or 0 */
} wf_matcher;

/* A job's matchers. A compiled one lasts as long as the job, so that a search needs no lock. */
typedef struct wf_matchers {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_matcher *compiled[WF_MAX_MATCHERS];
    wf_matcher *active[WF_MAX_MATCHERS]; /* the latest first */
    size_t compiled_count, active_count;
    atomic_uint changes; /* how often `active` has changed */
} wf_matchers;

/* matcher_schema.c */

/* Fills a zeroed matcher from an entry of a file's `problemMatcher`, which must last as long. Follow with
 * wf_matcher_free even on failure. WF_EUNSUPPORTED is for a pattern that GitHub takes and PCRE2 does not. */
WF_MUST_USE int wf_matcher_compile(wf_matcher *matcher, wf_arena *arena, const wf_value *document,
                                   wf_error *err);
void wf_matcher_free(wf_matcher *matcher);

/* matchers.c */

/* Adds a list of matchers ahead of the others, in place of those with the same owners. */
WF_MUST_USE int wf_job_add_matchers(struct wf_job_run *job, const wf_value *documents, wf_error *err);
/* Lists the job's matchers as wf_job_add_matchers takes them, or gives NULL if it has none. */
const wf_value *wf_job_list_matchers(wf_arena *arena, struct wf_job_run *job);
/* Obeys add-matcher. */
void wf_step_add_matcher_file(struct wf_step_run *run, const char *file);
/* Obeys remove-matcher. Either name may be "". */
void wf_step_remove_matchers(struct wf_step_run *run, const char *owner, const char *file);
void wf_matchers_free(wf_matchers *matchers);

/* matcher_scan.c */

/* Applies a job's matchers to a stream whose `user` is a wf_step_run. */
extern const wf_stream_observer wf_matcher_observer;

/* timeline.h: one job's results, read from the database.
 *
 * Findings are about one result, the subject, and compare it only with the line: the subject and the earlier
 * results that are like it. Other results count only as evidence that a test is flaky. */
#pragma once

#include "history/history.h"

typedef struct wf_history_result {
    int64_t id, test_list;
    wf_history_run run;
    size_t counts[WF_STATE_FAILED + 1];
    double seconds;
    bool is_in_line;
} wf_history_result;

/* A metric's values along the line. */
typedef struct wf_metric_series {
    const char *name, *shard, *unit, *better; /* "" where they were not given */
    double *values;                           /* by the index of the result; NAN where there is none */
} wf_metric_series;

typedef struct wf_timeline {
    wf_history_result *results; /* oldest first */
    size_t result_count;
    const wf_history_result *subject; /* NULL if no result fits the query; all else is then empty */

    /* The results whose outcomes were read, oldest first: the line's latest, and as many of the others. */
    const wf_history_result **window;
    size_t window_count;
    const char **tests; /* their names */
    size_t test_count;
    wf_outcome *outcomes; /* see wf_timeline_outcomes */

    wf_metric_series *metrics; /* by name */
    size_t metric_count;
} wf_timeline;

/* What to read. A zeroed query takes the job's latest result as the subject. */
typedef struct wf_timeline_query {
    const char *ref;       /* the subject is the latest result on this ref, if there is one */
    bool needs_ref;        /* and else there is none */
    uint64_t night;        /* the subject is this run's, and the line has only nights */
    size_t limit;          /* only so many of the latest results; 0 for all */
    const wf_value *tests; /* only these tests, each by its name or the part after a dot, and no metrics */
    bool reads_all;        /* the window has all results */
} wf_timeline_query;

/* Lists a repository's jobs as {file, job, matrix}, by their names. With a `run`, only those that it has
 * recorded. */
WF_MUST_USE int wf_history_jobs(const wf_value **out, wf_arena *arena, const wf_history *history,
                                uint64_t run, wf_error *err);
/* Gives the job that an item of that list stands for. */
wf_history_job wf_history_listed_job(const wf_value *listed);

WF_MUST_USE int wf_timeline_read(wf_timeline *out, wf_arena *arena, const wf_history *history,
                                 const wf_history_job *job, const wf_timeline_query *query, wf_error *err);

/* Gives a test's outcome in each result of the window. */
static inline const wf_outcome *wf_timeline_outcomes(const wf_timeline *timeline, size_t test)
{
    return timeline->outcomes + test * timeline->window_count;
}

/* The most results of the line that a window has, and of the others. */
enum { WF_WINDOW = 100 };

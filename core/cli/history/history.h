/* history.h: core/cli/history shows what core/history has found. docs/history.md describes the output.
 *
 *   history.c  `wfrun history`: which jobs are shown, and in which form
 *   text.c     the form for a terminal
 *   phrases.c  findings in words, also for a night's digest
 *   json.c     --json, which is also the page's data
 *   page.c     --output; page/ has its HTML, CSS and JavaScript, beside the base of inspect/page/ */
#pragma once

#include "cli/inspect/page_writer.h"
#include "history/findings.h"

/* history.c */

/* Gives this repository's history. Its warnings are printed. */
WF_MUST_USE int history_locate(wf_history *out, cli *c, wf_error *err);

/* What `wfrun history` is asked for. */
typedef struct history_request {
    cli *c;
    wf_history history;
    wf_timeline_query query;
    const wf_value *jobs; /* as wf_history_jobs lists them */
} history_request;

/* One job's history, as it is shown. */
typedef struct job_history {
    wf_arena *arena;       /* until the next job's turn */
    const wf_value *about; /* {file, job, matrix, runs}, and the findings */
    wf_timeline timeline;
    wf_timeline whole; /* with --test: every result of those tests */
} job_history;

typedef int job_history_visitor(const job_history *job, void *user, wf_error *err);

/* Reads one job after another, so that memory does not grow with their number. */
WF_MUST_USE int history_each_job(const history_request *request, job_history_visitor *visit, void *user,
                                 wf_error *err);

/* A test's outcomes in the latest results of the line, oldest first. */
typedef struct recent_outcomes {
    wf_outcome outcomes[WF_WINDOW];
    char marks[WF_WINDOW + 1]; /* one of HISTORY_MARKS for each */
    size_t count;
} recent_outcomes;

/* What stands for each wf_test_state. */
#define HISTORY_MARKS "-s.~x"

/* Takes up to `most` of a test's outcomes. Returns whether it has run in any of them. */
bool history_recent(recent_outcomes *out, const wf_timeline *timeline, size_t test, size_t most);
/* Lists the results in which a test has run, each with its `result` and `seconds`. */
const wf_value *history_of_test(wf_arena *arena, const wf_timeline *timeline, size_t test);

/* text.c, json.c and page.c */

WF_MUST_USE int history_print(const history_request *request, wf_error *err);
WF_MUST_USE int history_write_json(page_sink *sink, const history_request *request, wf_error *err);
WF_MUST_USE int history_save_page(history_request *request, const char *output, wf_error *err);

/* phrases.c */

/* Gives a listed job's id with its matrix values: "test (gcc, 3)". */
const char *history_job_name(wf_arena *arena, const wf_value *job);
/* Formats a test's time: "12ms" or "4.0s". */
const char *history_seconds(wf_arena *arena, double seconds);
/* Gives a metric's name, with its shard if it has one. */
const char *history_metric_name(wf_arena *arena, const wf_value *metric);
/* Formats a value of a metric, with its unit. */
const char *history_metric_value(wf_arena *arena, const wf_value *metric, double value);

/* Each of these says what one finding is, in a line that starts with the test's or metric's name. */
typedef const char *history_phrase(wf_arena *arena, const wf_value *finding);
history_phrase history_new_failure, history_other_failure, history_rate, history_slowdown, history_decline;

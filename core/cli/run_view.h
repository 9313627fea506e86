/* run_view.h: what a run's events add up to, whether they come live or from its journal. */
#pragma once

#include "base/value.h"

/* A run so far. Its values are the events' own objects, which docs/events.md describes, merged by subject. */
typedef struct run_view {
    wf_arena arena;
    const struct wf_store *store;           /* that has the run's logs */
    struct wf_failure_finder *finder;       /* NULL until an excerpt is made */
    wf_value *run;                          /* run.start, with run.end laid over it */
    wf_value *jobs;                         /* number -> its events merged, with `steps` */
    wf_value *notes;                        /* warnings and annotations */
    wf_value *open_steps;                   /* "job.step" -> its start, or null once it has ended */
    const wf_value *inputs;                 /* the workflow's, with their defaults, once a job has started */
    wf_value *artifacts;                    /* name and destination -> its latest event */
    wf_value *caches, *summaries, *remotes; /* lists of events */
    wf_value *writes;                       /* the "github.write" events */
} run_view;

/* run_view.c */

void run_view_init(run_view *view, const struct wf_store *store);
/* Copies what the view keeps of an event. */
void run_view_add(run_view *view, const wf_value *event);
/* Finds the job that an event belongs to, or gives NULL. */
const wf_value *run_view_job(const run_view *view, const wf_value *event);
/* Gives the run as one object, for --json and the report, with all that run_view_read_log adds. */
const wf_value *run_view_value(run_view *view);
void run_view_free(run_view *view);

/* Tells whether the text at `key` of a run, job, step or condition is one of the space-separated results. */
bool has_result(const wf_value *subject, const char *key, const char *results);
/* Tells whether a job failed, or timed out. That counts for a call, and whatever continue-on-error says. */
bool run_view_has_failed(const wf_value *job);
/* Tells whether a step has made its job fail or stop by its own work, rather than by that of steps inside it.
 */
bool run_view_is_cause(const wf_value *step);
/* Tells whether an event, such as an annotation, came from this step. */
bool run_view_is_of_step(const wf_value *event, const wf_value *step);
/* Gives "reused from run 3" for a job or step that did not run again, and otherwise NULL. */
const char *reuse_text(wf_arena *arena, const wf_value *subject);

/* run_view_logs.c */

/* Reads a job's stored log, to give its failed steps their `excerpt` and its annotations their `log_line`. */
void run_view_read_log(run_view *view, const wf_value *job);
/* Gives the lines of a step's excerpt as one text. */
const char *run_view_excerpt_text(wf_arena *arena, const wf_value *step);

/* Bytes of a job's stored log. */
typedef struct log_range {
    uint64_t start, end; /* the end is UINT64_MAX if it is the log's */
} log_range;

/* Gives the output of a step that has started, without its heading. */
log_range run_view_log_range(const wf_value *job, const wf_value *step);

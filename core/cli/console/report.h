/* report.h: what a run's events add up to, whether they come live or from the store. */
#pragma once

#include "base/value.h"

typedef struct report {
    wf_arena arena;
    wf_value *run;          /* run.start, with run.end laid over it */
    wf_value *jobs;         /* number -> its events merged, with `steps` */
    wf_value *notes;        /* warnings and annotations */
    wf_value *open_steps;   /* "job.step" -> its start, or null once it has ended */
    const wf_value *inputs; /* the workflow's, with their defaults, once a job has started */
    wf_value *artifacts, *caches, *summaries, *remotes;
} report;

void report_init(report *r);
void report_add(report *r, const wf_value *event);
const wf_value *report_job(const report *r, const wf_value *event);
/* Whether the text at `key` is one of the space-separated results. */
bool report_has(const wf_value *subject, const char *key, const char *results);
/* "reused from run 3", for a job or step that did not run again; else NULL. */
const char *report_reuse(wf_arena *arena, const wf_value *subject);
/* The run as one object, for --json. */
const wf_value *report_value(report *r);
/* Each job's result and time, what failed, what was not run, and what to type next. `cwd` is the reader's. */
void report_print(report *r, const char *cwd);
/* The same in short, of only what went wrong, for a reader in any folder. */
void report_print_digest(report *r);
void report_free(report *r);

/* report.h: what a run's events add up to, whether they come live or from the store. */
#pragma once

#include "base/value.h"

typedef struct report {
    wf_arena arena;
    wf_value *run;   /* run.start, with run.end laid over it */
    wf_value *jobs;  /* number -> its events merged, with `steps` */
    wf_value *notes; /* warnings and annotations */
    wf_value *artifacts, *caches, *summaries, *remotes;
} report;

void report_init(report *r);
void report_add(report *r, const wf_value *event);
const wf_value *report_job(const report *r, const wf_value *event);
/* The run as one object, for --json. */
const wf_value *report_value(report *r);
/* Each job's result and time, what failed, what was not run, and what to type next. `cwd` is the reader's. */
void report_print(report *r, const char *cwd);
void report_free(report *r);

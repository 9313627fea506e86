/* run_view.h: what a run's events add up to, whether they come live or from its journal. */
#pragma once

#include "base/value.h"

/* A run so far. Its values are the events' own objects, which docs/events.md describes, merged by subject. */
typedef struct run_view {
    wf_arena arena;
    wf_value *run;                          /* run.start, with run.end laid over it */
    wf_value *jobs;                         /* number -> its events merged, with `steps` */
    wf_value *notes;                        /* warnings and annotations */
    wf_value *open_steps;                   /* "job.step" -> its start, or null once it has ended */
    const wf_value *inputs;                 /* the workflow's, with their defaults, once a job has started */
    wf_value *artifacts;                    /* name and destination -> its latest event */
    wf_value *caches, *summaries, *remotes; /* lists of events */
    wf_value *writes;                       /* the "github.write" events */
} run_view;

void run_view_init(run_view *view);
/* Copies what the view keeps of an event. */
void run_view_add(run_view *view, const wf_value *event);
/* Finds the job that an event belongs to, or gives NULL. */
const wf_value *run_view_job(const run_view *view, const wf_value *event);
/* Gives the run as one object, for --json. */
const wf_value *run_view_value(run_view *view);
void run_view_free(run_view *view);

/* Tells whether the text at `key` of a run, job, step or condition is one of the space-separated results. */
bool has_result(const wf_value *subject, const char *key, const char *results);
/* Gives "reused from run 3" for a job or step that did not run again, and otherwise NULL. */
const char *reuse_text(wf_arena *arena, const wf_value *subject);

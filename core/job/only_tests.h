/* only_tests.h: what --test means inside a job. A recipe asks which of its tests to run, and any step's test
 * reports say what became of each name. junit/test_name.h says which tests a name means. */
#pragma once

#include "job/step_api.h"
#include "junit/junit.h"

/* Tells whether a job's steps write test reports, by their own `junit` or by the settings. `id` is its local
 * one. Any thread. */
bool wf_job_has_tests(const wf_run_config *config, const wf_job *job, const char *id);

/* Gives those of a step's `tests` that --test means, in their order. They go to only one of the job's shards,
 * and the others get none. Fails for a name that could mean several tests. */
WF_MUST_USE int wf_step_select_tests(const wf_value **out, wf_arena *arena, wf_step_run *run,
                                     const wf_value *tests, wf_error *err);

/* What a step's reports say of the names of --test. Zero it, and set the first two fields. */
typedef struct wf_named_results {
    wf_arena *arena;
    const wf_value *names; /* of --test */
    struct wf_named_result *each;
} wf_named_results;

/* Takes note of one test of a report. */
void wf_named_results_add(wf_named_results *results, const char *test, wf_test_result result);
/* Sets `named` in the `tests` of a step's event, unless no name has meant any of its tests. */
void wf_named_results_describe(wf_value *summary, const wf_named_results *results);

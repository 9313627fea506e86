/* test_parts.h: a shard's items, and the JUnit reports that say how they went. */
#pragma once

#include "job/internal.h"
#include "junit/junit.h"

/* shards.c, beside what step_api.h declares. Any thread. */

/* Says whether the other shards got all the items, so that this job need not write a test report. */
bool wf_job_is_idle(wf_job_run *job);
/* Finds the job's item that a test in the file `report` belongs to; NULL if there is none. */
const char *wf_job_item_of(wf_job_run *job, const wf_test *test, const char *report);

/* test_reports.c */

/* Notes which test reports exist before a step's work. */
WF_MUST_USE int wf_step_expect_reports(wf_step_run *run, wf_error *err);
/* Reads the test reports that the step's work wrote. Fails the step for a failed test or a missing report. */
void wf_step_judge_reports(wf_step_run *run);

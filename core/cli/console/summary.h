/* summary.h: prints the summary that ends a run. */
#pragma once

#include "cli/run_view.h"

/* The most lines of a list that could be long. */
enum { SUMMARY_MAX_LISTED = 20 };

/* summary.c */

/* Prints each job's result and time, what failed, what was not run, and what to type next. `cwd` is the
 * reader's. With `is_quiet`, a run that passed has no routine warnings. */
void summary_print(run_view *view, const char *cwd, bool is_quiet);
/* Prints only what went wrong, for a reader in any folder. */
void summary_print_digest(run_view *view);
/* Gives the word that stands before a job or step with this result: "ok", "FAILED", or the result itself. */
const char *summary_result_word(const char *result);

/* summary_workflows.c */

/* Lists the jobs with those of each workflow together. */
const wf_value *summary_jobs_by_workflow(run_view *view);
/* Prints a line for each workflow of a run or a plan that did not take part. Those for other events get one
 * only with `all`. */
void summary_print_left_out(const wf_value *run, const char *indent, bool all);
/* Gives what a job's line says after its time. */
const char *summary_remark(run_view *view, const wf_value *job);
/* Gives a line such as "Run 7 failed after 3.1s: 2 jobs passed, 1 job failed". */
const char *summary_verdict(run_view *view);
/* Tells whether a job's failure counts against the run. A call is left to its own jobs. */
bool summary_is_failed(const wf_value *job);

/* summary_lists.c */

/* Gives a failed test's name with the start of its message. */
const char *summary_failed_test(wf_arena *arena, const wf_value *test);
/* Tells whether a warning only follows from the user's flags or the workflow's keys, or was a forecast. */
bool summary_is_routine(const wf_value *warning);
/* Prints the lists of failed and of flaky tests. */
void summary_print_tests(run_view *view);
/* Prints the lists of annotations, warnings, reused steps, restored caches and artifacts. */
void summary_print_notes(run_view *view, bool with_routine);
/* Prints the lists of the writes to GitHub that were held, and of those that were sent. */
void summary_print_writes(run_view *view);

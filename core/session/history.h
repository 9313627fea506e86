/* history.h: what a run's jobs add to the history (history/history.h), and ask of it. Any thread. A cluster's
 * node goes through the submitter. Whatever goes wrong with the history is only a warning.
 *
 * One thread does the writing, so that no job waits for SQLite to load or for another process's lock. */
#pragma once

#include "history/test_list.h"
#include "session/session.h"

/* Says which run this is, before its jobs start. `record` must not change until wf_session_end_history. */
void wf_session_start_history(wf_session *session, const wf_value *record);
/* Waits until all is written, once the jobs have ended. Their cells must last until then. */
void wf_session_end_history(wf_session *session);

/* Says that a job is likely to have a result, so that the history can get ready meanwhile. */
void wf_session_expect_result(wf_session *session);
/* Records what a job has found, all masked, and takes `tests` over. `rest` is {metrics, warm}. An imported
 * run, which is another machine's, records nothing. */
void wf_session_record_tests(wf_session *session, const wf_cell *cell, wf_test_list *tests,
                             const wf_value *rest);
/* Records what a node has sent for such a call. */
void wf_session_record_result(wf_session *session, const wf_cell *cell, const wf_value *found);

/* Gives name -> value of the metrics that the cell's job has recorded at a commit. */
WF_MUST_USE int wf_session_metrics_at(const wf_value **out, wf_arena *arena, wf_session *session,
                                      const wf_cell *cell, const char *commit, wf_error *err);

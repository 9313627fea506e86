/* history.h: what a run's jobs add to the history (history/history.h), and ask of it. Any thread. A cluster's
 * node goes through the submitter. Whatever goes wrong with the history is only a warning. */
#pragma once

#include "session/session.h"

/* Says which run this is, by its record, which must not change while jobs run. */
void wf_session_start_history(wf_session *session, const wf_value *record);
/* Tells whether it is worth collecting results. Those of a bisect, which tries old commits, are not recorded.
 */
bool wf_session_records_results(const wf_session *session);
/* Records what a job has found: {names, outcomes, metrics, warm}, all masked. The first two are strings, as
 * in wf_packed_tests. An imported run, which is another machine's, records nothing. */
void wf_session_record_result(wf_session *session, const wf_cell *cell, const wf_value *found);
/* Gives name -> value of the metrics that the cell's job has recorded at a commit. */
WF_MUST_USE int wf_session_metrics_at(const wf_value **out, wf_arena *arena, wf_session *session,
                                      const wf_cell *cell, const char *commit, wf_error *err);

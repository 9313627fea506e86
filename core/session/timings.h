/* timings.h: what the shards of one job share: the timings that they all split from, and those that they
 * measure. Any thread. */
#pragma once

#include "session/session.h"

/* Gives the folder of a repository's learned timings, which has a file of {file, id, matrix, seconds} for
 * each job. */
const char *wf_timings_folder(wf_arena *arena, const wf_store *store, const char *cache_folder);
/* Says that the run's folder has the timings of an earlier run, which it repeats. */
void wf_timings_inherit(wf_session *session);
/* Gives the seconds by item that hold for this cell throughout the run. */
WF_MUST_USE int wf_timings_get(const wf_value **out, wf_session *session, const wf_cell *cell, wf_error *err);
/* Fails unless the other shards' splits of this name, reused ones too, have had this digest. */
WF_MUST_USE int wf_timings_agree(wf_session *session, const wf_cell *cell, const char *split,
                                 const char *digest, wf_error *err);
/* Notes that a cell keeps its earlier result. Fails if it is a shard, and another has split other items. */
WF_MUST_USE int wf_timings_reuse(wf_session *session, const wf_cell *cell, wf_error *err);
/* Notes that a shard has passed. After the job's last one, what they measured (may be NULL) is stored. */
WF_MUST_USE int wf_timings_pass(wf_session *session, const wf_cell *cell, const wf_value *measured,
                                wf_error *err);

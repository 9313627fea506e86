/* source_changes.h: whether a rerun has the source on which the earlier run got its results. */
#pragma once

#include "session/session.h"
#include "store/stored_run.h"

/* Compares the snapshot and the folders that stand in for actions; and with `current`, also the workflow's
 * files outside the snapshot. */
bool wf_source_has_changed(wf_arena *arena, wf_session *session, const wf_stored_run *earlier, bool current);
/* Whether the run came in a bundle that left out untracked files which its jobs had. */
bool wf_source_lacks_files(const wf_stored_run *earlier);

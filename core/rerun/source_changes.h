/* source_changes.h: whether a rerun has the source on which the earlier run got its results. */
#pragma once

#include "session/session.h"
#include "store/stored_run.h"

/* Tells whether the snapshot, or a folder that stands in for an action, has changed since the earlier run.
 * With `current`, it also compares the workflow's files outside the snapshot. */
bool wf_source_has_changed(wf_arena *arena, wf_session *session, const wf_stored_run *earlier_run,
                           bool current);
/* Tells whether the run came in a bundle that left out untracked files which its jobs had. */
bool wf_source_lacks_files(const wf_stored_run *earlier_run);

/* snapshot_diff.h: in which of the user's files two snapshots of one working tree differ. */
#pragma once

#include "base/value.h"

/* Adds the paths of those files to a map, as keys, also the ones in submodules. */
WF_MUST_USE int wf_snapshot_diff(wf_value *paths, wf_arena *arena, const wf_value *before,
                                 const wf_value *after, wf_error *err);

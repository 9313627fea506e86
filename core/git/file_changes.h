/* file_changes.h: how the files under test differ from those of an earlier run. */
#pragma once

#include "base/value.h"

/* How a file has changed. Only an edit is sure to go unnoticed by a program that does not open the file. */
#define WF_FILE_EDITED "edited"
#define WF_FILE_ADDED "added"
#define WF_FILE_REMOVED "removed"
/* It has another mode, has become empty or ceased to be, or is a link or submodule that leads elsewhere. */
#define WF_FILE_RESHAPED "reshaped"

/* Maps each path in which a snapshot's commit under test differs from `commit` to one of those words.
 * `objects` is the object folder of the snapshot that had that commit. */
WF_MUST_USE int wf_snapshot_file_changes(const wf_value **out, wf_arena *arena, const wf_value *snapshot,
                                         const char *commit, const char *objects, wf_error *err);

/* folder_list.h: the files in one folder of a snapshot. */
#pragma once

#include "base/value.h"

/* Gives the names of the files and links in the folder at `path`, which is "" for the root. WF_ENOTFOUND if
 * the snapshot has no such folder. */
WF_MUST_USE int wf_snapshot_list(const wf_value **names, wf_arena *arena, const wf_value *snapshot,
                                 const char *path, wf_error *err);

/* run_inputs.h: what a run reads of the user's files, for `wfrun watch`. Paths are absolute. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

/* Lists the files from which an engine like this one would read its settings. They need not exist. */
const wf_value *wf_settings_files(wf_arena *arena, const wf_engine *engine);
/* Lists the files from which a run with these options would read values. They need not exist. */
const wf_value *wf_value_files(wf_arena *arena, const wf_engine *engine, const wf_options *options);
/* Takes the snapshot that a run of `path` with these options would take now. *out has it as `snapshot`, with
 * all else that such a run needs to use it. */
WF_MUST_USE int wf_preview_source(const wf_value **out, wf_arena *arena, const wf_engine *engine,
                                  const char *path, const wf_options *options, const wf_stop *stop,
                                  wf_error *err);

/* For the thread that drives a run. */

/* Gives its snapshot, or NULL if it has none. */
const wf_value *wf_run_snapshot(const wf_run *run);
/* Lists the folders of its actions and workflows that are not in its snapshot. */
const wf_value *wf_run_outside_folders(wf_arena *arena, const wf_run *run);
/* Gives the files that it has loaded so far from outside its snapshot, or has not found: path -> text, or
 * null for a missing one. */
const wf_value *wf_run_outside_files(wf_arena *arena, const wf_run *run);

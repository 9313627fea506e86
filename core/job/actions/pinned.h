/* pinned.h: what tells which release of an action a step means when it names a commit. */
#pragma once

#include "base/file.h"
#include "session/session.h"

/* Gives {ref, line, package, manifest} for a step that uses another repository's action. All but `ref` are
 * only for a commit: the line on which `uses` is written, and the action's package.json and action.yml if a
 * mirror has them. Opens no connection. A step of a composite action is in a file under `workspace` in `fs`;
 * `fs` is NULL for any other. */
const wf_value *wf_describe_pin(wf_arena *arena, wf_session *session, const wf_step *step, const wf_fs *fs,
                                const char *workspace);

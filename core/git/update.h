/* update.h: brings the files of a checkout from one snapshot to another. */
#pragma once

#include "base/value.h"

/* Writes and removes only the files that differ, also in the submodules that `target` has, and adds their
 * number to *changed. The target's .git stays as it is. */
WF_MUST_USE int wf_git_update(size_t *changed, wf_arena *arena, int target, const wf_value *from,
                              const wf_value *to, wf_error *err);

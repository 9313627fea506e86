/* runs_copy.h: the run's copy is a bare repository that starts with the refs of origin.h, and borrows their
 * objects. The run's jobs fetch from it and push to it. Any thread. */
#pragma once

#include "base/value.h"

/* Makes it at `folder`, unless it is there. */
WF_MUST_USE int wf_runs_copy_make(const char *folder, const wf_value *snapshot, const wf_value *github,
                                  wf_error *err);
/* Sets a ref to an object that was pushed to the copy of an earlier run on the same source. A NULL `id`
 * deletes the ref. */
WF_MUST_USE int wf_runs_copy_repeat_push(const char *folder, const char *earlier, const char *ref,
                                         const char *id, wf_error *err);

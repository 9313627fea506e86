/* dissociate.h: makes checkouts that borrow their objects, as those of wfrun 0.1.0 do, stand alone. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

/* Copies what each checkout below `folder` borrows into it. A job has written those files, so only the
 * object folders of `snapshot` and those below `mirrors` are copied, and no link is followed. */
WF_MUST_USE int wf_git_dissociate(const char *folder, const wf_value *snapshot, const char *mirrors,
                                  const wf_stop *stop, wf_error *err);

/* fetch.h: `wfrun fetch`, which gets what a workflow needs from the network before it runs. */
#pragma once

#include "base/value.h"

/* Gets all that can be known to be needed. *out lists {kind, name, state, detail, commit, file, line}, as in
 * docs/remote.md; the caller frees it. A toolchain is installed by a run, whose events go to the options'
 * callback. */
WF_MUST_USE int wf_fetch(wf_value **out, wf_engine *engine, const char *path, const wf_options *options,
                         wf_error *err);

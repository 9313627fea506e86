/* sparse.h: the file info/sparse-checkout of a checkout in git's cone mode. */
#pragma once

#include "base/value.h"

/* Makes the patterns that `git sparse-checkout set` writes for some folders, which are one to a line: all of
 * each folder, and the files directly in those above it. As git does, it refuses a line that is a pattern. */
WF_MUST_USE int wf_cone_patterns(const char **out, wf_arena *arena, const char *folders, wf_error *err);

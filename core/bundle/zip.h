/* zip.h: one of GitHub's artifacts as one of ours. */
#pragma once

#include "base/value.h"

/* Stores the files of the zip archive `fd` as the parcel `path`, and completes its label. What is no zip
 * archive becomes one file with the label's `name`, as `archive: false` uploads it. */
WF_MUST_USE int wf_zip_to_stored_archive(const char *path, wf_arena *arena, wf_value *label, int fd,
                                         wf_error *err);

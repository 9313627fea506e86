/* zip.h: converts one of GitHub's artifacts into one of ours. */
#pragma once

#include "base/value.h"

/* Stores the files of the zip archive `fd` as the stored archive `path`, and completes its metadata. What is
 * no zip archive becomes one file with the metadata's `name`, as `archive: false` uploads it. */
WF_MUST_USE int wf_zip_to_stored_archive(const char *path, wf_arena *arena, wf_value *metadata, int fd,
                                         wf_error *err);

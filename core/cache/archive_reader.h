/* archive_reader.h: goes through the entries of a zip archive, or of a tar archive with or without zstd. */
#pragma once

#include "base/libarchive.h"
#include "base/stop.h"

/* Takes one entry, which has a name. Its content may be read from `archive`. */
typedef int (*wf_archive_visitor)(void *user, struct archive *archive, struct archive_entry *entry,
                                  wf_error *err);

/* Whether a file starts as a zip archive does. */
bool wf_is_zip(int fd);
/* Calls `visit` with each entry, up to its first failure. A zip archive's entries have no times, and the
 * modes that GitHub's clients unpack them with. */
WF_MUST_USE int wf_archive_read(int fd, const wf_stop *stop, wf_archive_visitor visit, void *user,
                                wf_error *err);
/* Fails with WF_EINVAL and libarchive's reason for not reading on. */
WF_MUST_USE int wf_archive_fail_damaged(struct archive *archive, wf_error *err);

/* stored_archive.h: an archive and its label, in a folder that appears whole or not at all. Cache entries and
 * artifacts are stored like this. Any number of threads and processes may share a folder of them. */
#pragma once

#include "cache/archive.h"

/* Packs the files and adds size, files, sha256 and created to `label`. WF_EEXISTS if `path` exists and
 * `replace` is false; WF_ENOTFOUND, and nothing stored, if there was nothing to pack. */
WF_MUST_USE int wf_stored_archive_save(const char *path, wf_arena *arena, wf_value *label,
                                       const wf_packing *packing, bool replace, wf_error *err);
/* Writes an archive to `fd` and completes its label. */
typedef int (*wf_stored_archive_filler)(int fd, wf_arena *arena, wf_value *label, const void *user,
                                        wf_error *err);
/* Stores the archive that `filler` writes, and passes on its errors. WF_EEXISTS if `path` exists and
 * `replace` is false. */
WF_MUST_USE int wf_stored_archive_make(const char *path, wf_arena *arena, wf_value *label,
                                       wf_stored_archive_filler filler, const void *user, bool replace,
                                       wf_error *err);
/* Opens the archive, unchecked, and reads the label that belongs to it. */
WF_MUST_USE int wf_stored_archive_open(int *archive, const wf_value **label, wf_arena *arena,
                                       const char *path, wf_error *err);
/* Reads the label of a stored archive. NULL if that cannot be opened. */
const wf_value *wf_stored_archive_label(wf_arena *arena, const char *path);

/* Checks the digest and unpacks. WF_ENOTFOUND if the archive is gone; WF_EINVAL if it is damaged. */
WF_MUST_USE int wf_stored_archive_unpack(const char *path, const wf_unpacking *unpacking, wf_error *err);
/* Lists the labels in a folder, oldest first, each with its `path` and when it was last `used`. */
wf_value *wf_stored_archive_list(wf_arena *arena, const char *folder);
/* Removes a stored archive, so that nobody finds half of it. A missing one is no error. */
WF_MUST_USE int wf_stored_archive_remove(const char *path, wf_error *err);
/* Removes what killed writers left in a folder. */
void wf_stored_archive_tidy(const char *folder);

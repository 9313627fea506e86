/* stored_archive.h: an archive and its label, in a folder that appears whole or not at all. Cache entries and
 * artifacts are stored like this. Any number of threads and processes may share a folder of them. */
#pragma once

#include "cache/archive.h"

/* A folder among stored archives for files that are on their way in or out. If its process is killed,
 * wf_stored_archive_tidy removes it. A zeroed one is closed. */
typedef struct wf_draft_folder {
    const char *path;
    int lock;
} wf_draft_folder;

#define WF_AUTO_DRAFT __attribute__((cleanup(wf_draft_folder_close)))

/* Makes a draft folder in `parent`, and that too if it is missing. */
WF_MUST_USE int wf_draft_folder_open(wf_draft_folder *draft, wf_arena *arena, const char *parent,
                                     wf_error *err);
/* Removes a draft folder with all that it holds. */
void wf_draft_folder_close(wf_draft_folder *draft);

/* A whole file that has come from elsewhere. */
typedef struct wf_received_file {
    const char *path;
    uint64_t size;
    wf_digest digest;
} wf_received_file;

/* Measures and hashes a file. */
WF_MUST_USE int wf_received_file_read(wf_received_file *out, const char *path, const wf_stop *stop,
                                      wf_error *err);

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
/* Moves a file of the same file system in as the archive, and adds size, sha256 and created to `label`.
 * WF_EEXISTS if `path` exists and `replace` is false. */
WF_MUST_USE int wf_stored_archive_take(const char *path, wf_arena *arena, wf_value *label,
                                       const wf_received_file *file, bool replace, wf_error *err);

/* Gives the path of the archive itself. It is a zip archive if its label has `zip`. */
const char *wf_stored_archive_file(wf_arena *arena, const char *path, const wf_value *label);
/* Opens the archive, unchecked, and reads the label that belongs to it. */
WF_MUST_USE int wf_stored_archive_open(int *archive, const wf_value **label, wf_arena *arena,
                                       const char *path, wf_error *err);
/* Opens the archive, reads its label and checks its digest. WF_ENOTFOUND if it is gone; WF_EINVAL if it is
 * damaged. The caller closes *archive, also after a failure. */
WF_MUST_USE int wf_stored_archive_open_checked(int *archive, const wf_value **label, wf_arena *arena,
                                               const char *path, const wf_stop *stop, wf_error *err);
/* Reads the label of a stored archive. NULL if that cannot be opened. */
const wf_value *wf_stored_archive_label(wf_arena *arena, const char *path);

/* Checks the digest and unpacks. WF_ENOTFOUND if the archive is gone; WF_EINVAL if it is damaged. */
WF_MUST_USE int wf_stored_archive_unpack(const char *path, const wf_unpacking *unpacking, wf_error *err);
/* Gives a label with its `path` and when it was last `used`, and does not count as a use. NULL if there is
 * none. */
const wf_value *wf_stored_archive_describe(wf_arena *arena, const char *path);
/* Describes all that a folder holds, oldest first. */
wf_value *wf_stored_archive_list(wf_arena *arena, const char *folder);
/* Removes a stored archive, so that nobody finds half of it. A missing one is no error. */
WF_MUST_USE int wf_stored_archive_remove(const char *path, wf_error *err);
/* Removes what killed writers left in a folder. */
void wf_stored_archive_tidy(const char *folder);

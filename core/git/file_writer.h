/* file_writer.h: writes the files of an index's entries, for tree_writer.c. */
#pragma once

#include "base/stop.h"
#include "git/ignore.h"
#include "git/libgit2.h"

/* A writer of files below one folder, for one thread. Set the first five fields, and `folder_fd` to -1. */
typedef struct wf_file_writer {
    git_repository *repository;
    int target;                 /* a folder */
    const wf_ignore *converted; /* the paths that may need other line ends or $Id$; NULL for none */
    const wf_stop *stop;
    wf_error *err;

    wf_buf folder; /* of the last file */
    int folder_fd; /* open on that folder */
} wf_file_writer;

/* Makes a folder below the target, also in place of a file or link. */
WF_MUST_USE int wf_file_writer_enter(wf_file_writer *writer, wf_span folder);
/* Writes the entries' files, and notes in each entry what git needs to see that its file has not changed.
 * Many files are shared with further threads, if the repository has a folder from which those can open it. */
WF_MUST_USE int wf_file_writer_write(wf_file_writer *writer, git_index_entry *const *entries, size_t count);
/* Writes an entry's file from an object in Git LFS (lfs.h), which has its `file`, and notes the file's status
 * in the entry. */
WF_MUST_USE int wf_file_writer_write_large(wf_file_writer *writer, git_index_entry *entry,
                                           const wf_value *object);
void wf_file_writer_free(wf_file_writer *writer);

/* Notes a file's status in its entry. */
void wf_index_entry_set_status(git_index_entry *entry, const struct stat *info);

/* file_writer.h: writes the files of an index's entries, for tree_writer.c. */
#pragma once

#include "base/stop.h"
#include "git/ignore.h"
#include "git/libgit2.h"

/* For one thread. Set the first five fields, and `at` to -1. */
typedef struct wf_file_writer {
    git_repository *repository;
    int target;                 /* a folder */
    const wf_ignore *converted; /* the paths that may need other line ends or $Id$; NULL for none */
    const wf_stop *stop;
    wf_error *err;

    wf_buf folder; /* of the last file */
    int at;        /* that folder */
} wf_file_writer;

/* Makes a folder below the target, also in place of a file or link. */
WF_MUST_USE int wf_file_writer_enter(wf_file_writer *writer, wf_span folder);
/* These two note in each entry what git needs to see that its file has not changed. Many files are shared
 * with further threads, if the repository has a folder from which those can open it. */
WF_MUST_USE int wf_file_writer_write(wf_file_writer *writer, git_index_entry *const *entries, size_t count);
/* The content is that of an object in Git LFS (lfs.h), which has its `file`. */
WF_MUST_USE int wf_file_writer_write_large(wf_file_writer *writer, git_index_entry *entry,
                                           const wf_value *object);
void wf_file_writer_free(wf_file_writer *writer);

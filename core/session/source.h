/* source.h: the files that a workflow is loaded from. Each is read once, so that every job that loads the
 * workflow again sees the same text. Any thread may read. */
#pragma once

#include "base/value.h"

#include <pthread.h>

typedef struct wf_source {
    pthread_mutex_t lock;
    wf_arena arena;
    const char *root;
    const wf_value *snapshot; /* NULL reads the working tree */
    bool committed_only;      /* the snapshot is a commit: a file that it lacks is missing */
    wf_value *files;          /* path -> text, or null for a missing file */
    wf_value *outside;        /* the files that did not come from the snapshot */
    wf_value *mounts;         /* a folder under WF_REMOTE_ROOT -> its commit in a mirror */
    const char *stored;       /* where an earlier run stored its `outside`, which is read first; or NULL */
    const char *folder;       /* where this run stores its `outside`, once it has a folder */
} wf_source;

void wf_source_init(wf_source *source, const char *root, const wf_value *snapshot, bool committed_only);
/* Makes the files under `root` those of a commit in a mirror. */
WF_MUST_USE int wf_source_mount(wf_source *source, const char *root, const wf_value *commit, wf_error *err);
/* Gives the commit that is mounted at `root`, or NULL. */
const wf_value *wf_source_mounted(wf_source *source, const char *root);
/* Sets a file's text, in place of what the snapshot or the disk has. It is stored as one from outside. */
WF_MUST_USE int wf_source_supply(wf_source *source, const char *path, wf_span text, wf_error *err);
/* Forgets the files that came from the snapshot, once that is another. No job may be running. */
void wf_source_forget(wf_source *source);
/* Adds the text of the file at an absolute path to `out`. WF_ENOTFOUND if there is no such file. */
WF_MUST_USE int wf_source_read(wf_buf *out, wf_source *source, const char *path, wf_error *err);
/* Reads as wf_source_read does, but the file does not count as one that the workflow was loaded from. */
WF_MUST_USE int wf_source_peek(wf_buf *out, wf_source *source, const char *path, wf_error *err);
/* Fails if a path in the repository leads, through a link, to a file that the snapshot does not have. */
WF_MUST_USE int wf_source_check_link(wf_source *source, const char *path, wf_error *err);
/* Stores the files from outside the snapshot under `folder`, at their absolute paths; later ones too. */
WF_MUST_USE int wf_source_keep(wf_source *source, const char *folder, wf_error *err);
void wf_source_free(wf_source *source);

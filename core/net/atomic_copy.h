/* atomic_copy.h: writes a file, among some job's files, so that it appears whole or not at all. */
#pragma once

#include "base/file.h"
#include "net/progress.h"

/* What to write, and where. */
typedef struct wf_atomic_copy {
    const wf_fs *fs;
    const wf_stop *stop;
    const char *path; /* the folders above it are made */
    wf_http_body body;
    bool executable;
    bool keeps_same; /* leave a file that has this content and mode as it is, with its time */
    bool only_new;   /* WF_EEXISTS instead of replacing a file */
    bool durable;    /* reach the disk first */
    wf_progress progress;
} wf_atomic_copy;

/* Writes the body to a draft beside the path, and then gives it the path's name. */
WF_MUST_USE int wf_atomic_copy_run(wf_atomic_copy *copy, wf_error *err);
/* Makes a body of all of an open file. */
WF_MUST_USE int wf_whole_file(wf_http_body *out, int fd, wf_error *err);
/* Gives a hidden name for a draft, which no other writer, on any machine, will choose. */
const char *wf_draft_name(wf_arena *arena);

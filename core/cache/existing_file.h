/* existing_file.h: compares an archive's entry with the file in its place. The archive can be read only once,
 * so what the comparison has used up can be had again. */
#pragma once

#include "base/buf.h"
#include "base/libarchive.h"

#include <sys/types.h>

/* The outcome of a comparison. Start with `fd` at -1. */
typedef struct wf_existing_file {
    bool is_there;
    bool is_same; /* in content; the entry has then been read to its end */
    int fd;       /* open on it, if it is a plain file */
    mode_t mode;

    off_t matched;    /* how many bytes were the same */
    wf_buf different; /* what was read after those */
} wf_existing_file;

#define WF_AUTO_EXISTING __attribute__((cleanup(wf_existing_file_free)))

/* Compares the archive's current entry, which is a link to `link` unless that is NULL, with `name` in the
 * folder `parent`. Stops at the first difference. */
WF_MUST_USE int wf_existing_file_compare(wf_existing_file *existing, int parent, const char *name,
                                         const char *link, struct archive *archive, wf_error *err);
/* Writes to `fd` all of the entry that the comparison has read. Sets errno and returns -1 on failure. */
WF_MUST_USE int wf_existing_file_copy_start(const wf_existing_file *existing, int fd);
void wf_existing_file_free(wf_existing_file *existing);

/* tar_split.h: records what it takes to make a layer's archive again, byte for byte, from its unpacked files.
 *
 * The format is that of vbatts/tar-split, which podman reads: gzipped lines of JSON, each with either some
 * bytes of the archive, or the name, size and checksum of a file that holds the next bytes. */
#pragma once

#include "base/libarchive.h"
#include "base/text.h"

/* The record's name in a layer's folder. */
#define WF_TAR_SPLIT "tar-split.gz"

/* A record that is being written. Its failures are reported by wf_tar_split_finish. */
typedef struct wf_tar_split {
    struct archive *out;
    int fd;
    uint64_t length; /* of the archive so far */
    uint64_t lines;
    wf_buf bytes; /* that are to be kept, and not yet written */
    wf_buf name;  /* of the file that holds the next `left` bytes */
    uint64_t size, left, checksum;
    bool failed;
} wf_tar_split;

#define WF_AUTO_TAR_SPLIT __attribute__((cleanup(wf_tar_split_free)))

/* Starts a record in the file `path`, which all may read. */
WF_MUST_USE int wf_tar_split_start(wf_tar_split *split, const char *path, wf_error *err);
/* Takes the archive's next bytes. */
void wf_tar_split_add(wf_tar_split *split, wf_span bytes);
/* Says that the next `size` bytes are the content of the file `path`, so that they need not be kept. No path
 * may come twice. */
void wf_tar_split_file(wf_tar_split *split, const char *path, uint64_t size);
WF_MUST_USE int wf_tar_split_finish(wf_tar_split *split, wf_error *err);
/* Accepts a zeroed record. */
void wf_tar_split_free(wf_tar_split *split);

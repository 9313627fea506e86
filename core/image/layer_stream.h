/* layer_stream.h: reads a tar archive, compressed or not, and digests it uncompressed. */
#pragma once

#include "base/digest.h"
#include "base/libarchive.h"
#include "base/stop.h"
#include "image/tar_split.h"

/* A tar archive that is being read. */
typedef struct wf_tar {
    struct archive *entries; /* reads what `plain` gives */
    struct archive *plain;
    const wf_stop *stop;
    wf_hasher *hasher;
    wf_tar_split *split; /* may be NULL */
    wf_span unsplit;     /* the end of the last block, which `split` has not been given yet */
    uint64_t length;
    bool ended, broken;
} wf_tar;

/* Starts reading `fd`. `hasher` may be NULL. The reader must not move; release it with wf_tar_close, also
 * after a failure. */
WF_MUST_USE int wf_tar_open(wf_tar *tar, int fd, wf_hasher *hasher, const wf_stop *stop, wf_error *err);
/* Starts reading in the same way, and gives `split` every byte. */
WF_MUST_USE int wf_tar_open_split(wf_tar *tar, int fd, wf_hasher *hasher, wf_tar_split *split,
                                  const wf_stop *stop, wf_error *err);
/* Tells the split that the file `path` holds the content of the entry whose header has just been read.
 * Returns false if the archive has it in another form, which the split then keeps. */
bool wf_tar_refer(wf_tar *tar, struct archive_entry *entry, const char *path);
/* Reads the next entry's header. *out is NULL after the last entry; the hasher has then seen every byte. */
WF_MUST_USE int wf_tar_next(struct archive_entry **out, wf_tar *tar, wf_error *err);
/* Writes the entry's content to the empty file `fd`, and leaves its holes as holes. */
WF_MUST_USE int wf_tar_copy(wf_tar *tar, struct archive_entry *entry, int fd, wf_error *err);
void wf_tar_close(wf_tar *tar);

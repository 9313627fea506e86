/* tar_writer.h: writes a tar archive, entry by entry. */
#pragma once

#include "base/file.h"
#include "base/libarchive.h"

typedef struct wf_tar_writer {
    struct archive *archive;
    struct archive_entry *entry;
} wf_tar_writer;

#define WF_AUTO_TAR_WRITER __attribute__((cleanup(wf_tar_writer_free)))

WF_MUST_USE int wf_tar_writer_open(wf_tar_writer *tar, int fd, bool compress, wf_error *err);
/* Starts the next entry, as a plain file of root's. It may be changed until wf_tar_put_header. */
struct archive_entry *wf_tar_begin(wf_tar_writer *tar, const char *name, uint64_t size);
WF_MUST_USE int wf_tar_put_header(wf_tar_writer *tar, wf_error *err);
WF_MUST_USE int wf_tar_put_bytes(wf_tar_writer *tar, wf_span bytes, wf_error *err);
/* Writes the rest of `fd` as the entry's content. */
WF_MUST_USE int wf_tar_put_content(wf_tar_writer *tar, int fd, wf_error *err);
/* Writes a whole entry that holds `text`. */
WF_MUST_USE int wf_tar_add_text(wf_tar_writer *tar, const char *name, wf_span text, wf_error *err);
/* Writes a whole entry with the content of the file at `path`. */
WF_MUST_USE int wf_tar_add_file(wf_tar_writer *tar, const char *name, const char *path, wf_error *err);
WF_MUST_USE int wf_tar_writer_finish(wf_tar_writer *tar, wf_error *err);
void wf_tar_writer_free(wf_tar_writer *tar);

/* blob_parts.h: what blobs.c, blob_downloads.c and blob_uploads.c share. */
#pragma once

#include "job/internal.h"
#include "net/hashed_file.h"

/* An upload that has not been taken. It changes under the blobs' lock. */
typedef struct wf_open_upload {
    wf_blob_kind kind;
    const char *name;
    const wf_value *details;
    uint64_t used;  /* bytes of its file that blocks have, or are being written to */
    size_t writers; /* PUTs that are going on */
    size_t puts;
    wf_arena arena;        /* of `blocks` */
    wf_value *blocks;      /* id -> {start, size} in its file */
    wf_hashed_file hashed; /* the start of its file, which is hashed as it arrives, without a descriptor */
    bool is_committed;
    wf_buf content; /* of wf_byte_range: the committed blocks, in order */
} wf_open_upload;

/* A download or an upload, with its URL's number as its place in wf_blobs. */
typedef struct wf_blob {
    const char *file;
    wf_open_upload *upload; /* NULL for a download, and once it has been taken */
    bool is_download;
    wf_blob_download download;
    atomic_bool was_fetched, is_checked;
    ino_t inode; /* of a download's file, which may be replaced by another artifact's */
} wf_blob;

/* Locks the blobs of a request's job, and gives them. */
static inline wf_blobs *wf_lock_blobs(const wf_incoming *request)
{
    wf_blobs *blobs = &((wf_job_run *)request->user)->github.blobs;
    pthread_mutex_lock(&blobs->lock);
    return blobs;
}

static inline void wf_unlock_blobs(wf_blobs *const *blobs)
{
    pthread_mutex_unlock(&(*blobs)->lock);
}

#define WF_AUTO_UNLOCK_BLOBS __attribute__((cleanup(wf_unlock_blobs), unused))

static inline size_t wf_blob_count(const wf_blobs *blobs)
{
    return blobs->all.len / sizeof(void *);
}

static inline wf_blob *wf_blob_at(const wf_blobs *blobs, size_t number)
{
    return ((wf_blob **)blobs->all.ptr)[number];
}

/* Adds a blob under the lock, and gives its signed URL. */
WF_MUST_USE int wf_blob_add(wf_blob **out, const char **url, wf_incoming *request, const char *file,
                            wf_error *err);
/* Answers a GET or HEAD of a download. */
WF_MUST_USE int wf_blob_get(wf_incoming *request, wf_blob *served, wf_error *err);
/* Answers a PUT to an upload: of all its content, of a block, or of the list of blocks. */
WF_MUST_USE int wf_blob_put(wf_incoming *request, wf_blob *target, wf_error *err);
void wf_open_upload_free(wf_open_upload *upload);

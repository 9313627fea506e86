/* blobs.h: the bytes of caches and artifacts, which clients send and get as they do with Azure's blob
 * storage.
 *
 * A service makes a blob and gives the client its signed URL. A download is a file that the URL serves. An
 * upload is a file in a draft folder, to which each PUT adds a block. It is committed once the client has
 * said which blocks it consists of, and nothing is stored before its service takes it. Any thread. */
#pragma once

#include "cache/stored_archive.h"
#include "net/server.h"

#define WF_BLOBS_PATH "/blobs/"

typedef enum wf_blob_kind { WF_CACHE_BLOB, WF_ARTIFACT_BLOB, WF_BLOB_KINDS } wf_blob_kind;

/* A job's blobs. Zero all but the lock. */
typedef struct wf_blobs {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_buf all;     /* of pointers; a blob's number is its place here */
    size_t uploads; /* that have not been taken */
    atomic_uint restores;
    wf_draft_folder drafts[WF_BLOB_KINDS];
} wf_blobs;

/* Removes the uploads that were not taken, and the files that were made for downloads. No handler may be
 * running. */
void wf_blobs_free(wf_blobs *blobs);
/* Handles a request below WF_BLOBS_PATH. */
int wf_serve_blob(wf_incoming *request, wf_error *err);

/* Gives the job's draft folder beside the cache's entries or the run's artifacts. */
WF_MUST_USE int wf_blob_drafts(const wf_draft_folder **out, wf_incoming *request, wf_blob_kind kind,
                               wf_error *err);

/* A file for a client to download. */
typedef struct wf_blob_download {
    const char *file;
    const char *type;
    const char *name;      /* to save it under, or NULL */
    const char *cache_key; /* to report as restored once it is fetched, or NULL */
    const char *sha256;    /* of a cache entry's archive that is yet to be checked, or NULL */
} wf_blob_download;

WF_MUST_USE int wf_blob_offer(const char **url, wf_incoming *request, const wf_blob_download *download,
                              wf_error *err);

/* Makes an empty upload. `name` finds it again, with a copy of `details`, which may be NULL. */
WF_MUST_USE int wf_blob_begin_upload(const char **url, wf_incoming *request, wf_blob_kind kind,
                                     const char *name, const wf_value *details, wf_error *err);

/* An upload that is complete. */
typedef struct wf_taken_upload {
    wf_received_file file;
    const wf_value *details;
} wf_taken_upload;

/* Removes the file, unless it has been moved. */
void wf_taken_upload_free(wf_taken_upload *upload);
#define WF_AUTO_UPLOAD __attribute__((cleanup(wf_taken_upload_free)))

/* Ends the latest committed upload with this name, and gives its file. Fails, and drops the upload, unless
 * that has `size` bytes. */
WF_MUST_USE int wf_blob_take_upload(wf_taken_upload *out, wf_incoming *request, wf_blob_kind kind,
                                    const char *name, double size, wf_error *err);

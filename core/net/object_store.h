/* object_store.h: named objects in a folder, under an HTTP URL or in an S3 bucket. One thread at a time.
 *
 * Names must be checked by the caller: none may be or hold "..". A missing object is WF_ENOTFOUND, and a
 * server that is down WF_EUNREACHABLE. */
#pragma once

#include "base/file.h"
#include "net/aws.h"
#include "net/http.h"

/* An open object store. Its operations are in `kind`. */
typedef struct wf_object_store {
    /* Set these before wf_object_store_open. */
    wf_arena *arena;
    const wf_net *net;
    const wf_stop *stop;
    wf_message_sink messages;
    const wf_fs *fs;     /* that a folder is in */
    const char *locks;   /* a folder of this machine's */
    const char *token;   /* a bearer token for HTTP, or NULL */
    const char *profile; /* for S3, or NULL */
    int retries;
    int64_t timeout; /* for connecting, and for silence; 0 for the usual */

    /* Set by wf_object_store_open, and by use. */
    const struct wf_object_store_kind *kind;
    const char *shown;  /* its address without credentials, which also tells stores apart */
    const char *base;   /* its address with any credentials, up to the query */
    const char *query;  /* "" or "?..." */
    wf_aws aws;         /* read at the first request */
    bool is_write_only; /* the HTTP server did not allow the latest read */
    wf_http_pool pool;
} wf_object_store;

#define WF_AUTO_OBJECT_STORE __attribute__((cleanup(wf_object_store_close)))

enum {
    WF_PUT_ONLY_NEW = 1, /* WF_EEXISTS if there is such an object, where the store can tell */
    WF_PUT_LISTED = 2    /* `list` must find it. HTTP has no listing, so there this enters it in an index */
};

/* The operations of one kind of store. A `label` (may be NULL) starts the lines about progress. */
typedef struct wf_object_store_kind {
    int (*get)(wf_object_store *store, const char *name, const wf_http_sink *sink, const char *label,
               wf_error *err);
    /* Writes an object, which appears whole or not at all. */
    int (*put)(wf_object_store *store, const char *name, wf_http_body body, unsigned flags, const char *label,
               wf_error *err);
    int (*remove)(wf_object_store *store, const char *name, wf_error *err);
    /* Adds name -> when it was written, for the names that start with `prefix`. Only a prefix that ends in
     * "/" reaches deeper, and only in a bucket. */
    int (*list)(wf_value *names, wf_object_store *store, const char *prefix, wf_error *err);
} wf_object_store_kind;

extern const wf_object_store_kind wf_folder_object_store, wf_http_object_store, wf_s3_object_store;

/* Checks an address, and resolves one of a folder against `cwd` and `home` (may be NULL). */
WF_MUST_USE int wf_object_store_locate(const char **out, wf_arena *arena, const char *address,
                                       const char *cwd, const char *home, wf_error *err);
/* Takes an address from wf_object_store_locate, and a path below it or "". Does no I/O. */
void wf_object_store_open(wf_object_store *store, const char *address, const char *below);
/* Reads a small object into the store's arena. */
WF_MUST_USE int wf_object_store_read(wf_span *out, wf_object_store *store, const char *name, wf_error *err);
void wf_object_store_close(wf_object_store *store);
/* Gives the message of one of the store's errors without the object's address, if it starts with that. */
const char *wf_object_store_cause(const wf_object_store *store, const wf_error *err);

/* Starts a request with the store's settings. For the kinds. */
wf_http_request wf_object_store_request(wf_object_store *store, const char *method, uint64_t body_size);
/* Fails as wf_http_check does, but 412 is WF_EEXISTS and the server's own error WF_EINVAL. For the kinds. */
WF_MUST_USE int wf_object_store_check(const wf_http_response *response, wf_error *err);

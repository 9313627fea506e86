/* s3.h: signed requests to a bucket. Private to the S3 object store. */
#pragma once

#include "net/object_store.h"

/* One request to S3, and its answer. */
typedef struct wf_s3_call {
    wf_http_request request; /* from wf_object_store_request, without a URL */
    const char *name;        /* below the store's prefix; NULL for the bucket itself */
    const char *query;       /* escaped, sorted and with every `=`, since libcurl signs it as it stands */
    bool only_new;

    /* Results. */
    wf_http_response response;
    wf_value *fields;  /* of an XML answer: its root's name as "", and the texts of the root's children */
    wf_value *objects; /* of a listing: key -> LastModified */
} wf_s3_call;

/* Signs and sends a request. Fails unless the server has done what was asked. */
WF_MUST_USE int wf_s3_send(wf_object_store *store, wf_s3_call *call, wf_error *err);
/* Gives the store's prefix in its bucket: "", or such as "a/b/". */
const char *wf_s3_prefix(const wf_object_store *store);

enum { WF_S3_PART_SIZE = 16 << 20 };

/* Writes an object by a multipart upload, which is aborted if it fails. */
WF_MUST_USE int wf_s3_put_in_parts(wf_object_store *store, const char *name, wf_http_body body,
                                   const char *label, wf_error *err);

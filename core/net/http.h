/* http.h: HTTP over libcurl, for any thread, and the first header to read in this folder.
 *
 * core/net moves bytes to and from servers and shared folders.
 *
 *   http            a request with its retries, redirects and resuming; http_body.c and http_status.c
 *   exchange        one request and its answer, through libcurl; libcurl.c loads that
 *   url, progress   URLs as text; the lines about a long transfer
 *   downloads       the store of downloaded files; fetch gets a URL through it
 *   object_store    named objects in a folder, under an HTTP URL or in a bucket, with a file for each kind
 *   s3, aws         signed requests, and s3_parts.c for multipart uploads; credentials
 *   github          GitHub's REST API; github_locate.c finds the server and token
 *   server          an HTTP server; libmicrohttpd.c loads its library, and acceptor gives it connections
 *   twirp_message   what a client of GitHub's services sends; block_list, what one of Azure's blobs does
 *   hashed_file     a file that is hashed as it arrives
 *   atomic_copy     a file that appears whole or not at all
 *
 * A body is what a request sends, and a sink takes what comes back. An attempt is one try of a request, and
 * a hop one exchange of an attempt: each redirect adds one. A label starts the lines about progress. A note
 * records what an address last gave. A draft is a file that is still being written, under a hidden name. */
#pragma once

#include "base/message_sink.h"
#include "base/stop.h"
#include "base/value.h"

#define WF_PROXY_VARIABLES "http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY"

/* A server of our own, on a loopback that may be another network's. It is reached without a proxy, and also
 * when offline. */
typedef struct wf_own_server {
    const char *url;                /* without a path; NULL if there is no such server */
    const char *token;              /* a header that holds this goes to no other server */
    int (*open_socket)(void *user); /* gives a TCP socket in its network, or -1 */
    void *user;
} wf_own_server;

/* Keeps requests whose addresses a job has chosen from the ports of this machine's loopback that are closed
 * to that job. It judges the address that is connected to, so it holds for any name, redirect and proxy. */
typedef struct wf_loopback_guard {
    bool (*allows)(const void *user, const char *address, uint16_t port); /* NULL allows all */
    const void *user;
} wf_loopback_guard;

/* How a run, or a command, may use the network. */
typedef struct wf_net {
    const wf_value *env; /* the user's: proxies, certificates and credentials */
    bool offline;        /* open no connection */
    wf_own_server own_server;
    wf_loopback_guard guard;
} wf_net;

/* What a request sends. It is read again for each attempt. */
typedef struct wf_http_body {
    uint64_t size;
    /* Fills all of `out` with the bytes from `at` on. */
    int (*read)(const struct wf_http_body *body, uint64_t at, char *out, size_t count, wf_error *err);
    const void *user;
    int fd;
    uint64_t start;
} wf_http_body;

/* Makes a body that refers to `text`. */
wf_http_body wf_http_body_text(wf_span text);
/* Makes a body of `size` bytes of an open file, from `start` on. */
wf_http_body wf_http_body_file(int fd, uint64_t start, uint64_t size);

/* Takes the body of a 2xx response, each byte once and in order, however many attempts that needs. */
typedef struct wf_http_sink {
    int (*write)(void *user, wf_span bytes, wf_error *err);
    /* Forgets all that was written. Without it, a transfer that cannot be resumed fails. */
    int (*restart)(void *user, wf_error *err);
    void *user;
    bool verified; /* the caller checks a digest, so a transfer may resume without an ETag or a date */
    uint64_t held; /* of a verified sink: the bytes that it has from an earlier transfer */
} wf_http_sink;

/* Keeps connections open from one request to the next. Start with it zeroed. One thread at a time. */
typedef struct wf_http_pool {
    void *multi;
} wf_http_pool;

void wf_http_pool_free(wf_http_pool *pool);

/* A request. Only `net` and `url` are needed; the comments give the defaults. */
typedef struct wf_http_request {
    const wf_net *net;
    const wf_stop *stop;
    wf_http_pool *pool;
    const char *method; /* GET */
    const char *url;

    /* The headers and credentials, also those in the URL, are dropped at a redirect to another scheme, host
     * or port. */
    const wf_value *headers; /* an object of strings */
    const char *user;        /* basic authentication, or the key with aws_region */
    const char *password;
    const char *aws_region; /* sign for S3, and follow no redirect */
    bool keeps_redirects;   /* a redirect is the answer, and is not followed */

    wf_http_body body;
    bool secret_path;         /* as a webhook's is: messages name only the server */
    bool secret_body;         /* it holds credentials, and is dropped as they are */
    const wf_http_sink *sink; /* without one, the body is given back */
    size_t limit;             /* of a body that is given back: 16 MiB */

    int retries;              /* after a failed transfer, 408, 429, 500, 502, 503 or 504 */
    int final_status;         /* one of those that the caller would rather see at once, or 0 */
    int64_t connect_time;     /* 15 s */
    int64_t stall_time;       /* the longest silence: 60 s */
    wf_message_sink messages; /* gets the retries, and the progress under a `label` */
    const char *label;
} wf_http_request;

/* The last answer to a request. */
typedef struct wf_http_response {
    int status;
    const wf_value *headers; /* names in lower case; repeated ones are joined by ", " */
    wf_span body;            /* ends in a NUL. With a sink: the start of an error's body */
    const char *url;         /* that answered, without a user and password, or a secret path */
    bool is_page;            /* the body is HTML */
    bool is_renamed;         /* a redirect led to a path whose last part is another */
    /* The status is 2xx, but after a redirect it does not answer what was asked, as a sign-in page does not.
     * A write was turned into a GET, or got a page without status 201. A download into a sink got a page of
     * another name, and has neither a digest to check nor an Accept header that names HTML. */
    bool is_diverted;
} wf_http_response;

/* Sends a request. Any status is a result: look at it, or call wf_http_check. The response lives in the
 * arena. Errors name the URL as wf_url_shown does. */
WF_MUST_USE int wf_http_send(wf_http_response *out, wf_arena *arena, const wf_http_request *request,
                             wf_error *err);
/* Fails unless the status is 2xx and the request was not diverted: WF_ENOTFOUND for 404 and 410,
 * WF_EUNREACHABLE for the statuses that are retried, WF_EINVAL for the rest. */
WF_MUST_USE int wf_http_check(const wf_http_response *response, wf_error *err);
/* Whether a status is an error that the server itself gave, and not a gateway's answer that the server is
 * down. */
bool wf_http_is_refusal(int status);
/* Whether a status is 2xx. */
bool wf_http_is_success(int status);
/* Whether a status is an error that may pass by itself, and so is retried. */
bool wf_http_is_transient(int status);

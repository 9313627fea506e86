/* exchange.h: one request and its answer, through libcurl. Private to http.c, which adds retries, redirects
 * and resuming. */
#pragma once

#include "net/http.h"

/* A request to send, the callbacks for its answer, and the results. */
typedef struct wf_exchange {
    const wf_http_request *request; /* as it is to be sent: nothing is dropped from it here */
    bool is_for_own_server;         /* the one that the request's `net` names */
    wf_arena *arena;
    /* on_headers is called once the status and headers are known, and on_body_bytes for each piece after. */
    int (*on_headers)(struct wf_exchange *exchange, wf_error *err);
    int (*on_body_bytes)(struct wf_exchange *exchange, wf_span bytes, wf_error *err);
    void (*on_sent)(struct wf_exchange *exchange, uint64_t bytes); /* of the request's body, so far */
    void *user;

    /* Results. */
    int status;
    wf_value *headers;
} wf_exchange;

/* Sends the request and reads the answer. Any HTTP status is a result. */
WF_MUST_USE int wf_exchange_run(wf_exchange *exchange, wf_error *err);

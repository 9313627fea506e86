/* exchange.h: one request and its answer, through libcurl. Private to http.c, which adds retries, redirects
 * and resuming. */
#pragma once

#include "net/http.h"

typedef struct wf_exchange {
    const wf_http_request *request; /* as it is to be sent: nothing is dropped from it here */
    wf_arena *arena;
    /* Called when the status and headers are known, and then for each piece of the body. */
    int (*begin)(struct wf_exchange *exchange, wf_error *err);
    int (*take)(struct wf_exchange *exchange, wf_span bytes, wf_error *err);
    void (*sent)(struct wf_exchange *exchange, uint64_t bytes); /* so far */
    void *user;

    int status;
    wf_value *headers;
} wf_exchange;

WF_MUST_USE int wf_exchange_run(wf_exchange *exchange, wf_error *err);

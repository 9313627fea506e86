/* duplex.h: copies between a client's socket and a server's, in both directions at once and in constant
 * memory. */
#pragma once

#include "base/stop.h"
#include "base/text.h"

/* The descriptors stay the caller's. */
typedef struct wf_duplex {
    int client;
    int server;
    wf_span start;           /* what the server gets first */
    int file;                /* what it gets next, before the client's bytes; -1 for none */
    const char *second_line; /* what the client gets after the server's first line; short, or NULL */
    /* WF_CANCELLED means that the client has gone. What it had sent is still delivered, until WF_KILLED. */
    const wf_stop *stop;
} wf_duplex;

/* Copies until the server has no more to say. The server is told when the client has no more. Fails only if
 * the client has got nothing. */
WF_MUST_USE int wf_duplex_copy(const wf_duplex *duplex, wf_error *err);

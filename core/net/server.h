/* server.h: an HTTP server, over libmicrohttpd. It is given its connections (acceptor.h), and neither loads
 * that library nor starts a thread before the first one. Each connection has a thread, so a handler may
 * block.
 *
 * A handler sees a request's head first. It then answers, fails, or asks for the body and names the handler
 * that goes on once all of it is there. A body that is cut or too large never reaches that second handler. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

typedef struct wf_incoming wf_incoming;

/* An error refuses the request with its message: with 400 for WF_EINVAL, 404 for WF_ENOTFOUND, 409 for
 * WF_EEXISTS, 502 for WF_EUNREACHABLE, and otherwise 500. */
typedef int wf_handler(wf_incoming *request, wf_error *err);
/* Takes the next bytes of a body. An error refuses the request, as a handler's does. */
typedef int wf_body_writer(wf_incoming *request, wf_span bytes, wf_error *err);

/* Fills `bytes` with the next `size` bytes of an answer. An error cuts the connection. */
typedef int wf_answer_reader(wf_incoming *request, char *bytes, size_t size, wf_error *err);

/* A request that has come in. All that it points to lasts until it has been answered. */
struct wf_incoming {
    wf_arena *arena;
    void *user;          /* the server's */
    const wf_stop *stop; /* holds once the server is closing */
    const char *method;
    const char *target;      /* the path and query as they were sent */
    const char *path;        /* decoded */
    const wf_value *query;   /* name -> decoded text */
    const wf_value *headers; /* name in lower case -> text */
    wf_span body;            /* after wf_read_body; it ends in a NUL */

    /* For the handlers to set. */
    void *state;
    /* Writes a refusal's answer in the protocol's own form. Without it, that is JSON with a `message`. */
    void (*format_refusal)(wf_incoming *request, int status, const char *message);
    /* Frees `state`. It is called last, also if the request was cut or refused. */
    void (*release)(wf_incoming *request);
};

/* Reads the body into `request->body`, and then calls `next`. More than `limit` bytes are refused with 413.
 * Returns WF_OK. */
int wf_read_body(wf_incoming *request, size_t limit, wf_handler *next);
/* Passes the body to `writer` piece by piece, and otherwise does as wf_read_body does. */
int wf_stream_body(wf_incoming *request, uint64_t limit, wf_body_writer *writer, wf_handler *next);

/* The functions that answer return WF_OK, for a handler to return. A later answer replaces an earlier one. */

/* Answers with text that lasts as long as the request. `type` may be NULL. */
int wf_respond(wf_incoming *request, int status, const char *type, wf_span body);
int wf_respond_json(wf_incoming *request, int status, const wf_value *body);
/* Answers with `size` bytes of a file, from `start` on. It takes over the descriptor. */
int wf_respond_file(wf_incoming *request, int status, const char *type, int fd, uint64_t start,
                    uint64_t size);
/* Answers with `size` bytes that `reader` gives as they are sent. */
int wf_respond_stream(wf_incoming *request, int status, const char *type, uint64_t size,
                      wf_answer_reader *reader);
/* Answers with an error, in the form of `format_refusal`, and tells the server's `on_refusal`. */
WF_PRINTF(3, 4) int wf_refuse(wf_incoming *request, int status, const char *format, ...);
/* Sets a header of the answer. Both texts must last as long as the request. */
void wf_set_response_header(wf_incoming *request, const char *name, const char *value);

/* Set the first three fields, and zero the rest. */
typedef struct wf_server {
    wf_handler *handler;
    /* Is told of each refusal, and with status 400 of each body that was cut. May be NULL. */
    void (*on_refusal)(const wf_incoming *request, int status, const char *message);
    void *user;

    /* Private. */
    struct MHD_Daemon *daemon;
    wf_alarm closing;
    wf_stop stop;
} wf_server;

/* Serves a connected socket, which it takes over. One thread at a time, which takes no signals. */
WF_MUST_USE int wf_server_add_connection(wf_server *server, int socket, wf_error *err);
/* Ends the connections, and waits for their handlers. */
void wf_server_close(wf_server *server);

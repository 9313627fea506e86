/* request_syntax.h: reads the head and the body of an HTTP/1 request from bytes that someone else receives.
 * The relay cannot use net/server.h, since it passes most requests on unread and keeps their half-closes. */
#pragma once

#include "base/value.h"

/* The longest head, and the longest line among a body's chunks. Logins for many registries go in one header.
 */
enum { WF_MAX_REQUEST_HEAD = 1 << 20 };

/* How far a body has been read. */
typedef struct wf_body_reader {
    enum { WF_BODY_END, WF_BODY_PLAIN, WF_CHUNK_SIZE, WF_CHUNK_DATA, WF_CHUNK_END, WF_CHUNK_TRAILER } next;
    uint64_t left; /* bytes of the plain body or of the chunk */
} wf_body_reader;

typedef struct wf_request_head {
    const char *method;
    const char *target; /* as it was sent */
    const char *protocol;
    const char *version;     /* of Docker's API, as "/v1.41"; or "" */
    const char *path;        /* decoded, and without that version */
    const wf_value *query;   /* name -> list of decoded values */
    const wf_value *headers; /* name in lower case -> its first value */
    const wf_value *fields;  /* every header in its order: objects with `name`, in lower case, and `line` */
    wf_body_reader body;
} wf_request_head;

/* Measures the head at the start of `input`, with its empty line. Gives 0 if it has not all come. An earlier
 * call has seen the first `seen` bytes. */
size_t wf_request_head_length(wf_span input, size_t seen);
/* Reads a whole head into the arena. */
WF_MUST_USE int wf_request_head_parse(wf_request_head *out, wf_arena *arena, wf_span text, wf_error *err);
/* Takes the body's next bytes off `input`, with the framing before them. If *out is empty, then the body has
 * ended or more must be added to what is left of `input`. */
WF_MUST_USE int wf_body_read(wf_span *out, wf_body_reader *reader, wf_span *input, wf_error *err);

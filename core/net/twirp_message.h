/* twirp_message.h: the messages of a Twirp call, which are JSON or Protocol Buffers. */
#pragma once

#include "base/value.h"

typedef enum wf_twirp_type {
    WF_TWIRP_TEXT,
    WF_TWIRP_TEXTS,  /* a list */
    WF_TWIRP_FLAG,   /* only in answers */
    WF_TWIRP_INTEGER /* not negative; JSON has it as a number or as text */
} wf_twirp_type;

/* A field of a message. A list of them ends at one without a name, or after WF_MAX_TWIRP_FIELDS. */
typedef struct wf_twirp_field {
    const char *name; /* as in the .proto file, such as "size_bytes" */
    wf_twirp_type type;
    unsigned number; /* in the .proto file, where that is needed */
} wf_twirp_field;

enum { WF_MAX_TWIRP_FIELDS = 4 };

/* Reads a message in JSON, where a name may also be written as "sizeBytes". Gives an object with those of the
 * fields that it has: text without a NUL, arrays of that, and numbers. Other fields are ignored. */
WF_MUST_USE int wf_twirp_read_json(const wf_value **out, wf_arena *arena, wf_span body,
                                   const wf_twirp_field *fields, wf_error *err);
/* Reads a message in Protocol Buffers, and gives what wf_twirp_read_json does. */
WF_MUST_USE int wf_twirp_read_protobuf(const wf_value **out, wf_arena *arena, wf_span body,
                                       const wf_twirp_field *fields, wf_error *err);
/* Writes the fields of a message that has no list in Protocol Buffers. */
wf_span wf_twirp_write_protobuf(wf_arena *arena, const wf_value *message, const wf_twirp_field *fields);

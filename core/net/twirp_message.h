/* twirp_message.h: reads the message of a Twirp call. */
#pragma once

#include "base/value.h"

typedef enum wf_twirp_type {
    WF_TWIRP_TEXT,
    WF_TWIRP_TEXTS,  /* a list */
    WF_TWIRP_INTEGER /* not negative; JSON has it as a number or as text */
} wf_twirp_type;

/* A field of a message. A list of them ends at one without a name, or after WF_MAX_TWIRP_FIELDS. */
typedef struct wf_twirp_field {
    const char *name; /* as in the .proto file, such as "size_bytes" */
    wf_twirp_type type;
} wf_twirp_field;

enum { WF_MAX_TWIRP_FIELDS = 4 };

/* Reads a message in JSON, where a name may also be written as "sizeBytes". Gives an object with those of the
 * fields that it has: text without a NUL, arrays of that, and numbers. Other fields are ignored. */
WF_MUST_USE int wf_twirp_read_json(const wf_value **out, wf_arena *arena, wf_span body,
                                   const wf_twirp_field *fields, wf_error *err);

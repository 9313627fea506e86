/* json.h: JSON as GitHub reads and writes it. */
#pragma once

#include "base/value.h"

/* The limits on any tree that is read or computed: its depth, its count of values and its bytes of text. */
enum { WF_MAX_DEPTH = 100, WF_MAX_VALUES = 1000000, WF_MAX_TEXT = 64 << 20 };

/* Flags for reading. */
enum {
    WF_JSON_LENIENT = 1,   /* as fromJSON: bare keys, single quotes, trailing commas, comments */
    WF_JSON_EXACT_KEYS = 2 /* objects have case-sensitive keys */
};

/* A flag for both directions. An integer that a double may round has its digits in `written`. What would be
 * read wrongly is refused: a key with a NUL, and a number beyond a double's range. */
enum { WF_JSON_LOSSLESS = 8 };

/* Parses JSON into the arena. An error names the line and column. */
WF_MUST_USE int wf_json_parse(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags,
                              wf_error *err);
/* Parses JSON into the arena, and counts `spent` values that were made before against WF_MAX_VALUES. */
WF_MUST_USE int wf_json_parse_more(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags,
                                   size_t spent, wf_error *err);

/* Flags for writing. */
enum {
    WF_JSON_INDENT = 1,
    WF_JSON_GITHUB = 2, /* as toJSON: 15 digits, and NaN and Infinity by name */
    WF_JSON_BYTES = 4   /* keep bytes that are not UTF-8 rather than write U+FFFD */
};

/* Appends a value as JSON. */
void wf_json_write(wf_buf *out, const wf_value *value, unsigned flags);
/* Appends a value as JSON, but may stop short once `out` holds more than `enough` bytes. */
void wf_json_write_start(wf_buf *out, const wf_value *value, unsigned flags, size_t enough);
/* Appends text as a JSON string, with its quotes. */
void wf_json_write_string(wf_buf *out, wf_span text, unsigned flags);
/* Returns a value as JSON, in the arena. */
const char *wf_json_text(wf_arena *arena, const wf_value *value, unsigned flags);

/* Reads a JSON file of our own, keeping every byte and every key's case. */
WF_MUST_USE int wf_json_load(const wf_value **out, wf_arena *arena, const char *path, wf_error *err);
/* Writes a JSON file of our own, keeping every byte. Replaces the file by rename. */
WF_MUST_USE int wf_json_save(const char *path, const wf_value *value, wf_error *err);

/* json.h: JSON as GitHub reads and writes it. */
#pragma once

#include "base/value.h"

enum { WF_MAX_DEPTH = 100, WF_MAX_VALUES = 1000000, WF_MAX_TEXT = 64 << 20 };

enum {
    WF_JSON_LENIENT = 1,   /* as fromJSON: bare keys, single quotes, trailing commas, comments */
    WF_JSON_EXACT_KEYS = 2 /* objects tell cases apart */
};

/* An error names the line and column. */
WF_MUST_USE int wf_json_parse(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags,
                              wf_error *err);
/* The same, where `spent` values that were made before count against the limit. */
WF_MUST_USE int wf_json_parse_more(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags,
                                   size_t spent, wf_error *err);

enum {
    WF_JSON_INDENT = 1,
    WF_JSON_GITHUB = 2, /* as toJSON: 15 digits, and NaN and Infinity by name */
    WF_JSON_BYTES = 4   /* keep bytes that are not UTF-8 rather than write U+FFFD */
};

void wf_json_write(wf_buf *out, const wf_value *value, unsigned flags);
/* The same, but may stop short once `out` holds more than `enough` bytes. */
void wf_json_write_start(wf_buf *out, const wf_value *value, unsigned flags, size_t enough);
void wf_json_write_string(wf_buf *out, wf_span text, unsigned flags);
const char *wf_json_text(wf_arena *arena, const wf_value *value, unsigned flags);

/* Files of our own, which keep every byte and every key's case. The write replaces the file by rename. */
WF_MUST_USE int wf_json_load(const wf_value **out, wf_arena *arena, const char *path, wf_error *err);
WF_MUST_USE int wf_json_save(const char *path, const wf_value *value, wf_error *err);

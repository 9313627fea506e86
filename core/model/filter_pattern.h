/* filter_pattern.h: one pattern of an event's `branches`, `tags` or `paths`.
 *
 * It must match a whole name, and minds case. `*` is any text without a slash and `**` any text; with a slash
 * after it, `**` also stands for no folder at all. `?` and `+` repeat the character or `[set]` before them,
 * as in a regular expression. A backslash takes the meaning from a special character, and a first `!`
 * negates. */
#pragma once

#include "base/text.h"

/* A compiled pattern. It has room for one match at a time, so threads cannot share it. */
typedef struct wf_filter_pattern {
    bool is_negated;
    struct wf_filter_token *tokens;
    size_t count;
    bool *states;           /* two rows of `count` + 1 */
    wf_span prefix, suffix; /* the plain text at its ends, by which most names are refused quickly */
} wf_filter_pattern;

/* Compiles a pattern, and keeps a reference to `text`. WF_EINVAL says what GitHub finds wrong with it. */
WF_MUST_USE int wf_filter_pattern_compile(wf_filter_pattern *out, wf_arena *arena, const char *text,
                                          wf_error *err);
/* Returns whether the pattern, without its `!`, matches a name. The time is at most in proportion to the
 * product of their lengths. */
bool wf_filter_pattern_matches(const wf_filter_pattern *pattern, wf_span name);

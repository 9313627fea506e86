/* pattern.h: wildcards over slash-separated paths: `*`, `?` and `[...]` within a name, `**` across names. */
#pragma once

#include "base/text.h"

/* A pattern, split at its slashes. */
typedef struct wf_pattern {
    const char **names;
    size_t count;
    bool ignore_case;
} wf_pattern;

enum {
    WF_MATCH_PATH = 1,  /* the path itself matches */
    WF_MATCH_ABOVE = 2, /* a folder above it does */
    WF_MATCH_BELOW = 4  /* something below it could */
};

/* Splits a pattern into names, and drops the empty ones. Returns false if there are more than 62, or memory
 * ran out. */
bool wf_pattern_compile(wf_pattern *out, wf_arena *arena, wf_span text);
/* Matches a relative path, and returns WF_MATCH_ bits. "" is the folder that the pattern starts in. */
unsigned wf_pattern_match(const wf_pattern *pattern, const char *path);
/* Returns whether `name` holds a wildcard that is not escaped. */
bool wf_has_wildcard(wf_span name);
/* Matches a name as minimatch does: with `{a,b}` alternatives and a leading `!`. */
bool wf_name_matches(const char *pattern, const char *name);

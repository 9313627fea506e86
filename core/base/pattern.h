/* pattern.h: wildcards over slash-separated paths: `*`, `?` and `[...]` within a name, `**` across names. */
#pragma once

#include "base/text.h"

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

/* Empty names are dropped. False if there are more than 62 names, or memory ran out. */
bool wf_pattern_compile(wf_pattern *out, wf_arena *arena, wf_span text);
/* WF_MATCH_ bits for a relative path; "" is the folder that the pattern starts in. */
unsigned wf_pattern_match(const wf_pattern *pattern, const char *path);
/* Whether `name` holds a wildcard that is not escaped. */
bool wf_has_wildcard(wf_span name);
/* Matches a name as minimatch does: with `{a,b}` alternatives and a leading `!`. */
bool wf_name_matches(const char *pattern, const char *name);

/* regex.h: regular expressions, through PCRE2. No search takes much longer than a second. */
#pragma once

#include "base/text.h"

/* A compiled expression. Any thread may search with it. */
typedef struct wf_regex wf_regex;
/* The memory for one search at a time, and that search's result. */
typedef struct wf_regex_match wf_regex_match;

typedef enum wf_regex_syntax {
    WF_REGEX_BYTES, /* PCRE2's own, on bytes */
    WF_REGEX_DOTNET /* that of .NET's ECMAScript mode, on UTF-8, in which problem matchers are written */
} wf_regex_syntax;

enum { WF_REGEX_MAX_GROUPS = 100 };

/* Compiles a pattern. A wrong one is WF_EINVAL, and a lookbehind of a length that PCRE2 cannot work out is
 * WF_EUNSUPPORTED. The caller frees *out with wf_regex_free, which accepts NULL. */
WF_MUST_USE int wf_regex_new(wf_regex **out, const char *pattern, wf_regex_syntax syntax, wf_error *err);
void wf_regex_free(wf_regex *regex);
/* Counts the groups, with group 0, which is the whole match. */
size_t wf_regex_groups(const wf_regex *regex);

/* The caller frees *out with wf_regex_match_free, which accepts NULL. */
WF_MUST_USE int wf_regex_match_new(wf_regex_match **out, wf_error *err);
void wf_regex_match_free(wf_regex_match *match);

typedef enum wf_regex_result {
    WF_REGEX_NO_MATCH,
    WF_REGEX_MATCH,
    WF_REGEX_GAVE_UP /* after a second, or 64 MB */
} wf_regex_result;

wf_regex_result wf_regex_search(wf_regex_match *match, const wf_regex *regex, wf_span text);
/* Counts the searches so far that were not quick, after which a caller may have to look at its stop. */
unsigned wf_regex_slow_searches(const wf_regex_match *match);
/* Gives what a group matched in the last search; an empty span if it took no part. */
wf_span wf_regex_group(const wf_regex_match *match, size_t group);
/* Gives the name of the last (*:NAME) that the match passed, or NULL. */
const char *wf_regex_mark(const wf_regex_match *match);

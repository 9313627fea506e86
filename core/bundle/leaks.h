/* leaks.h: looks for withheld values in the parts of a bundle that cannot be scrubbed without breaking them,
 * such as artifacts and source files. `true`, `false`, `0` and `1` are in any file, and do not count. */
#pragma once

#include "bundle/scrub.h"

/* A search in progress. */
typedef struct wf_leaks {
    const wf_scrub *scrub;
    wf_value *found; /* "--env NAME" -> the first place that holds its value */
} wf_leaks;

/* Notes the withheld values that `after` holds and `before` does not. */
void wf_leaks_search_text(wf_leaks *leaks, const char *place, wf_span before, wf_span after);
/* Searches the keys of a value, at any depth. */
void wf_leaks_search_keys(wf_leaks *leaks, const char *place, const wf_value *value);
/* Searches a file, which may be a tar archive, and compressed with zstd. */
WF_MUST_USE int wf_leaks_search_file(wf_leaks *leaks, const char *place, const char *path, wf_error *err);
/* Fails, naming each value and its place, if any was found. */
WF_MUST_USE int wf_leaks_check(const wf_leaks *leaks, wf_error *err);

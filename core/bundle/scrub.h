/* scrub.h: takes out of a run what it was given by name or from a value file. Its secrets were never stored.
 */
#pragma once

#include "run/earlier.h"

typedef struct wf_scrub {
    wf_arena *arena;
    wf_value *texts;  /* to hide, as keys */
    wf_value *inputs; /* the names of the inputs to drop, as keys */
} wf_scrub;

/* Values as short as `1` or `true` are everywhere, and are left alone. */
void wf_scrub_add(wf_scrub *scrub, const char *text);
/* An event or a `github` context, without those inputs and texts. */
const wf_value *wf_scrub_event(const wf_scrub *scrub, wf_arena *arena, const wf_value *event);
const wf_value *wf_scrub_github(const wf_scrub *scrub, const wf_value *github);
const wf_value *wf_scrub_value(const wf_scrub *scrub, wf_arena *arena, const wf_value *value);
/* Copies a log. It keeps its length, since events point into it. */
WF_MUST_USE int wf_scrub_log(const wf_scrub *scrub, const char *from, const char *to, wf_error *err);

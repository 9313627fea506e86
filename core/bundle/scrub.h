/* scrub.h: takes out of a run's logs, events and payload what it was given by name or from a value file. Its
 * secrets were never stored there. */
#pragma once

#include "store/stored_run.h"

/* What is to be taken out. */
typedef struct wf_scrub {
    wf_arena *arena;
    wf_value *texts;  /* to hide -> the value that each is from, as "--env NAME" */
    wf_value *inputs; /* the names of the inputs to drop, as keys */
} wf_scrub;

/* Has `text` hidden, however short, and each of its lines by itself. */
void wf_scrub_add(wf_scrub *scrub, const char *text, const char *label);
/* Gives a copy of an event without the withheld inputs and texts. */
const wf_value *wf_scrub_event(const wf_scrub *scrub, wf_arena *arena, const wf_value *event);
/* Gives a run's `github` context without the withheld inputs and texts. Adds the paths of the payload's keys
 * that this changes to `starred`. */
const wf_value *wf_scrub_github(const wf_scrub *scrub, const wf_value *record, wf_value *starred);
/* Gives a copy of a value with stars over the withheld texts. */
const wf_value *wf_scrub_value(const wf_scrub *scrub, wf_arena *arena, const wf_value *value);
/* Copies a log, with stars over the withheld texts. It keeps its length, since events point into it. */
WF_MUST_USE int wf_scrub_log(const wf_scrub *scrub, const char *from, const char *to, wf_error *err);

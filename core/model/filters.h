/* filters.h: whether an event passes the filters under a workflow's `on`, by GitHub's rules. */
#pragma once

#include "base/value.h"

/* GitHub looks at only so many of the changed files, and at none if a push has more commits. */
enum { WF_MAX_FILTERED_FILES = 3000, WF_MAX_FILTERED_COMMITS = 1000 };

/* What the filters ask of an event. What is NULL is not known, and passes its filter. */
typedef struct wf_filter_input {
    const char *event;
    const char *action;
    const char *branch;  /* the one that is pushed, or a pull request's base */
    const char *tag;     /* the one that is pushed */
    const char *message; /* of the newest commit */
    /* Gives the sorted list of the changed files, or NULL. Only a filter on paths calls it. */
    const wf_value *(*changed_files)(void *user);
    void *user;
} wf_filter_input;

/* Gives NULL if the event starts a workflow with these triggers, or else a sentence that says why not. NULL
 * triggers take any event. A filter with an invalid pattern passes. */
const char *wf_filters_reason(wf_arena *arena, const wf_value *triggers, const wf_filter_input *input);
/* Gives the patterns or types of a filter as a list, also if a single one was written without. */
const wf_value *wf_filter_items(wf_arena *arena, const wf_value *filter);

/* candidates.h: the workflow files that an event may start, for event_workflows.c and job_names.c. */
#pragma once

#include "api/api.h"
#include "model/loader.h"

/* One file of the folder. Each is loaded by itself, so that its errors are its own. */
typedef struct wf_candidate {
    const char *id, *path, *label;
    wf_diagnostics diagnostics;
    wf_loader loader;
    wf_workflow *workflow; /* NULL if it was not read, or too little of it is usable */
    const char *left_out;  /* why the event does not start it, or NULL */
    bool is_filtered;      /* a filter has left it out, although it has that trigger */
    bool is_unrelated;     /* it is for other events than those that GitHub would have now */
    bool is_selected;      /* it is not left out, and --job wants some of it */
    wf_value *jobs;        /* the local ids of those that --job names; NULL for all */
} wf_candidate;

typedef struct wf_candidates {
    wf_candidate *first, *end;
} wf_candidates;

/* Sets `is_selected` and `jobs` by --job. Of the jobs whose deployment that asks for, it keeps those that are
 * the only one which their name could mean, and gives them their ids as in a set. */
WF_MUST_USE int wf_select_candidates(wf_request *request, wf_candidates candidates, wf_error *err);

/* status.h: what the screen says of one run. status.c adds its events up, and status_layout.c draws it. */
#pragma once

#include "cli/run_view.h"

/* One run of a watch, from before it starts. Its values are in the view's arena. */
typedef struct run_status {
    run_view view;
    const char *subject; /* the workflow or event, as the user named it */
    const char *changes; /* that have started the run; "" for the first */

    /* The jobs in the order of the plan. Each has `name`, and later `job` (of the view), `since` (the moment
     * of its start) and `remark`. One that is tried again from clean has the lines `warm_errors`. */
    wf_value *rows;
    wf_value *errors;    /* the lines that explain what went wrong: {text, style} */
    wf_value *notes;     /* further such lines, which matter less */
    const char *notice;  /* the latest, while the run is prepared; or NULL */
    const char *verdict; /* NULL until the run has ended, or was refused */
    bool has_faults;     /* among the errors: they explain the job that stands for an invalid file */
    bool is_cancelling;
} run_status;

/* status.c */

/* The texts must last as long as the status. Free it with run_view_free. */
void status_init(run_status *status, const struct wf_store *store, const char *subject, const char *changes);
void status_add(run_status *status, const wf_value *event);
/* Notes why the run has not started. */
void status_refuse(run_status *status, const char *message);

/* status_layout.c */

/* Draws the status on the open screen, as much of it as fits. */
void status_draw(const run_status *status);

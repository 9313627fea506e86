/* janitor.h: removes the folders of jobs that have ended. Removing a folder can wait for the disk, where
 * removing a fresh file does not, and a short job has as many of the one as of the other. */
#pragma once

#include "base/stop.h"

#include <stdbool.h>

/* Starts as all zeros. Any thread may use it. */
typedef struct wf_janitor {
    pthread_mutex_t lock;
    pthread_cond_t called;
    pthread_t thread;
    bool started, closing;
    char *folder; /* that waits for the thread */
} wf_janitor;

/* As wf_remove_owned: the files and the path are gone on return. A few empty folders may stay beside it for a
 * moment. */
WF_MUST_USE int wf_janitor_remove(wf_janitor *janitor, const char *folder, wf_error *err);
/* Waits until those are gone too. Call it when no job runs any more. */
void wf_janitor_finish(wf_janitor *janitor);

/* open_watch.h: learns which files any process opens in some folders, through inotify. Any thread. */
#pragma once

#include "base/value.h"

typedef struct wf_open_watch wf_open_watch;

/* Starts a watch of no folder yet. Gives NULL if the system has no room for one. The other functions accept
 * that, as a watch that misses everything. */
wf_open_watch *wf_open_watch_start(void);
/* Watches the folder `path` below the open folder `at`, without those inside it. Its files are reported as
 * `label`/NAME. */
void wf_open_watch_add(wf_open_watch *watch, int at, const char *path, const char *label);
/* Ends the watch, and gives the files that were opened, as keys. Gives NULL if it may have missed one. The
 * result lasts until wf_open_watch_free. */
const wf_value *wf_open_watch_finish(wf_open_watch *watch);
/* Frees a watch, finished or not. */
void wf_open_watch_free(wf_open_watch *watch);

/* folder_entries.h: reads a folder one entry at a time, for a walk that needs neither order nor a list. */
#pragma once

#include <dirent.h>

/* Opens a folder, with further flags for open(2). Sets errno and returns NULL on failure. */
DIR *wf_open_dir(int at, const char *path, int flags);
/* Reads the next entry but `.` and `..`. Returns NULL at the end, with errno 0 unless reading failed. */
const struct dirent *wf_next_entry(DIR *dir);
/* Closes *dir unless it is NULL. Keeps errno. */
void wf_close_dir(DIR **dir);
#define WF_AUTO_DIR __attribute__((cleanup(wf_close_dir)))

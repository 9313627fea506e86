/* oom.h: how many processes the kernel has killed in a cgroup for lack of memory. It only reads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A cgroup's count of processes killed for lack of memory. Its file stays open, so that a reading is one
 * system call. Zeroed, it has no readings. */
typedef struct wf_oom_counter {
    bool is_open;
    int fd;
} wf_oom_counter;

/* Opens the counter of the nearest cgroup around a process (0 for this one) that has one, if any does. `root`
 * is "" for the real machine; tests lay out proc/ and sys/ in a folder. */
wf_oom_counter wf_oom_open(const char *root, int pid);
/* Reads a counter, which may be NULL. Returns -1 if the count is not known. Any thread. */
int64_t wf_oom_kills(const wf_oom_counter *counter);
void wf_oom_close(wf_oom_counter *counter);

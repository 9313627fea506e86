/* memory_guard.h: holds a container to a memory limit without a cgroup, by measuring.
 *
 * It counts what the kernel could not drop to make room: anonymous and shared memory, swapped or not, and
 * files in memory. A page that processes share counts once, and a mapped file not at all. */
#pragma once

#include "base/file.h"
#include "base/stop.h"

/* A thread that measures, and kills the largest process while the limit is passed. Zeroed, it does not run.
 */
typedef struct wf_memory_guard {
    _Atomic uint64_t excess_use; /* the first measurement above the limit, in bytes; 0 until then */
    bool counts_first; /* set it before the start if the container's first process is not our supervisor */

    /* Private. */
    bool is_running;
    uint64_t limit;
    int processes; /* the container's /proc */
    wf_buf tmpfs;  /* descriptors of its file systems in memory */
    pthread_t thread;
    wf_alarm ending;
} wf_memory_guard;

/* Starts to guard the container whose files are `fs`, before its first command. `tmpfs_paths` lists where it
 * may have file systems in memory. Gives WF_ENOTFOUND if it has no process namespace of its own. */
WF_MUST_USE int wf_memory_guard_start(wf_memory_guard *guard, const wf_fs *fs, const wf_value *tmpfs_paths,
                                      uint64_t limit, wf_error *err);
/* Ends the thread, if it runs. `excess_use` remains. */
void wf_memory_guard_end(wf_memory_guard *guard);

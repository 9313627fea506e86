/* usage.h: what a tree of processes uses now. */
#pragma once

#include <stdint.h>

typedef struct wf_process_usage {
    uint64_t cpu_ms; /* with that of the children they have reaped */
    uint64_t memory; /* resident bytes; shared pages count for each process */
    unsigned processes;
} wf_process_usage;

/* Measures the descendants of the process `root`, a supervisor. Of the root itself, only the time of its
 * reaped children counts. */
wf_process_usage wf_process_usage_take(int root);

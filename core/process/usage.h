/* usage.h: what a tree of processes uses now. */
#pragma once

#include <stdint.h>

typedef struct wf_process_usage {
    uint64_t cpu_ms; /* with that of the children they have reaped */
    uint64_t memory; /* resident bytes; shared pages count for each process */
    unsigned processes;
} wf_process_usage;

/* The root is the tree's supervisor: only the time of its reaped children counts. */
wf_process_usage wf_process_usage_take(int root);

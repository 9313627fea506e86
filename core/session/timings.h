/* timings.h: what the shards of one job share: the timings that they all split from, and those that they
 * measure. Any thread. */
#pragma once

#include "schedule/schedule.h"
#include "store/store.h"

#include <pthread.h>

struct wf_setup;

typedef struct wf_timings {
    pthread_mutex_t lock;
    wf_arena arena;
    struct wf_timing_set *sets;
    bool are_inherited; /* from an earlier run */
} wf_timings;

/* Where a repository's learned timings are: a file of {file, id, matrix, seconds} for each job. */
const char *wf_timings_folder(wf_arena *arena, const wf_store *store, const char *cache_folder);
/* The seconds by item that hold for this cell throughout the run. */
WF_MUST_USE int wf_timings_get(const wf_value **out, struct wf_setup *setup, const wf_cell *cell,
                               wf_error *err);
/* Fails unless the other shards' splits of this name, reused ones too, have had this digest. */
WF_MUST_USE int wf_timings_agree(struct wf_setup *setup, const wf_cell *cell, const char *split,
                                 const char *digest, wf_error *err);
/* Notes that a cell keeps its earlier result. Fails if it is a shard, and another has split other items. */
WF_MUST_USE int wf_timings_reuse(struct wf_setup *setup, const wf_cell *cell, wf_error *err);
/* Notes that a shard has passed. After the job's last one, what they measured (may be NULL) is stored. */
WF_MUST_USE int wf_timings_pass(struct wf_setup *setup, const wf_cell *cell, const wf_value *measured,
                                wf_error *err);

/* shard.h: divides items among shards, so that they take about the same time.
 *
 * core/shard only computes: shard.c makes the split, and timings.c reads and checks timings.
 *
 * Terms:
 *   item     a named piece of work, such as a test file
 *   shard    one of the jobs that share the items
 *   timings  how many seconds each item took in an earlier run */
#pragma once

#include "base/value.h"

enum { WF_MAX_SHARDS = 1000000 };

/* The file in RUNNER_TEMP by which `wfrun shard` tells its job that the other shards got all the items. */
#define WF_IDLE_MARK ".wfrun-idle-shard"

/* Which shard gets each item. */
typedef struct wf_shard_plan {
    size_t *shards;  /* of each item, from 1 */
    double *seconds; /* planned for each shard, from index 0 */
    size_t known;    /* items that have a timing; the others count as the median of those */
    char digest[13]; /* equal for equal splits */
} wf_shard_plan;

/* Divides `items`, an array of strings, among `total` shards. `timings` may be NULL. The split depends on
 * which items there are, not on their order. A repeated item is an error: its results could not be told
 * apart. */
WF_MUST_USE int wf_shard_split(wf_shard_plan *out, wf_arena *arena, const wf_value *items,
                               const wf_value *timings, size_t total, wf_error *err);

/* Fails unless `timings` is an object of seconds. */
WF_MUST_USE int wf_timings_check(const wf_value *timings, wf_error *err);
/* Parses a file's bytes, which it may change, as a JSON object of seconds by item. */
WF_MUST_USE int wf_timings_parse(const wf_value **out, wf_arena *arena, wf_buf *bytes, wf_error *err);

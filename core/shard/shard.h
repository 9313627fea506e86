/* shard.h: divides items among shards. */
#pragma once

#include "base/value.h"

/* Sets shards[i] to the shard, from 1, of the i-th of `items`, an array of strings. The split depends on
 * which items there are, not on their order, and the shards' sizes differ by at most one. A repeated item is
 * an error, since its results could not be told apart. */
WF_MUST_USE int wf_shard_split(size_t *shards, const wf_value *items, size_t total, wf_error *err);

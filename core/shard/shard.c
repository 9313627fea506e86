#include "shard/shard.h"

#include <stdlib.h>

typedef struct item {
    const char *name;
    size_t index;
} item;

static int by_name(const void *a, const void *b)
{
    return strcmp(((const item *)a)->name, ((const item *)b)->name);
}

int wf_shard_split(size_t *shards, const wf_value *items, size_t total, wf_error *err)
{
    if (!total)
        return wf_fail(err, WF_EINVAL, "the number of shards must be at least 1");
    WF_AUTO_ARENA wf_arena arena = {0};
    size_t count = wf_value_count(items);
    item *sorted = WF_NEW_ARRAY(&arena, item, count);
    if (!sorted)
        return wf_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        sorted[i] = (item){wf_value_text(wf_value_at(items, i)), i};
    qsort(sorted, count, sizeof *sorted, by_name);
    for (size_t i = 0; i < count; i++) {
        if (i && wf_streq(sorted[i].name, sorted[i - 1].name))
            return wf_fail(err, WF_EINVAL, "the item '%s' is listed twice", sorted[i].name);
        shards[sorted[i].index] = i % total + 1;
    }
    return WF_OK;
}

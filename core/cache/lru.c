#include "cache/lru.h"

#include "base/budget.h"

#include <stdlib.h>

void wf_lru_add(wf_buf *list, const char *path, const char *stamp)
{
    struct stat info;
    if (lstat(stamp, &info) < 0)
        return;
    wf_lru_item item = {.path = path, .size = WF_MAX(wf_tree_size(AT_FDCWD, path), 1), .used = info.st_mtim};
    wf_buf_add(list, &item, sizeof item);
}

static int last_used_first(const void *a, const void *b)
{
    struct timespec first = ((const wf_lru_item *)a)->used;
    struct timespec second = ((const wf_lru_item *)b)->used;
    if (first.tv_sec != second.tv_sec)
        return (first.tv_sec < second.tv_sec) - (first.tv_sec > second.tv_sec);
    return (first.tv_nsec < second.tv_nsec) - (first.tv_nsec > second.tv_nsec);
}

void wf_lru_drop_fitting(wf_buf *list, uint64_t limit)
{
    wf_lru_item *items = (wf_lru_item *)list->ptr;
    size_t count = list->len / sizeof *items;
    if (!count)
        return;
    qsort(items, count, sizeof *items, last_used_first);
    wf_budget budget = {.left = limit};
    size_t excess = 0;
    for (size_t i = 0; i < count; i++) {
        if (!wf_budget_take(&budget, items[i].size))
            items[excess++] = items[i];
    }
    wf_buf_resize(list, excess * sizeof *items);
}

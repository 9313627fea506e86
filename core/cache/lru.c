#include "cache/lru.h"

#include "base/budget.h"
#include "base/digest.h"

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

uint64_t wf_lru_trim_stores(const char *parent, wf_lru_stores kind, uint64_t limit)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf items = {0};
    const char *folder = wf_path_join(&arena, parent, kind.folder);
    const wf_value *names = wf_names_in(&arena, folder);
    wf_value *stores = wf_map(&arena);
    WF_EACH(name, names) {
        if (wf_starts_with_digest(wf_value_text(name->value)))
            wf_set(&arena, stores, wf_path_join(&arena, folder, wf_value_text(name->value)), NULL);
    }
    WF_EACH(store, stores)
        kind.list(&items, &arena, store->key);
    wf_lru_drop_fitting(&items, limit);
    uint64_t freed = 0;
    WF_EACH(store, stores)
        freed += kind.trim(&arena, store->key, &items);
    return freed;
}

/* lru.h: chooses what a store gives up when it is past its size: what was used the longest time ago. */
#pragma once

#include "base/file.h"

/* A file or folder of a store. */
typedef struct wf_lru_item {
    const char *path;
    uint64_t size;
    struct timespec used;
} wf_lru_item;

/* Adds `path` to a list of wf_lru_item. It was last used when the file `stamp` was modified. */
void wf_lru_add(wf_buf *list, const char *path, const char *stamp);
/* Takes the items that fit in `limit` bytes off the list. Those that are left are to be removed. */
void wf_lru_drop_fitting(wf_buf *list, uint64_t limit);

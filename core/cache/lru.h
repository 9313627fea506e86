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

/* A kind of store, of which a folder has several, each named by a digest. */
typedef struct wf_lru_stores {
    const char *folder;
    /* Adds a store's items to a list. */
    void (*list)(wf_buf *items, wf_arena *arena, const char *store);
    /* Removes those of the items in `excess` that a store has. Returns the bytes freed. */
    uint64_t (*trim)(wf_arena *arena, const char *store, const wf_buf *excess);
} wf_lru_stores;

/* Removes items from the stores below `parent` until all the rest fit in `limit` bytes. Returns the bytes
 * freed. */
uint64_t wf_lru_trim_stores(const char *parent, wf_lru_stores kind, uint64_t limit);

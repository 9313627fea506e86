/* layer_owners.h: gives a stored layer's files the owners that their reader needs. Any thread, and any number
 * of processes at once.
 *
 * A built-in container's root is this user, and an engine's root may be another id. An ordinary user cannot
 * map ids on a mount, so the files themselves change owners. They lie in a tree, a folder of the layer's
 * whose name tells for whom they are owned. A tree that nobody uses is changed in place; one in use is
 * copied. */
#pragma once

#include "image/store.h"

/* Who is to read some layers. */
typedef struct wf_layer_reader {
    /* Its user namespace, as in wf_podman_store_spec. NULL for that of wf_become_root: a tree that is made
     * for that one is all this user's. */
    const char *id_map;
    int hold; /* an opening of the store's `lock`. While it is open, the trees stay as they are */
    const wf_stop *stop;
} wf_layer_reader;

/* Names the tree for an id map. That is "root" for NULL. */
const char *wf_layer_tree_name(wf_arena *arena, const char *id_map);
/* Makes the reader's tree in the stored layer `folder`, unless it is there, and keeps it. */
WF_MUST_USE int wf_layer_use(const char *folder, const wf_layer_reader *reader, wf_error *err);
/* Does that for each layer of an image, until image->hold is closed. */
WF_MUST_USE int wf_image_use(const wf_image *image, const char *id_map, const wf_stop *stop, wf_error *err);
/* Gives the folders of an id map's tree back to this user, unless it is in use. `rm -r` can then remove the
 * store, and the next use has only those to change. */
WF_MUST_USE int wf_layer_leave(const char *folder, const char *id_map, const wf_stop *stop, wf_error *err);
/* Removes all but one of a layer's trees, as far as they are not in use. Adds their size to *freed. */
WF_MUST_USE int wf_layer_remove_copies(uint64_t *freed, const wf_image_store *store, const char *name,
                                       wf_error *err);

/* Appends a record of an `owners` list, for a file that is to have these ids inside the map. An id that the
 * map lacks leaves the file root's. */
void wf_owners_add(wf_buf *list, const char *id_map, uint32_t uid, uint32_t gid, uint32_t mode, wf_span path);

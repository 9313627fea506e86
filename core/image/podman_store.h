/* podman_store.h: shows the stored images to podman, as what it calls an additional image store. That is a
 * folder of lists and links, so no layer is copied. Any thread. */
#pragma once

#include "image/images.h"

typedef struct wf_podman_store wf_podman_store;

/* Where such a store is, and whom it is for. */
typedef struct wf_podman_store_spec {
    const char *folder; /* on this machine; made anew. podman sees it read-only, at any path */
    const char *layers; /* the path at which podman sees the `layers` of wfrun's store */
    /* podman's user namespace, as lines of "INSIDE OUTSIDE COUNT" for both users and groups. Outside is the
     * namespace of wf_become_root. NULL if podman has one id only, which is its root and this user. */
    const char *id_map;
} wf_podman_store_spec;

/* Writes a store that lists every image in images->folder, and makes that folder's `layers` if it is missing.
 */
WF_MUST_USE int wf_podman_store_open(wf_podman_store **out, const wf_images *images,
                                     const wf_podman_store_spec *spec, wf_error *err);
/* Makes an image usable, and keeps it so until the store is closed: podman reads a listed image's files only
 * after this. The image is listed from then on, and `name` (may be NULL) leads to it and to no other. */
WF_MUST_USE int wf_podman_store_lend(wf_podman_store *store, const wf_images *images, const wf_image *image,
                                     const char *name, wf_error *err);
/* Accepts NULL. podman must have ended. */
void wf_podman_store_close(wf_podman_store *store);

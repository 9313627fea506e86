/* podman_store.h: shows the stored images to podman, as what it calls an additional image store. That is a
 * folder of lists and links, so no layer is copied. Any thread.
 *
 * An image that is only listed can be found and inspected. For all else, `tag` included, it must be lent
 * first; podman otherwise fails on a missing file. */
#pragma once

#include "image/images.h"

typedef struct wf_podman_store wf_podman_store;

/* Where such a store is, and whom it is for. */
typedef struct wf_podman_store_spec {
    /* On this machine; made anew, and to be removed with wf_remove_owned. podman sees it read-only, at any
     * path. The shorter that is, the more layers fit into a mount's options. */
    const char *folder;
    const char *layers;         /* the path at which podman sees the `layers` of wfrun's store */
    const char *carried_layers; /* the same for images->carried; may be NULL */
    /* podman's user namespace, as lines of "INSIDE OUTSIDE COUNT" for both users and groups. Outside is the
     * namespace of wf_become_root. NULL if podman has one id only, which is its root and this user. */
    const char *id_map;
} wf_podman_store_spec;

/* Writes a store that lists every image in images->folder, and makes that folder's `layers` if it is missing.
 */
WF_MUST_USE int wf_podman_store_open(wf_podman_store **out, const wf_images *images,
                                     const wf_podman_store_spec *spec, wf_error *err);
/* Lends what the last store in the same folder had lent, since podman's own store, if that was kept, builds
 * on it. WF_ENOTFOUND if such an image is gone: close this store then, remove its folder and podman's own
 * store, and start afresh. */
WF_MUST_USE int wf_podman_store_resume(wf_podman_store *store, const wf_images *images, wf_error *err);
/* Makes an image usable, and keeps it so until the store is closed: podman reads a listed image's files only
 * after this. The image is listed from then on, and `name` (may be NULL) leads to it and to no other. The
 * caller still closes image->hold. */
WF_MUST_USE int wf_podman_store_lend(wf_podman_store *store, const wf_images *images, const wf_image *image,
                                     const char *name, wf_error *err);
/* Makes a full name lead nowhere, or takes the image with that id ("sha256:...") and its names off the list,
 * until it is lent again. Its layers stay as they are. What is not listed is no error. */
WF_MUST_USE int wf_podman_store_unlist(wf_podman_store *store, const char *name_or_id, wf_error *err);
/* Accepts NULL. podman must have ended. */
void wf_podman_store_close(wf_podman_store *store);

/* images.h: the image store. Any thread, and any number of processes at once. */
#pragma once

#include "net/http.h"

typedef struct wf_images {
    const char *folder;
    const wf_net *net;
    wf_message_sink messages;
    const wf_stop *stop;
    const char *carried; /* a store that is asked first, by wf_image_carried_name; or NULL */
} wf_images;

typedef struct wf_image {
    const char *id;         /* "sha256:..." of its configuration */
    const wf_value *config; /* the configuration's "config": Env, User, WorkingDir, Entrypoint, Cmd, ... */
    /* Folders, lowest first. Each holds `root`, the files as a lower layer of an overlay with userxattr, all
     * owned by this user; and `owners`, with "UID GID OCTAL-MODE PATH\0" for each that is not root's. */
    const wf_value *layers;
    int hold; /* while this is open, the layers are not removed; the caller closes it */
} wf_image;

typedef struct wf_image_options {
    const char *reference;
    const char *platform;            /* "linux/arm64"; NULL for this machine's */
    const char *username, *password; /* NULL for those of Docker's configuration */
    /* The last two ask the registry even for a stored image; the first of them can do without an answer. */
    enum { WF_PULL_MISSING, WF_PULL_NEVER, WF_PULL_ALWAYS, WF_PULL_OR_FAIL } pull;
} wf_image_options;

/* What a bundle's store calls the image that a workflow names so. */
const char *wf_image_carried_name(wf_arena *arena, const char *reference);
/* WF_ENOTFOUND if there is no such image. */
WF_MUST_USE int wf_image_get(wf_image *out, wf_arena *arena, const wf_images *images,
                             const wf_image_options *options, wf_error *err);
/* Takes a `docker save` or OCI archive. `name` (may be NULL) replaces its own names. *out lists the names. */
WF_MUST_USE int wf_image_import(const wf_value **out, wf_arena *arena, const wf_images *images,
                                const char *archive, const char *name, wf_error *err);
/* Every stored name, in order: {name, id, platform, size, stored}, and `digest` where a manifest is known. */
WF_MUST_USE int wf_image_list(const wf_value **out, wf_arena *arena, const wf_images *images, wf_error *err);
/* Takes a name, or an id or the start of one. *out lists the names that went. An image that is in use loses
 * its name now, and its layers at the first collection after that use. */
WF_MUST_USE int wf_image_remove(const wf_value **out, wf_arena *arena, const wf_images *images,
                                const char *which, wf_error *err);

typedef struct wf_image_sweep {
    bool all; /* remove every name first */

    /* Results, which are added to. */
    size_t images;
    uint64_t freed;
} wf_image_sweep;

/* Removes what killed processes left, and the images and layers that have no name and are not in use. It
 * needs only images->folder, and makes no store where there is none. */
WF_MUST_USE int wf_images_collect(const wf_images *images, wf_image_sweep *sweep, wf_error *err);
/* Whether the store has an entry of this name at its top. */
bool wf_images_owns(const char *name);

/* images.h: the main header of core/image, the built-in runtime's store of container images. Any thread, and
 * any number of processes at once.
 *
 * The terms are OCI's. An image is a configuration and a stack of layers, and its id is the configuration's
 * digest. A manifest lists an image's blobs, each by a descriptor; an index lists one manifest for each
 * platform. A reference is an image's name as a workflow writes it. Our own terms: a record is the stored
 * file that ties a name to an id, and to hold an image is to keep it from being collected.
 *
 *   images.c          finds a stored image, and decides when to pull
 *   reference.h       references, digests and platforms
 *   store.h           the store's folder, locks and records
 *   collect.c         removes images, and what nothing refers to
 *   pull.h            pulls, with registry.h, registry_blobs.h and credentials.h
 *   import.c          reads `docker save` and OCI archives
 *   export.h          writes such an archive, with tar_writer.h
 *   plan.h            reads manifests (plan.c) and stores their layers (install.c)
 *   dockerfile.h      the images that a Dockerfile needs; build_context.c finds it in a build's context
 *   layer_owners.h    gives a layer's files the owners that an engine needs
 *   podman_store.h    shows the images to a job's podman, with podman_files.h
 *   layer.h           unpacks a layer, with layer_stream.h, layer_tree.h and tar_split.h */
#pragma once

#include "net/http.h"

/* Where the store is, and what work on it needs. */
typedef struct wf_images {
    const char *folder;
    const wf_net *net;
    wf_message_sink messages;
    const wf_stop *stop;
    const char *carried; /* a store that is asked first, by wf_image_carried_name; or NULL */
} wf_images;

/* A stored image that is being held. */
typedef struct wf_image {
    const char *id;         /* "sha256:..." of its configuration */
    const wf_value *config; /* the configuration's "config": Env, User, WorkingDir, Entrypoint, Cmd, ... */
    /* Folders, lowest first. After wf_image_use, each holds `root`, the files as a lower layer of an overlay
     * with userxattr; and `owners`, with "UID GID OCTAL-MODE PATH\0" for each that is not root's. */
    const wf_value *layers;
    int hold; /* while this is open, the layers are not removed; the caller closes it */

    const char *digest; /* of its manifest or index in the registry, or NULL if that is unknown */
    bool is_new;        /* the store did not have it under this name before */
    bool can_be_saved;  /* its layers can be packed again byte for byte (tar_split.h) */
    bool is_stale;      /* it serves only because the registry was unreachable */
} wf_image;

/* When to ask the registry for an image. */
typedef enum wf_pull_policy {
    WF_PULL_MISSING,
    WF_PULL_NEVER,
    WF_PULL_ALWAYS, /* even for a stored image, which serves if the registry is unreachable */
    WF_PULL_OR_FAIL /* even for a stored image, and fail if the registry is unreachable */
} wf_pull_policy;

/* Which image is wanted, and how to get it. */
typedef struct wf_image_options {
    const char *reference;
    const char *platform;            /* "linux/arm64"; NULL for this machine's */
    const char *username, *password; /* NULL for those of Docker's configuration */
    const char *identity_token;      /* in place of those */
    wf_pull_policy pull;
    bool is_for_job;  /* a job asks, so the user's own logins are not used */
    bool *is_refused; /* set if the registry wants a login, or another one; may be NULL */
} wf_image_options;

/* Gives the name that the image `reference` has in a bundle's store. */
const char *wf_image_carried_name(wf_arena *arena, const char *reference);
/* Finds an image in the store, or pulls it, and holds it. WF_ENOTFOUND if there is no such image. */
WF_MUST_USE int wf_image_get(wf_image *out, wf_arena *arena, const wf_images *images,
                             const wf_image_options *options, wf_error *err);
/* Stores the images of a `docker save` or OCI archive. `name` (may be NULL) replaces its own names. *out
 * lists the names. */
WF_MUST_USE int wf_image_import(const wf_value **out, wf_arena *arena, const wf_images *images,
                                const char *archive, const char *name, wf_error *err);
/* Lists every stored name, in order: {name, id, platform, size, stored}, and `digest` where a manifest is
 * known. */
WF_MUST_USE int wf_image_list(const wf_value **out, wf_arena *arena, const wf_images *images, wf_error *err);
/* Removes an image by its name, its id or the start of its id. *out lists the names that went. An image that
 * is in use loses its name now, and its layers at the first collection after that use. */
WF_MUST_USE int wf_image_remove(const wf_value **out, wf_arena *arena, const wf_images *images,
                                const char *which, wf_error *err);

/* What wf_images_collect is to remove, and has removed. */
typedef struct wf_image_sweep {
    bool all; /* remove every name first */

    /* Results, which are added to. */
    size_t images;
    uint64_t freed;
} wf_image_sweep;

/* Removes what killed processes left, and the images and layers that have no name and are not in use. It
 * needs only images->folder, and makes no store where there is none. */
WF_MUST_USE int wf_images_collect(const wf_images *images, wf_image_sweep *sweep, wf_error *err);
/* Returns whether the store has an entry of this name at its top. */
bool wf_images_owns(const char *name);

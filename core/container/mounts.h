/* mounts.h: what a sandbox or container gets to see of this machine. */
#pragma once

#include "base/file.h"

typedef enum wf_mount_kind {
    WF_WRITABLE,
    WF_READ_ONLY,
    WF_LAYERED, /* writes go to the layer; read-only under Docker and podman */
    WF_DEVICE,
    WF_SCRATCH, /* in memory; the source holds tmpfs options */
    WF_MASK,    /* covers a socket */
    WF_LINK     /* the source is its content */
} wf_mount_kind;

/* One path of this machine (the source), and where a box sees it (the target). */
typedef struct wf_mount {
    wf_mount_kind kind;
    const char *source, *target;
    const char *under; /* for WF_LAYERED: a folder of ours that shows through the source, or NULL */
} wf_mount;

/* A list of mounts, in which a folder comes before what is inside it. Set the arena and zero the rest. */
typedef struct wf_mounts {
    wf_arena *arena;
    wf_mount *items;
    size_t count, capacity;
} wf_mounts;

/* Adds a mount, or replaces an earlier one on the same target. A NULL `target` is the source's own path. */
void wf_mounts_add(wf_mounts *mounts, wf_mount_kind kind, const char *source, const char *target);
/* Adds a mount with all its fields in the same way. */
void wf_mounts_put(wf_mounts *mounts, wf_mount mount);
/* Returns whether `target` is, or is inside, the target of a mount of that kind. */
bool wf_mounts_cover(const wf_mounts *mounts, wf_mount_kind kind, const char *target);
/* Covers the sockets that this machine's processes listen on in `source`, which is mounted on `target`. A
 * read-only mount would let them be reached. */
void wf_mounts_mask_sockets(wf_mounts *mounts, const char *source, const char *target);

/* Lists this machine's mounts, in their order: path -> {type, read_only}. */
const wf_value *wf_mount_table(wf_arena *arena);

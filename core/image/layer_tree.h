/* layer_tree.h: the names that a stack of layers shows, kept in memory while the next layer is unpacked.
 *
 * Paths are resolved here and never by the kernel, so no link can lead a write out of its layer. The layers
 * on disk would not do for that: parts of them may be closed to this user. One thread at a time. */
#pragma once

#include "base/file.h"

/* What a name is. The letters are those of a layer's `entries` file. */
typedef enum wf_layer_entry_kind {
    WF_ENTRY_NONE = 0,
    WF_ENTRY_FOLDER = 'd',
    WF_ENTRY_OPAQUE = 'o', /* a folder that hides what lower layers have in it */
    WF_ENTRY_FILE = 'f',   /* or a pipe */
    WF_ENTRY_LINK = 'l',
    WF_ENTRY_WHITEOUT = 'w'
} wf_layer_entry_kind;

/* What a layer says of one name. */
typedef struct wf_layer_entry_info {
    wf_layer_entry_kind kind;
    uint32_t uid, gid, mode;
    struct timespec time;
    const char *link;
    size_t member; /* while its layer is unpacked: the archive's entry that has its content, from 1 */
} wf_layer_entry_info;

/* One name in the tree. It stays there, as WF_ENTRY_NONE, when no layer has it. */
typedef struct wf_layer_entry {
    struct wf_layer_entry *parent, *children, *sibling, *same_hash;
    const char *name;
    size_t layer; /* the highest that has it, from 1; 0 for none */
    wf_layer_entry_info info;
} wf_layer_entry;

/* The merged entries of a stack of layers. Zero it to begin with, and free its arena at the end. */
typedef struct wf_layer_tree {
    wf_arena arena;
    wf_layer_entry root;
    wf_layer_entry **buckets;
    wf_value *folders; /* of the layers so far */
    size_t top;        /* the number of the newest */
} wf_layer_tree;

static inline bool wf_layer_entry_is_folder(const wf_layer_entry *entry)
{
    return entry->info.kind == WF_ENTRY_FOLDER || entry->info.kind == WF_ENTRY_OPAQUE;
}

static inline bool wf_layer_entry_exists(const wf_layer_entry *entry)
{
    return entry->info.kind != WF_ENTRY_NONE && entry->info.kind != WF_ENTRY_WHITEOUT;
}

/* Takes one entry off the text of a layer's `entries`, into which the path and the link then point. Both end
 * in a NUL. */
WF_MUST_USE int wf_layer_entry_read(wf_layer_entry_info *info, wf_span *path, wf_span *rest, wf_error *err);

/* Starts an empty layer on top, which is or will be stored in `folder`. */
WF_MUST_USE int wf_layer_tree_push(wf_layer_tree *tree, const char *folder, wf_error *err);
/* Puts a stored layer on top. */
WF_MUST_USE int wf_layer_tree_load(wf_layer_tree *tree, const char *folder, wf_error *err);
/* Writes the top layer's `entries` and `owners` into `folder`. */
WF_MUST_USE int wf_layer_tree_save(const wf_layer_tree *tree, const char *folder, wf_error *err);

/* Finds the entry of a path, which need not exist. Links are followed as inside the image, but for the last
 * name. It is an error if the path has `..`, or if a link on the way does not lead to a folder of
 * the image. */
WF_MUST_USE int wf_layer_tree_find(wf_layer_entry **out, wf_layer_tree *tree, const char *path,
                                   wf_error *err);
/* Finds or adds the entry `name` in a folder. Returns NULL when out of memory. */
wf_layer_entry *wf_layer_entry_child(wf_layer_tree *tree, wf_layer_entry *folder, wf_span name);
/* Makes an entry and all below it not exist. */
void wf_layer_entry_forget(wf_layer_entry *entry);
/* Gives an entry's path, relative to the root and with no link in it. */
const char *wf_layer_entry_path(wf_arena *arena, const wf_layer_entry *entry);

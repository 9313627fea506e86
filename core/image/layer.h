/* layer.h: unpacks an image's layer as a lower layer of an overlay, with no need of privileges. */
#pragma once

#include "image/layer_tree.h"
#include "image/store.h"

/* Reads the archive in the file `fd`, whose digest once uncompressed must be `diff_id`, into the empty
 * `folder`: `root`, `owners`, `entries` and the tar-split. It becomes the tree's top layer, which must be
 * new; those below are in `store`. *tar_size is its size uncompressed. After a failure the folder and the
 * tree are of no use. */
WF_MUST_USE int wf_layer_unpack(uint64_t *tar_size, wf_layer_tree *tree, int fd, const char *diff_id,
                                const char *folder, const wf_image_store *store, wf_error *err);

/* podman_files.h: the files of an image store in the format of containers/storage, for its overlay driver.
 * They are readable by all, since podman's root may be any id. */
#pragma once

#include "image/podman_store.h"
#include "image/store.h"

/* Makes the empty store spec->folder. */
WF_MUST_USE int wf_podman_files_start(const wf_podman_store_spec *spec, wf_error *err);

/* Writes the documents of the image `id` in `store`, and a layer without files that stands in for its own.
 * *out is the image's entry, without names and digests, and *stand_in is the layer's. */
WF_MUST_USE int wf_podman_files_add_image(wf_value **out, const wf_value **stand_in, wf_arena *arena,
                                          const wf_podman_store_spec *spec, const wf_image_store *store,
                                          const char *id, double size, wf_error *err);
/* Makes an image's entry answer to the digest of a registry's manifest. */
void wf_podman_files_add_digest(wf_arena *arena, wf_value *entry, const char *digest);

/* Links the layers of an image in `store` that `layers` lacks, and sets the entries of all there, by their
 * ids. `seen` is the path at which podman sees that store's `layers`. *top is the last id, or NULL. */
WF_MUST_USE int wf_podman_files_add_layers(const char **top, wf_value *layers, wf_arena *arena,
                                           const wf_podman_store_spec *spec, const wf_image_store *store,
                                           const char *id, const char *seen, wf_error *err);

/* Replaces the list of "layers" or of "images" by the values of `entries`, so that a running podman notices.
 */
WF_MUST_USE int wf_podman_files_list(const wf_podman_store_spec *spec, const char *kind,
                                     const wf_value *entries, wf_error *err);

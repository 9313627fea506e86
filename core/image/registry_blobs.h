/* registry_blobs.h: downloads an image's layers on a few threads, while the caller unpacks the
 * earlier ones. */
#pragma once

#include "image/registry.h"

typedef struct wf_blob_downloads wf_blob_downloads;

/* Starts on the descriptors in `blobs` that are `wanted`, into `folder`. The arguments must outlive *out,
 * which is in the registry's arena. Release it with wf_blob_downloads_end, also after a failure. */
WF_MUST_USE int wf_blob_downloads_start(wf_blob_downloads **out, const wf_registry *registry,
                                        const wf_value *blobs, const bool *wanted, const char *folder,
                                        wf_error *err);
/* Waits for one blob, and gives it as a nameless file whose digest is right. The message sink is only ever
 * used from here, on the caller's thread. */
WF_MUST_USE int wf_blob_downloads_take(int *out, wf_blob_downloads *downloads, size_t index, wf_error *err);
/* Stops the downloads that are still running. Accepts NULL. */
void wf_blob_downloads_end(wf_blob_downloads *downloads);

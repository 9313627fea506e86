/* export.h: a stored image as an archive that wf_image_import takes. */
#pragma once

#include "image/images.h"

/* Writes the image `id` to `archive`. The store keeps layers only unpacked, so the copy has the same files
 * and settings under another id. `scratch` is a folder for the layers meanwhile. */
WF_MUST_USE int wf_image_export(const wf_images *images, const char *id, const char *archive,
                                const char *scratch, wf_error *err);

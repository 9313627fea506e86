/* pull.h: brings an image from its registry into the store. */
#pragma once

#include "image/plan.h"

/* One image to pull, with its reference and platform parsed. */
typedef struct wf_pull {
    const wf_images *images;
    const wf_image_options *options;
    wf_image_name reference;
    const char *platform;
    const char *stored_id; /* of the copy that the store has already, or NULL */
} wf_pull;

/* Pulls an image, and gives its plan. It opens the zeroed `store`, which then holds the image. Follow with
 * wf_image_store_finish, also after a failure. */
WF_MUST_USE int wf_pull_image(wf_image_plan *out, wf_image_store *store, wf_arena *arena, const wf_pull *pull,
                              wf_error *err);

/* plan.h: from an image's manifests to its place in the store, wherever its blobs come from. */
#pragma once

#include "image/store.h"

enum { WF_DOCUMENT_LIMIT = 16 << 20 };

/* What an image consists of, as its manifest and configuration say. */
typedef struct wf_image_plan {
    const char *digest; /* of the first manifest or index; may be NULL */
    const char *id;
    const char *platform;
    wf_span config;
    const wf_value *diff_ids;
    const wf_value *names; /* of the layers in the store */
    const wf_value *blobs; /* the source's word for each layer: a descriptor, or a path */
} wf_image_plan;

typedef struct wf_image_source wf_image_source;

/* Where an image's blobs come from: a registry or an archive. */
struct wf_image_source {
    /* Reads a manifest or a configuration, which lives in the arena. The caller checks the digest. */
    int (*read)(wf_span *out, wf_image_source *source, const char *digest, bool is_manifest, wf_error *err);
    /* Learns which layers will be opened, before the first is. May be NULL. */
    int (*expect)(wf_image_source *source, const wf_image_plan *plan, const bool *missing, wf_error *err);
    /* Opens a layer's archive, with its digest checked. */
    int (*open)(int *out, wf_image_source *source, const wf_image_plan *plan, size_t index, wf_error *err);
    bool any_platform; /* take an index's only image, whatever it is for */
};

/* Follows a manifest or an index to the image for the platform. */
WF_MUST_USE int wf_plan_from_manifest(wf_image_plan *out, wf_arena *arena, wf_image_source *source,
                                      wf_span manifest, const char *platform, wf_error *err);
/* Makes a plan from a configuration and its layers' blobs. It sets all but out->digest. */
WF_MUST_USE int wf_plan_from_config(wf_image_plan *out, wf_arena *arena, wf_span config,
                                    const wf_value *blobs, wf_error *err);
bool wf_plan_suits(const wf_image_plan *plan, const char *platform);
/* Warns if an image is for another platform. It may still run, under an emulator. */
void wf_plan_warn_if_foreign(const wf_image_plan *plan, const wf_images *images, const char *name,
                             const char *platform);
/* Chooses an index's entry for the platform. */
WF_MUST_USE int wf_choose_platform(const wf_value **out, wf_arena *arena, const wf_value *entries,
                                   const char *platform, bool any_platform, wf_error *err);
/* Reads the document that a descriptor points to, and checks its digest. */
WF_MUST_USE int wf_read_described(wf_span *out, wf_arena *arena, wf_image_source *source,
                                  const wf_value *descriptor, bool is_manifest, wf_error *err);

/* Stores the configuration and the layers that are missing. `store`, which must have a scratch folder, holds
 * the image from then on. */
WF_MUST_USE int wf_plan_install(const wf_image_plan *plan, wf_image_store *store, wf_image_source *source,
                                wf_error *err);
/* Gives an installed image a name, under which those who ask for the platform `wanted` find it. */
WF_MUST_USE int wf_plan_name(const wf_image_plan *plan, const wf_image_store *store, const char *name,
                             const char *wanted, wf_error *err);

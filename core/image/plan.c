/* Manifests, indexes and configurations, in their OCI and Docker forms, which differ only in media types. */
#include "image/plan.h"

#include "base/json.h"

enum { MAX_INDEX_DEPTH = 8 };

static const char *platform_of(wf_arena *arena, const wf_value *object)
{
    const char *os = wf_text_at(object, "os");
    const char *architecture = wf_text_at(object, "architecture");
    if (!*architecture)
        return "";
    return wf_platform_name(arena, *os ? os : "linux", architecture, wf_text_at(object, "variant"));
}

/* Scores a platform against the wanted one; 0 if it does not suit. An entry with no platform suits any. */
static int suitability(const char *offered, const char *wanted)
{
    if (wf_streq(offered, wanted))
        return 3;
    if (wf_platform_serves(offered, wanted))
        return 2;
    return *offered ? 0 : 1;
}

bool wf_plan_suits(const wf_image_plan *plan, const char *platform)
{
    return suitability(plan->platform, platform) > 0;
}

void wf_plan_warn_if_foreign(const wf_image_plan *plan, const wf_images *images, const char *name,
                             const char *platform)
{
    if (!wf_plan_suits(plan, platform))
        wf_say(&images->messages, true, "%s is an image for %s, and this machine is %s", name, plan->platform,
               platform);
}

int wf_choose_platform(const wf_value **out, wf_arena *arena, const wf_value *entries, const char *platform,
                       bool any_platform, wf_error *err)
{
    WF_AUTO_BUF wf_buf offers = {0};
    int best = 0;
    size_t count = 0;
    WF_EACH(entry, entries) {
        const char *offered = platform_of(arena, wf_value_get(entry->value, "platform"));
        if (wf_streq(offered, "unknown/unknown")) /* an attestation */
            continue;
        int score = suitability(offered, platform);
        if (score > best || !count)
            *out = entry->value;
        best = WF_MAX(best, score);
        wf_buf_printf(&offers, "%s%s", count ? ", " : "", offered);
        count++;
    }
    if (best || (any_platform && count == 1))
        return WF_OK;
    return wf_fail(err, WF_ENOTFOUND, "there is no image for %s%s%s", platform, count ? ", only for " : "",
                   wf_buf_text(&offers));
}

static int check_descriptor(const wf_value *descriptor, wf_error *err)
{
    const char *digest = wf_text_at(descriptor, "digest");
    double size = wf_number_at(descriptor, "size");
    if (!wf_is_digest(digest))
        return wf_fail(err, WF_EINVAL, "its manifest has '%.80s' for a SHA-256 digest", digest);
    if (!(size >= 0 && size < 0x1p53))
        return wf_fail(err, WF_EINVAL, "its manifest has an impossible size for %s", digest);
    return WF_OK;
}

int wf_read_described(wf_span *out, wf_arena *arena, wf_image_source *source, const wf_value *descriptor,
                      bool is_manifest, wf_error *err)
{
    const char *digest = wf_text_at(descriptor, "digest");
    WF_TRY(check_descriptor(descriptor, err));
    WF_TRY(source->read(out, source, digest, is_manifest, err));
    return wf_digest_expect(is_manifest ? "its manifest" : "its configuration", digest,
                            wf_digest_of(arena, *out), err);
}

int wf_plan_from_config(wf_image_plan *out, wf_arena *arena, wf_span config, const wf_value *blobs,
                        wf_error *err)
{
    const wf_value *parsed;
    if (wf_json_parse(&parsed, arena, config, WF_JSON_EXACT_KEYS, err) < 0)
        return wf_wrap(err, "its configuration is not JSON");
    WF_TRY(wf_layer_names(&out->names, arena, parsed, err));
    out->id = wf_digest_of(arena, config);
    out->platform = platform_of(arena, parsed);
    out->config = config;
    out->diff_ids = wf_dig(parsed, "rootfs.diff_ids");
    out->blobs = blobs;
    if (wf_value_count(blobs) != wf_value_count(out->names))
        return wf_fail(err, WF_EINVAL, "its manifest lists %zu layers, but its configuration %zu",
                       wf_value_count(blobs), wf_value_count(out->names));
    if (*out->platform && !wf_starts_with(out->platform, "linux/"))
        return wf_fail(err, WF_EINVAL, "it is an image for %s, not for Linux", out->platform);
    return wf_arena_check(arena, err);
}

static int plan_image(wf_image_plan *out, wf_arena *arena, wf_image_source *source, const wf_value *manifest,
                      wf_error *err)
{
    const wf_value *config = wf_value_get(manifest, "config");
    const wf_value *layers = wf_value_get(manifest, "layers");
    const char *type = wf_text_at(config, "mediaType");
    if (wf_find(manifest, "fsLayers"))
        return wf_fail(err, WF_EINVAL, "its manifest has Docker's retired schema 1; push the image again");
    if (!config)
        return wf_fail(err, WF_EINVAL, "its manifest names no configuration");
    if (*type && !wf_word_in(type, "application/vnd.oci.image.config.v1+json application/octet-stream "
                                   "application/vnd.docker.container.image.v1+json"))
        return wf_fail(err, WF_EINVAL, "it is not a container image, but %.100s", type);
    WF_EACH(layer, layers) {
        WF_TRY(check_descriptor(layer->value, err));
        if (wf_ends_with(wf_text_at(layer->value, "mediaType"), "+encrypted"))
            return wf_fail(err, WF_EINVAL, "its layers are encrypted");
    }
    wf_span text;
    WF_TRY(wf_read_described(&text, arena, source, config, false, err));
    return wf_plan_from_config(out, arena, text, layers, err);
}

int wf_plan_from_manifest(wf_image_plan *out, wf_arena *arena, wf_image_source *source, wf_span manifest,
                          const char *platform, wf_error *err)
{
    out->digest = wf_digest_of(arena, manifest);
    for (int depth = 0; depth < MAX_INDEX_DEPTH; depth++) {
        const wf_value *parsed;
        const wf_value *entry = NULL;
        if (wf_json_parse(&parsed, arena, manifest, WF_JSON_EXACT_KEYS, err) < 0)
            return wf_wrap(err, "its manifest is not JSON");
        const wf_value *entries = wf_value_get(parsed, "manifests");
        if (!entries)
            return plan_image(out, arena, source, parsed, err);
        WF_TRY(wf_choose_platform(&entry, arena, entries, platform, source->any_platform, err));
        WF_TRY(wf_read_described(&manifest, arena, source, entry, true, err));
    }
    return wf_fail(err, WF_EINVAL, "its indexes are nested deeper than %d", MAX_INDEX_DEPTH);
}

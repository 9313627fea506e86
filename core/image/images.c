/* Finding a stored image, and deciding when to pull one. */
#include "image/pull.h"
#include "image/tar_split.h"

/* Holds the image of that id. WF_ENOTFOUND if any part of it is missing. */
static int take(wf_image *out, wf_image_store *store, const char *id, wf_error *err)
{
    wf_arena *arena = store->arena;
    const wf_value *config, *names;
    WF_TRY(wf_image_store_lock(store, wf_digest_hex(id), F_RDLCK, err));
    int status = wf_image_store_read_config(&config, &names, store, id, err);
    if (status == WF_EINVAL)
        return wf_fail(err, WF_ENOTFOUND, "the stored image %s is damaged", id);
    WF_TRY(status);
    wf_value *layers = wf_array(arena);
    bool can_be_saved = true;
    WF_EACH(name, names) {
        const char *folder = wf_image_store_path(store, "layers", wf_value_text(name->value));
        if (!wf_exists(folder))
            return wf_fail_errno(err, "find %s", folder);
        can_be_saved = can_be_saved && wf_exists(wf_path_join(arena, folder, WF_TAR_SPLIT));
        wf_push(arena, layers, wf_string(arena, folder));
    }
    WF_TRY(wf_arena_check(arena, err));
    *out = (wf_image){.id = id,
                      .config = wf_value_get(config, "config"),
                      .layers = layers,
                      .hold = wf_take_fd(&store->locks),
                      .can_be_saved = can_be_saved};
    return WF_OK;
}

/* Returns whether a record is of the wanted image: by its id, or else by its platform and either its name or
 * its manifest's digest. */
static bool matches(const wf_value *record, const wf_pull *pull)
{
    const wf_image_name *reference = &pull->reference;
    const char *name = wf_text_at(record, "name");
    if (!reference->registry)
        return wf_streq(wf_get_text(record, "id"), reference->name);
    if (!wf_streq(wf_get_text(record, "platform"), pull->platform))
        return false;
    if (wf_streq(name, reference->name))
        return true;
    if (!reference->pinned || !wf_streq(wf_get_text(record, "digest"), reference->version))
        return false;
    /* The registry and the repository. */
    size_t stem = strlen(reference->name) - strlen(reference->version) - 1;
    return strncmp(name, reference->name, stem) == 0 && name[stem] == ':';
}

static int take_stored(wf_image *out, const wf_value **record, wf_arena *arena, const wf_pull *pull,
                       wf_error *err)
{
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    WF_TRY(wf_image_store_open(&store, arena, pull->images, WF_IMAGE_STORE_READ, err));
    *record = wf_image_store_find_name(&store, pull->reference.name, pull->platform);
    if (pull->options->platform && !wf_platform_serves(wf_text_at(*record, "platform"), pull->platform))
        *record = NULL;
    const wf_value *records = NULL;
    if (!*record)
        WF_TRY(wf_image_store_names(&records, &store, err));
    WF_EACH(other, records)
        if (matches(other->value, pull))
            *record = other->value;
    if (!*record)
        return wf_fail(err, WF_ENOTFOUND, "it is not stored");
    WF_TRY(take(out, &store, wf_text_at(*record, "id"), err));
    out->digest = wf_get_text(*record, "digest");
    return WF_OK;
}

static int take_pulled(wf_image *out, wf_arena *arena, const wf_pull *pull, wf_error *err)
{
    wf_image_store writer = {0};
    WF_AUTO_IMAGE_STORE wf_image_store reader = {0};
    wf_image_plan plan = {0};
    int status = wf_pull_image(&plan, &writer, arena, pull, err);
    if (status == WF_OK)
        status = wf_image_store_open(&reader, arena, pull->images, WF_IMAGE_STORE_READ, err);
    if (status == WF_OK)
        status = take(out, &reader, plan.id, err);
    wf_image_store_finish(&writer);
    if (status < 0)
        return wf_wrap(err, "cannot pull %s", pull->reference.name);
    out->digest = plan.digest;
    out->is_new = !wf_streq(plan.id, pull->stored_id);
    return WF_OK;
}

static const char *age_of(wf_arena *arena, const wf_value *record)
{
    double minutes = WF_MAX((double)wf_wall_time() - wf_number_at(record, "stored"), 0) / 60000;
    const char *unit = "day";
    double count = minutes / (24 * 60);
    if (minutes < 120) {
        unit = "minute";
        count = minutes;
    } else if (minutes < 48 * 60) {
        unit = "hour";
        count = minutes / 60;
    }
    bool is_one = count > 0.5 && count < 1.5;
    return wf_format(arena, "%.0f %s%s", count, unit, is_one ? "" : "s");
}

/* Replaces the stored image in *out by the registry's, if that can be reached. */
static int refresh(wf_image *out, wf_arena *arena, wf_pull *pull, const wf_value *record, wf_error *err)
{
    wf_image fresh = {.hold = -1};
    pull->stored_id = out->id;
    int status = take_pulled(&fresh, arena, pull, err);
    if (status == WF_EUNREACHABLE && pull->options->pull == WF_PULL_ALWAYS) {
        wf_say(&pull->images->messages, true, "%s; using the copy stored %s ago", err->message,
               age_of(arena, record));
        out->is_stale = true;
        return WF_OK;
    }
    wf_close(&out->hold);
    if (status == WF_OK && !wf_streq(fresh.id, out->id))
        wf_images_tidy(pull->images);
    *out = fresh;
    return status;
}

static int refuse_missing(const wf_pull *pull, wf_error *err)
{
    const char *name = pull->options->reference;
    if (!pull->reference.registry)
        return wf_fail(err, WF_ENOTFOUND, "no image with the id %s is stored", name);
    const char *why =
        pull->options->pull == WF_PULL_NEVER ? "may not be pulled" : "--offline forbids pulling it";
    const char *flag = pull->options->platform ? " --platform " : "";
    const char *platform = pull->options->platform ? pull->platform : "";
    return wf_fail(
        err, WF_ENOTFOUND,
        "the image %s is not stored, and %s; get it with `wfrun images pull %s%s%s` or `wfrun images "
        "import ARCHIVE`",
        name, why, name, flag, platform);
}

const char *wf_image_carried_name(wf_arena *arena, const char *reference)
{
    return wf_format(arena, "localhost/carried:%s", wf_digest_name(arena, reference));
}

/* Holds an image from a bundle's store, if that has it. A kept job asks for its image by the id that it has
 * there. */
static bool take_carried(wf_image *out, wf_arena *arena, const wf_images *images, const char *reference)
{
    wf_images carried = {
        .folder = images->carried, .net = images->net, .messages = images->messages, .stop = images->stop};
    wf_image_options by_name = {.reference = wf_image_carried_name(arena, reference), .pull = WF_PULL_NEVER};
    wf_image_options by_id = {.reference = reference, .pull = WF_PULL_NEVER};
    wf_error absent;
    if (wf_image_get(out, arena, &carried, &by_name, &absent) == 0)
        return true;
    return wf_is_digest(reference) && wf_image_get(out, arena, &carried, &by_id, &absent) == 0;
}

int wf_image_get(wf_image *out, wf_arena *arena, const wf_images *images, const wf_image_options *options,
                 wf_error *err)
{
    if (images->carried && take_carried(out, arena, images, options->reference))
        return WF_OK;
    *out = (wf_image){.hold = -1};
    wf_pull pull = {.images = images, .options = options};
    WF_TRY(wf_image_name_parse(&pull.reference, arena, options->reference, err));
    WF_TRY(wf_platform_parse(&pull.platform, arena, options->platform, err));
    const wf_value *record = NULL;
    int status = take_stored(out, &record, arena, &pull, err);
    bool may_gain = pull.reference.registry && (!pull.reference.pinned || !out->can_be_saved);
    if (status == WF_OK && may_gain && (options->pull == WF_PULL_ALWAYS || options->pull == WF_PULL_OR_FAIL))
        return refresh(out, arena, &pull, record, err);
    if (status != WF_ENOTFOUND)
        return status;
    if (!pull.reference.registry || options->pull == WF_PULL_NEVER || images->net->offline)
        return refuse_missing(&pull, err);
    return take_pulled(out, arena, &pull, err);
}

int wf_image_list(const wf_value **out, wf_arena *arena, const wf_images *images, wf_error *err)
{
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    wf_value *list = wf_array(arena);
    wf_value *keys = wf_array(arena);
    wf_value *by_key = wf_map(arena);
    *out = list;
    int status = wf_image_store_open(&store, arena, images, WF_IMAGE_STORE_READ, err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    WF_TRY(status);
    const wf_value *records;
    WF_TRY(wf_image_store_names(&records, &store, err));
    WF_EACH(record, records) {
        const char *key = wf_format(arena, "%s %s %s", wf_text_at(record->value, "name"),
                                    wf_text_at(record->value, "platform"), wf_text_at(record->value, "id"));
        if (wf_get_text(record->value, "id") && !wf_find(by_key, key))
            wf_push(arena, keys, wf_string(arena, key));
        wf_set(arena, by_key, key, record->value);
    }
    wf_sort_strings(keys);
    WF_EACH(key, keys)
        wf_push(arena, list, wf_value_get(by_key, wf_value_text(key->value)));
    return wf_arena_check(arena, err);
}

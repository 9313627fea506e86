/* Removing images: names first, then whatever nothing refers to any more. */
#include "image/layer_owners.h"
#include "image/store.h"
#include "process/subids.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { SHORTEST_ID = 4 };

static int remove_file(const char *path, wf_error *err)
{
    if (unlink(path) < 0 && errno != ENOENT)
        return wf_fail_errno(err, "remove %s", path);
    return WF_OK;
}

/* Removes damaged records, or with `all` every one, and notes the ids that keep a name. */
static int sweep_names(wf_value *named, const wf_image_store *store, bool all, wf_error *err)
{
    const wf_value *records;
    WF_TRY(wf_image_store_names(&records, store, err));
    WF_EACH(record, records) {
        const char *id = wf_get_text(record->value, "id");
        if (id && !all)
            wf_set(store->arena, named, wf_digest_hex(id), NULL);
        else
            WF_TRY(remove_file(record->key, err));
    }
    return wf_arena_check(store->arena, err);
}

/* Removes the configurations that are neither named nor held, and notes the layers of those that stay. */
static int sweep_configs(wf_value *needed, const wf_image_store *store, const wf_value *named,
                         wf_image_sweep *sweep, wf_error *err)
{
    wf_value *files;
    WF_TRY(wf_list_folder(&files, store->arena, AT_FDCWD, wf_image_store_path(store, "configs", NULL), err));
    WF_EACH(file, files) {
        const char *key = wf_value_text(file->value);
        const char *id = wf_format(store->arena, "sha256:%s", key);
        if (!wf_is_digest(id) || (!wf_find(named, key) && wf_image_store_try(store, key, F_WRLCK))) {
            WF_TRY(remove_file(wf_image_store_path(store, "configs", key), err));
            wf_image_store_try(store, key, F_UNLCK);
            if (wf_is_digest(id))
                sweep->images++;
            continue;
        }
        const wf_value *config;
        const wf_value *layers = NULL;
        int status = wf_image_store_read_config(&config, &layers, store, id, err);
        if (status < 0 && status != WF_EINVAL)
            return status;
        WF_EACH(layer, layers)
            wf_set(store->arena, needed, wf_value_text(layer->value), NULL);
    }
    return wf_arena_check(store->arena, err);
}

/* Moves the layers that are not needed into tmp, to be removed once the catalogue is unlocked. */
static int sweep_layers(wf_image_store *store, const wf_value *needed, wf_error *err)
{
    const wf_value *layers = wf_names_in(store->arena, wf_image_store_path(store, "layers", NULL));
    WF_EACH(layer, layers) {
        const char *name = wf_value_text(layer->value);
        const char *path = wf_image_store_path(store, "layers", name);
        const char *moved = wf_image_store_path(store, "tmp", name);
        if (wf_find(needed, name) || rename(path, moved) == 0)
            continue;
        if (errno != ENOTEMPTY && errno != EEXIST) /* else it waits for an earlier copy to go */
            return wf_fail_errno(err, "remove %s", path);
    }
    return WF_OK;
}

/* Removes all in tmp that nobody has locked. */
static int sweep_scratch(const wf_image_store *store, wf_image_sweep *sweep, wf_error *err)
{
    int status = WF_OK;
    const wf_value *folders = wf_names_in(store->arena, wf_image_store_path(store, "tmp", NULL));
    WF_EACH(folder, folders) {
        const char *name = wf_value_text(folder->value);
        const char *path = wf_image_store_path(store, "tmp", name);
        WF_TRY(wf_stop_fail(store->images->stop, err));
        if (!wf_image_store_try(store, name, F_WRLCK))
            continue;
        uint64_t size = wf_tree_size(AT_FDCWD, path);
        if (wf_remove_owned(path, err) == 0)
            sweep->freed += size;
        else
            status = wf_error_code(err);
        wf_image_store_try(store, name, F_UNLCK);
    }
    return status;
}

int wf_images_collect(const wf_images *images, wf_image_sweep *sweep, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    int status = wf_image_store_open(&store, &arena, images, WF_IMAGE_STORE_CHANGE, err);
    if (status == WF_ENOTFOUND)
        return WF_OK;
    WF_TRY(status);
    wf_value *named = wf_map(&arena);
    wf_value *needed = wf_map(&arena);
    WF_TRY(wf_image_store_lock(&store, WF_IMAGE_STORE_CATALOGUE, F_WRLCK, err));
    WF_TRY(sweep_names(named, &store, sweep->all, err));
    WF_TRY(sweep_configs(needed, &store, named, sweep, err));
    WF_TRY(sweep_layers(&store, needed, err));
    wf_image_store_try(&store, WF_IMAGE_STORE_CATALOGUE, F_UNLCK);
    WF_TRY(sweep_scratch(&store, sweep, err));
    WF_EACH(layer, needed)
        WF_TRY(wf_layer_remove_copies(&sweep->freed, &store, layer->key, err));
    return WF_OK;
}

void wf_images_tidy(const wf_images *images)
{
    wf_error err;
    if (wf_stop_check(images->stop))
        return;
    if (wf_images_collect(images, &(wf_image_sweep){0}, &err) < 0 && err.code != WF_ESTOPPED)
        wf_say(&images->messages, true, "%s", err.message);
}

void wf_image_store_finish(wf_image_store *store)
{
    bool wrote = store->scratch;
    wf_image_store_close(store);
    if (wrote)
        wf_images_tidy(store->images);
}

/* Selects the records with the name `which`, or else those of the one image whose id starts so. */
static int select_records(wf_value *out, wf_arena *arena, const wf_value *records, const char *which,
                          wf_error *err)
{
    wf_image_name reference;
    WF_TRY(wf_image_name_parse(&reference, arena, which, err));
    WF_EACH(record, records)
        if (reference.registry && wf_streq(wf_get_text(record->value, "name"), reference.name))
            wf_set(arena, out, record->key, record->value);
    const char *start = wf_starts_with(which, "sha256:") ? wf_digest_hex(which) : which;
    if (wf_value_count(out) || strlen(start) < SHORTEST_ID)
        return WF_OK;
    WF_EACH(record, records) {
        const char *id = wf_text_at(record->value, "id");
        if (!wf_starts_with(wf_digest_hex(id), start))
            continue;
        if (wf_value_count(out) && !wf_streq(id, wf_text_at(wf_value_at(out, 0), "id")))
            return wf_fail(err, WF_EINVAL, "the ids of several images start with '%s'", start);
        wf_set(arena, out, record->key, record->value);
    }
    return WF_OK;
}

int wf_image_remove(const wf_value **out, wf_arena *arena, const wf_images *images, const char *which,
                    wf_error *err)
{
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    const wf_value *records = NULL;
    int status = wf_image_store_open(&store, arena, images, WF_IMAGE_STORE_CHANGE, err);
    if (status == WF_OK)
        WF_TRY(wf_image_store_names(&records, &store, err));
    else if (status != WF_ENOTFOUND)
        return status;
    wf_value *chosen = wf_map(arena);
    wf_value *names = wf_array(arena);
    WF_TRY(select_records(chosen, arena, records, which, err));
    if (!wf_value_count(chosen))
        return wf_fail(err, WF_ENOTFOUND, "no image '%s' is stored; `wfrun images` lists them", which);
    WF_EACH(record, chosen) {
        WF_TRY(remove_file(record->key, err));
        wf_push(arena, names, wf_value_get(record->value, "name"));
    }
    *out = names;
    return wf_images_collect(images, &(wf_image_sweep){0}, err);
}

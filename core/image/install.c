/* The part of plan.h that writes to the store. */
#include "base/json.h"
#include "image/layer.h"
#include "image/plan.h"
#include "image/tar_split.h"
#include "process/subids.h"

#include <stdio.h>

static const char *layer_name(const wf_image_plan *plan, size_t index)
{
    return wf_value_text(wf_value_at(plan->names, index));
}

static int hold_config(const wf_image_plan *plan, const wf_image_store *store, wf_error *err)
{
    WF_TRY(wf_image_store_lock(store, WF_IMAGE_STORE_CATALOGUE, F_RDLCK, err));
    int status = wf_image_store_lock(store, wf_digest_hex(plan->id), F_RDLCK, err);
    if (status == WF_OK)
        status = wf_replace_file(wf_image_store_config_path(store, plan->id), plan->config, err);
    wf_image_store_try(store, WF_IMAGE_STORE_CATALOGUE, F_UNLCK);
    return status;
}

/* Gives the path of a stored layer's tar-split. A layer that lacks it counts as missing. */
static const char *split_path(const wf_image_store *store, const char *folder)
{
    return wf_path_join(store->arena, folder, WF_TAR_SPLIT);
}

/* Locks the missing layers, so that each is fetched once. Everyone goes upwards, so nobody deadlocks. */
static int claim_layers(bool *missing, const wf_image_plan *plan, const wf_image_store *store, wf_error *err)
{
    bool has_announced_wait = false;
    for (size_t i = 0; i < wf_value_count(plan->names); i++) {
        const char *name = layer_name(plan, i);
        const char *split = split_path(store, wf_image_store_path(store, "layers", name));
        if (wf_exists(split))
            continue;
        if (!has_announced_wait && !wf_image_store_try(store, name, F_WRLCK)) {
            has_announced_wait = true;
            wf_say(&store->images->messages, false,
                   "Waiting for another job that is storing the same layers");
        }
        WF_TRY(wf_image_store_lock(store, name, F_WRLCK, err));
        missing[i] = !wf_exists(split);
        if (!missing[i])
            wf_image_store_try(store, name, F_UNLCK);
    }
    return WF_OK;
}

/* Moves a layer into the store. If its files are there, and so may be in use, only adds what they lack. */
static int store_draft(const wf_image_store *store, const char *draft, const char *folder, uint64_t tar_size,
                       wf_error *err)
{
    wf_arena *arena = store->arena;
    bool is_stored = wf_exists(folder);
    wf_value *label = wf_object(arena);
    wf_set_number(arena, label, "size", (double)wf_tree_size(AT_FDCWD, draft));
    wf_set_number(arena, label, "tar_size", (double)tar_size);
    const char *from = draft;
    const char *to = folder;
    if (is_stored) {
        from = split_path(store, draft);
        to = split_path(store, folder);
    }
    const char *label_path = wf_path_join(arena, is_stored ? folder : draft, "label.json");
    WF_TRY(wf_arena_check(arena, err));
    WF_TRY(wf_json_save(label_path, label, err));
    if (rename(from, to) < 0)
        return wf_fail_errno(err, "store %s", to);
    return wf_remove_owned(draft, err);
}

static int add_layer(wf_layer_tree *tree, const wf_image_plan *plan, size_t index,
                     const wf_image_store *store, wf_image_source *source, wf_error *err)
{
    wf_arena *arena = store->arena;
    const char *name = layer_name(plan, index);
    const char *folder = wf_image_store_path(store, "layers", name);
    const char *draft = wf_path_join(arena, store->scratch, name);
    while (tree->top < index)
        WF_TRY(
            wf_layer_tree_load(tree, wf_image_store_path(store, "layers", layer_name(plan, tree->top)), err));
    WF_TRY(wf_layer_tree_push(tree, folder, err));

    WF_AUTO_FD int fd = -1;
    WF_TRY(source->open(&fd, source, plan, index, err));
    WF_TRY(wf_make_folders(draft, 0700, err));
    uint64_t tar_size;
    WF_TRY(wf_layer_unpack(&tar_size, tree, fd, wf_value_text(wf_value_at(plan->diff_ids, index)), draft,
                           store, err));
    WF_TRY(store_draft(store, draft, folder, tar_size, err));
    wf_image_store_try(store, name, F_UNLCK);
    return WF_OK;
}

int wf_plan_install(const wf_image_plan *plan, wf_image_store *store, wf_image_source *source, wf_error *err)
{
    size_t count = wf_value_count(plan->names);
    bool *missing = WF_NEW_ARRAY(store->arena, bool, count + 1);
    if (!missing)
        return wf_fail_memory(err);
    WF_TRY(hold_config(plan, store, err));
    WF_TRY(claim_layers(missing, plan, store, err));
    if (source->expect)
        WF_TRY(source->expect(source, plan, missing, err));
    wf_layer_tree tree = {0};
    int status = WF_OK;
    for (size_t i = 0; i < count && status == WF_OK; i++)
        if (missing[i] && add_layer(&tree, plan, i, store, source, err) < 0)
            status = wf_wrap(err, "layer %zu of %zu", i + 1, count);
    wf_arena_free(&tree.arena);
    return status;
}

int wf_plan_name(const wf_image_plan *plan, const wf_image_store *store, const char *name, const char *wanted,
                 wf_error *err)
{
    wf_arena *arena = store->arena;
    double size = 0;
    WF_EACH(layer, plan->names) {
        const char *folder = wf_image_store_path(store, "layers", wf_value_text(layer->value));
        const wf_value *label;
        if (wf_json_load(&label, arena, wf_path_join(arena, folder, "label.json"), err) == 0)
            size += wf_number_at(label, "size");
    }
    wf_value *record = wf_object(arena);
    wf_set_text(arena, record, "name", name);
    wf_set_text(arena, record, "id", plan->id);
    wf_set_text(arena, record, "digest", plan->digest);
    wf_set_text(arena, record, "platform", *plan->platform ? plan->platform : wanted);
    wf_set_number(arena, record, "size", size);
    wf_set_number(arena, record, "stored", (double)wf_wall_time());
    return wf_image_store_save_name(store, record, wanted, err);
}

#include "image/layer_owners.h"

#include "image/layer_tree.h"
#include "process/subids.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PLAIN "root"
#define CHANGING "changing" /* a whole tree, with any owners */
#define IDLE ".idle"      /* ends the name of a tree whose folders are this user's, and whose files are not */
#define PARTIAL "partial" /* a part of a tree, which is being copied or removed */

/* One layer, and an opening of its store through which the layer is locked against other changes. */
typedef struct changer {
    const wf_image_store *store;
    const char *folder;
    wf_error *err;
} changer;

const char *wf_layer_tree_name(wf_arena *arena, const char *id_map)
{
    if (!id_map)
        return PLAIN;
    return wf_format(arena, PLAIN "-%.16s", wf_digest_name(arena, id_map));
}

/* Gives the key of one of a layer's trees. That of CHANGING is write-locked for any change to the trees. */
static const char *key_of(wf_arena *arena, const char *folder, const char *tree)
{
    return wf_digest_name(arena, wf_path_join(arena, wf_path_name(folder), tree));
}

static const char *path_of(const changer *self, const char *name)
{
    return wf_path_join(self->store->arena, self->folder, name);
}

static bool map_id(uint32_t *out, const char *id_map, uint32_t id)
{
    for (char *rest = (char *)id_map;;) {
        uint64_t inside = strtoull(rest, &rest, 10);
        uint64_t outside = strtoull(rest, &rest, 10);
        uint64_t count = strtoull(rest, &rest, 10);
        if (!count)
            return false;
        if (id >= inside && id - inside < count) {
            *out = (uint32_t)(outside + id - inside);
            return true;
        }
    }
}

void wf_owners_add(wf_buf *list, const char *id_map, uint32_t uid, uint32_t gid, uint32_t mode, wf_span path)
{
    uint32_t user = 0;
    uint32_t group = 0;
    if (id_map && !(map_id(&user, id_map, uid) && map_id(&group, id_map, gid))) {
        map_id(&user, id_map, 0);
        group = user;
    }
    wf_buf_printf(list, "%u %u %o ", user, group, mode);
    wf_buf_add(list, path.ptr, path.len);
    wf_buf_putc(list, '\0');
}

static const wf_value *list_trees(const changer *self)
{
    wf_arena *arena = self->store->arena;
    wf_value *trees = wf_array(arena);
    const wf_value *names = wf_names_in(arena, self->folder);
    WF_EACH(name, names)
        if (wf_starts_with(wf_value_text(name->value), PLAIN))
            wf_push(arena, trees, name->value);
    return trees;
}

static int rename_tree(const changer *self, const char *from, const char *to)
{
    if (rename(path_of(self, from), path_of(self, to)) < 0)
        return wf_fail_errno(self->err, "rename %s", path_of(self, from));
    return WF_OK;
}

/* Renames a tree unless it is in use, and sets whether it did. */
static int take_if_unused(bool *taken, const changer *self, const char *tree, const char *to)
{
    const char *key = key_of(self->store->arena, self->folder, tree);
    WF_TRY(wf_arena_check(self->store->arena, self->err));
    *taken = wf_image_store_try(self->store, key, F_WRLCK);
    if (!*taken)
        return WF_OK;
    int status = rename_tree(self, tree, to);
    wf_image_store_try(self->store, key, F_UNLCK);
    return status;
}

/* Makes the tree CHANGING, unless a killed process has left it. */
static int take_or_copy(const changer *self)
{
    const wf_value *trees = list_trees(self);
    bool taken = wf_exists(path_of(self, CHANGING));
    WF_EACH(tree, trees)
        if (!taken)
            WF_TRY(take_if_unused(&taken, self, wf_value_text(tree->value), CHANGING));
    WF_TRY(wf_arena_check(self->store->arena, self->err));
    if (taken)
        return WF_OK;
    if (!wf_value_count(trees))
        return wf_fail(self->err, WF_EINVAL, "its files are missing; remove the image and get it again");
    WF_TRY(wf_remove_owned(path_of(self, PARTIAL), self->err));
    WF_TRY(wf_copy_owned(path_of(self, wf_value_text(wf_value_at(trees, 0))), path_of(self, PARTIAL),
                         self->store->locks, self->store->images->stop, self->err));
    return rename_tree(self, PARTIAL, CHANGING);
}

/* Sets the owner and mode of every file in CHANGING, or only of its folders, whatever they are now. */
static int change_owners(const changer *self, const char *id_map, bool only_folders)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_BUF wf_buf list = {0};
    WF_TRY(wf_read_file(&text, path_of(self, "entries"), SIZE_MAX, self->err));
    wf_owners_add(&list, id_map, 0, 0, 0755, wf_span_of("."));
    for (wf_span rest = {wf_buf_text(&text), text.len}; rest.len;) {
        wf_layer_entry_info info;
        wf_span path;
        WF_TRY(wf_layer_entry_read(&info, &path, &rest, self->err));
        if (!only_folders || info.kind == WF_ENTRY_FOLDER || info.kind == WF_ENTRY_OPAQUE)
            wf_owners_add(&list, id_map, info.uid, info.gid, info.mode, path);
    }
    return wf_set_owners(path_of(self, CHANGING), &list, path_of(self, CHANGING ".owners"),
                         self->store->locks, self->err);
}

/* Removes the marks which say that wf_layer_own has been applied to the tree PLAIN. */
static int forget_owning(const changer *self)
{
    const wf_value *names = wf_names_in(self->store->arena, self->folder);
    WF_EACH(name, names)
        if (wf_starts_with(wf_value_text(name->value), "owned-"))
            WF_TRY(wf_remove_tree(AT_FDCWD, path_of(self, wf_value_text(name->value)), self->err));
    return wf_arena_check(self->store->arena, self->err);
}

static int make_tree(const changer *self, const char *id_map)
{
    wf_arena *arena = self->store->arena;
    const char *tree = wf_layer_tree_name(arena, id_map);
    WF_TRY(wf_image_store_lock(self->store, key_of(arena, self->folder, CHANGING), F_WRLCK, self->err));
    if (wf_exists(path_of(self, tree)))
        return WF_OK;
    bool was_idle = rename(path_of(self, wf_format(arena, "%s" IDLE, tree)), path_of(self, CHANGING)) == 0;
    WF_TRY(take_or_copy(self));
    WF_TRY(change_owners(self, id_map, was_idle));
    if (!id_map)
        WF_TRY(forget_owning(self));
    return rename_tree(self, CHANGING, tree);
}

int wf_layer_use(const char *folder, const wf_layer_reader *reader, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *tree = wf_layer_tree_name(&arena, reader->id_map);
    const char *key = key_of(&arena, folder, tree);
    const char *path = wf_path_join(&arena, folder, tree);
    wf_images images = {.folder = wf_path_parent(&arena, wf_path_parent(&arena, folder)),
                        .stop = reader->stop};
    const wf_image_store held = {.images = &images, .arena = &arena, .locks = reader->hold};
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_image_store_lock(&held, key, F_RDLCK, err));
    if (wf_exists(path))
        return WF_OK;
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    WF_TRY(wf_image_store_open(&store, &arena, &images, WF_IMAGE_STORE_CHANGE, err));
    if (make_tree(&(changer){.store = &store, .folder = folder, .err = err}, reader->id_map) < 0)
        return wf_wrap(err, "prepare the layer %.12s", wf_path_name(folder));
    return WF_OK;
}

int wf_layer_leave(const char *folder, const char *id_map, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    wf_images images = {.folder = wf_path_parent(&arena, wf_path_parent(&arena, folder)), .stop = stop};
    const changer self = {.store = &store, .folder = folder, .err = err};
    const char *tree = wf_layer_tree_name(&arena, id_map);
    WF_TRY(wf_image_store_open(&store, &arena, &images, WF_IMAGE_STORE_CHANGE, err));
    WF_TRY(wf_image_store_lock(&store, key_of(&arena, folder, CHANGING), F_WRLCK, err));
    bool taken;
    WF_TRY(take_if_unused(&taken, &self, tree, CHANGING));
    if (!taken)
        return WF_OK;
    WF_TRY(change_owners(&self, NULL, true));
    return rename_tree(&self, CHANGING, wf_format(&arena, "%s" IDLE, tree));
}

int wf_image_use(const wf_image *image, const char *id_map, const wf_stop *stop, wf_error *err)
{
    wf_layer_reader reader = {.id_map = id_map, .hold = image->hold, .stop = stop};
    WF_EACH(layer, image->layers)
        WF_TRY(wf_layer_use(wf_value_text(layer->value), &reader, err));
    return WF_OK;
}

static int remove_partial(uint64_t *freed, const changer *self)
{
    const char *path = path_of(self, PARTIAL);
    uint64_t size = wf_tree_size(AT_FDCWD, path);
    WF_TRY(wf_remove_owned(path, self->err));
    *freed += size;
    return WF_OK;
}

static int remove_copies(uint64_t *freed, const changer *self)
{
    const wf_value *trees = list_trees(self);
    size_t left = wf_value_count(trees);
    WF_TRY(remove_partial(freed, self));
    if (left && rename(path_of(self, CHANGING), path_of(self, PARTIAL)) == 0)
        WF_TRY(remove_partial(freed, self));
    /* PLAIN comes first, and goes last. */
    for (size_t i = left; i-- && left > 1;) {
        bool taken;
        WF_TRY(take_if_unused(&taken, self, wf_value_text(wf_value_at(trees, i)), PARTIAL));
        if (!taken)
            continue;
        left--;
        WF_TRY(remove_partial(freed, self));
    }
    return WF_OK;
}

int wf_layer_remove_copies(uint64_t *freed, const wf_image_store *store, const char *name, wf_error *err)
{
    changer self = {.store = store, .folder = wf_image_store_path(store, "layers", name), .err = err};
    const char *key = key_of(store->arena, self.folder, CHANGING);
    WF_TRY(wf_arena_check(store->arena, err));
    if (!wf_image_store_try(store, key, F_WRLCK))
        return WF_OK;
    int status = remove_copies(freed, &self);
    wf_image_store_try(store, key, F_UNLCK);
    return status;
}

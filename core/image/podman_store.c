#include "image/podman_store.h"

#include "base/json.h"
#include "image/layer_owners.h"
#include "image/podman_files.h"
#include "process/subids.h"

#include <stdlib.h>
#include <unistd.h>

/* In the store's folder, for wf_podman_store_resume: the ids of the images that have been lent. */
#define LENT "lent.json"

enum { LEAVE_LIMIT_MS = 60000 };

struct wf_podman_store {
    pthread_mutex_t lock;
    wf_arena arena;
    wf_podman_store_spec spec;
    wf_value *images;  /* podman's entries, by id */
    wf_value *layers;  /* the same */
    wf_value *names;   /* name -> the id that it leads to, or null */
    wf_value *shown;   /* id -> whether the image is listed */
    wf_value *holds;   /* the id of each image that is lent -> a descriptor */
    wf_value *folders; /* of the layers that are lent, as keys */
    const wf_value *lent_before;
};

static wf_value *entry_of(const wf_podman_store *self, const char *id)
{
    return (wf_value *)wf_value_get(self->images, id);
}

static int add_image(wf_podman_store *self, const wf_image_store *store, const char *id, double size,
                     wf_error *err)
{
    wf_value *entry;
    const wf_value *stand_in;
    if (entry_of(self, id))
        return WF_OK;
    WF_TRY(wf_podman_files_add_image(&entry, &stand_in, &self->arena, &self->spec, store, id, size, err));
    wf_set(&self->arena, self->layers, wf_text_at(stand_in, "id"), stand_in);
    wf_set(&self->arena, self->images, wf_strdup(&self->arena, id), entry);
    return wf_arena_check(&self->arena, err);
}

static void set_shown(wf_podman_store *self, const char *id, bool is_shown)
{
    wf_set(&self->arena, self->shown, wf_strdup(&self->arena, id), wf_bool(is_shown));
}

/* Makes a full name lead to an image. */
static void set_name(wf_podman_store *self, const char *name, const char *id)
{
    wf_set_text(&self->arena, self->names, wf_strdup(&self->arena, name), wf_strdup(&self->arena, id));
}

static void add_digest(wf_podman_store *self, const char *id, const char *digest)
{
    if (wf_is_digest(digest))
        wf_podman_files_add_digest(&self->arena, entry_of(self, id), digest);
}

/* The layers go first, so that podman never reads of an image whose layers it cannot find. */
static int write_lists(wf_podman_store *self, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_TRY(wf_arena_check(&self->arena, err));
    wf_value *images = wf_map(&arena);
    wf_value *lent = wf_array(&arena);
    WF_EACH(image, self->images) {
        if (!wf_flag_at(self->shown, image->key))
            continue;
        wf_value *entry = wf_object_clone(&arena, image->value);
        wf_set(&arena, entry, "names", wf_array(&arena));
        wf_set(&arena, images, image->key, entry);
    }
    WF_EACH(name, self->names) {
        const wf_value *entry = wf_value_get(images, wf_text_at(self->names, name->key));
        wf_push(&arena, (wf_value *)wf_value_get(entry, "names"), wf_string(&arena, name->key));
    }
    WF_EACH(id, self->lent_before)
        if (!wf_find(self->holds, wf_to_text(&arena, id->value)))
            wf_push(&arena, lent, id->value);
    WF_EACH(hold, self->holds)
        wf_push(&arena, lent, wf_string(&arena, hold->key));
    const char *path = wf_path_join(&arena, self->spec.folder, LENT);
    WF_TRY(wf_arena_check(&arena, err));
    WF_TRY(wf_json_save(path, lent, err));
    WF_TRY(wf_podman_files_list(&self->spec, "layers", self->layers, err));
    WF_TRY(wf_podman_files_list(&self->spec, "images", images, err));
    return WF_OK;
}

/* Lists a record's image, unless that is damaged or has just been removed. Of the images that one name has,
 * the one that wf_image_get gives for this machine wins, and the others are not shown. */
static int list_record(wf_podman_store *self, const wf_image_store *store, const wf_value *record,
                       const char *platform, wf_error *err)
{
    const char *id = wf_text_at(record, "id");
    const char *name = wf_text_at(record, "name");
    int status = add_image(self, store, id, wf_number_at(record, "size"), err);
    if (status == WF_ENOTFOUND || status == WF_EINVAL)
        return WF_OK;
    WF_TRY(status);
    add_digest(self, id, wf_get_text(record, "digest"));
    if (wf_is_digest(name)) {
        set_shown(self, id, true);
        return WF_OK;
    }
    if (wf_find(self->names, name)) {
        const wf_value *own = wf_image_store_find_name(store, name, platform);
        bool wins =
            own ? wf_streq(wf_get_text(own, "id"), id) : wf_streq(wf_get_text(record, "platform"), platform);
        if (!wins)
            return WF_OK;
    }
    set_name(self, name, id);
    return WF_OK;
}

static int list_all(wf_podman_store *self, const wf_images *images, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    const wf_value *records;
    const char *platform;
    wf_error absent;
    if (wf_json_load(&self->lent_before, &self->arena, wf_path_join(&arena, self->spec.folder, LENT),
                     &absent) < 0)
        self->lent_before = NULL;
    WF_TRY(wf_podman_files_start(&self->spec, err));
    WF_TRY(wf_platform_parse(&platform, &arena, NULL, err));
    WF_TRY(wf_image_store_open(&store, &arena, images, WF_IMAGE_STORE_CREATE, err));
    WF_TRY(wf_image_store_names(&records, &store, err));
    WF_EACH(record, records)
        if (wf_get_text(record->value, "id"))
            WF_TRY(list_record(self, &store, record->value, platform, err));
    WF_EACH(name, self->names)
        set_shown(self, wf_value_text(name->value), true);
    WF_TRY(wf_arena_check(&arena, err));
    return write_lists(self, err);
}

int wf_podman_store_open(wf_podman_store **out, const wf_images *images, const wf_podman_store_spec *spec,
                         wf_error *err)
{
    wf_podman_store *self = malloc(sizeof *self);
    if (!self)
        return wf_fail_memory(err);
    *self = (wf_podman_store){.lock = PTHREAD_MUTEX_INITIALIZER};
    wf_arena *arena = &self->arena;
    self->spec = (wf_podman_store_spec){.folder = wf_strdup(arena, spec->folder),
                                        .layers = wf_strdup(arena, spec->layers),
                                        .carried_layers = wf_strdup(arena, spec->carried_layers),
                                        .id_map = wf_strdup(arena, spec->id_map)};
    self->images = wf_map(arena);
    self->layers = wf_map(arena);
    self->names = wf_map(arena);
    self->shown = wf_map(arena);
    self->holds = wf_map(arena);
    self->folders = wf_map(arena);
    int status = wf_arena_check(arena, err);
    if (status == WF_OK)
        status = list_all(self, images, err);
    if (status < 0) {
        wf_podman_store_close(self);
        return wf_wrap(err, "list the stored images for the engine");
    }
    *out = self;
    return WF_OK;
}

static int keep_hold(wf_podman_store *self, const wf_image *image, wf_error *err)
{
    WF_AUTO_FD int fd = fcntl(image->hold, F_DUPFD_CLOEXEC, 3);
    if (fd < 0)
        return wf_fail_errno(err, "hold the image %s", image->id);
    const char *id = wf_strdup(&self->arena, image->id);
    const wf_value *number = wf_number(&self->arena, fd);
    if (self->arena.failed || !wf_set(&self->arena, self->holds, id, number))
        return wf_fail_memory(err);
    wf_take_fd(&fd);
    return WF_OK;
}

/* Gives an image's entry its real layers, with the sizes and digests that the store has by now. */
static int link_image(wf_podman_store *self, const wf_images *images, const wf_image *image, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_IMAGE_STORE wf_image_store store = {0};
    size_t count = wf_value_count(image->layers);
    const char *top = count ? wf_value_text(wf_value_at(image->layers, count - 1)) : "";
    wf_images source = {.folder = images->folder, .stop = images->stop};
    const char *seen = self->spec.layers;
    if (images->carried && wf_path_within(images->carried, top)) {
        source.folder = images->carried;
        seen = self->spec.carried_layers;
    }
    if (!seen)
        return wf_fail(err, WF_EINVAL, "the engine cannot see the images of a bundle");
    const wf_value *records;
    WF_TRY(wf_image_store_open(&store, &arena, &source, WF_IMAGE_STORE_READ, err));
    WF_TRY(wf_image_store_names(&records, &store, err));
    WF_TRY(add_image(self, &store, image->id, 0, err));
    WF_EACH(record, records)
        if (wf_streq(wf_get_text(record->value, "id"), image->id))
            add_digest(self, image->id, wf_get_text(record->value, "digest"));
    const char *top_id;
    WF_TRY(wf_podman_files_add_layers(&top_id, self->layers, &self->arena, &self->spec, &store, image->id,
                                      seen, err));
    if (!wf_find(self->holds, image->id))
        WF_TRY(keep_hold(self, image, err));
    wf_set_text(&self->arena, entry_of(self, image->id), "layer", top_id ? top_id : "");
    return WF_OK;
}

static int lend_locked(wf_podman_store *self, const wf_images *images, const wf_image *image,
                       const wf_image_name *name, wf_error *err)
{
    WF_TRY(link_image(self, images, image, err));
    WF_EACH(layer, image->layers)
        wf_set(&self->arena, self->folders, wf_strdup(&self->arena, wf_value_text(layer->value)), NULL);
    set_shown(self, image->id, true);
    if (name->registry)
        set_name(self, name->name, image->id);
    if (name->pinned)
        add_digest(self, image->id, name->version);
    return write_lists(self, err);
}

int wf_podman_store_lend(wf_podman_store *store, const wf_images *images, const wf_image *image,
                         const char *name, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_image_name full = {0};
    if (name)
        WF_TRY(wf_image_name_parse(&full, &arena, name, err));
    WF_TRY(wf_image_use(image, store->spec.id_map, images->stop, err));
    pthread_mutex_lock(&store->lock);
    int status = lend_locked(store, images, image, &full, err);
    pthread_mutex_unlock(&store->lock);
    return status;
}

int wf_podman_store_unlist(wf_podman_store *store, const char *name_or_id, wf_error *err)
{
    pthread_mutex_lock(&store->lock);
    WF_EACH(name, store->names)
        if (wf_streq(name->key, name_or_id) || wf_streq(wf_get_text(store->names, name->key), name_or_id))
            wf_set(&store->arena, store->names, name->key, NULL);
    set_shown(store, name_or_id, false);
    int status = write_lists(store, err);
    pthread_mutex_unlock(&store->lock);
    return status;
}

int wf_podman_store_resume(wf_podman_store *store, const wf_images *images, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_EACH(id, store->lent_before) {
        wf_image image = {.hold = -1};
        wf_image_options options = {.reference = wf_to_text(&arena, id->value), .pull = WF_PULL_NEVER};
        int status = wf_image_get(&image, &arena, images, &options, err);
        if (status == WF_OK)
            status = wf_podman_store_lend(store, images, &image, NULL, err);
        wf_close(&image.hold);
        WF_TRY(status);
    }
    return WF_OK;
}

/* Leaves no folder to a subordinate id, as far as that can be done. One that stays so is only harder to
 * remove. */
static void give_folders_back(wf_podman_store *self)
{
    wf_stop limit = {.reason = WF_TIMED_OUT, .time = wf_now() + LEAVE_LIMIT_MS};
    wf_error ignored;
    WF_EACH(folder, self->folders)
        if (wf_layer_leave(folder->key, self->spec.id_map, &limit, &ignored) == WF_ESTOPPED)
            break;
    const char *links = wf_path_join(&self->arena, self->spec.folder, "overlay");
    if (self->arena.failed || wf_remove_owned(links, &ignored) < 0)
        return;
}

void wf_podman_store_close(wf_podman_store *store)
{
    if (!store)
        return;
    WF_EACH(hold, store->holds)
        close((int)wf_value_number(hold->value));
    if (store->spec.id_map && geteuid() != 0)
        give_folders_back(store);
    wf_arena_free(&store->arena);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

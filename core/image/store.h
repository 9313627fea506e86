/* store.h: the folder of images, its locks and its names. docs/images.md gives the layout.
 *
 * An image's configuration is written before its layers and its name after them. A configuration stays while
 * it has a name or someone holds it, and a layer while a configuration lists it. */
#pragma once

#include "base/file.h"
#include "image/images.h"
#include "image/reference.h"

enum { WF_IMAGES_FORMAT = 1 };

/* The key that is read-locked to add a name or a configuration, and write-locked to collect. The others are
 * an image's id (read: it is held), a layer's (write: it is being made) and a scratch folder's name. */
#define WF_IMAGE_STORE_CATALOGUE "0"

/* One opening of the store. Its locks last until it is closed, and keep out other openings, in this process
 * too. */
typedef struct wf_image_store {
    const wf_images *images;
    wf_arena *arena;
    int locks;
    const char *scratch; /* NULL until wf_image_store_scratch */
} wf_image_store;

#define WF_AUTO_IMAGE_STORE __attribute__((cleanup(wf_image_store_close)))

typedef enum wf_image_store_access {
    WF_IMAGE_STORE_READ,
    WF_IMAGE_STORE_CHANGE,
    WF_IMAGE_STORE_CREATE
} wf_image_store_access;

/* Opens the store. Unless it may create one, a store that does not exist is WF_ENOTFOUND. */
WF_MUST_USE int wf_image_store_open(wf_image_store *out, wf_arena *arena, const wf_images *images,
                                    wf_image_store_access access, wf_error *err);
/* Removes the scratch folder and drops the locks. Accepts a zeroed store. */
void wf_image_store_close(wf_image_store *store);
/* Makes store->scratch, a folder that is removed when the store is closed. */
WF_MUST_USE int wf_image_store_scratch(wf_image_store *store, wf_error *err);

/* Gives the path of `name` in the folder `kind`: "names", "configs", "layers" or "tmp". A NULL name gives
 * that folder. */
const char *wf_image_store_path(const wf_image_store *store, const char *kind, const char *name);
const char *wf_image_store_config_path(const wf_image_store *store, const char *id);

/* Locks or unlocks a key without waiting. `key` is hexadecimal, and `type` is F_RDLCK, F_WRLCK or F_UNLCK. */
bool wf_image_store_try(const wf_image_store *store, const char *key, short type);
/* Waits until wf_image_store_try succeeds. */
WF_MUST_USE int wf_image_store_lock(const wf_image_store *store, const char *key, short type, wf_error *err);

/* Files a record as wf_image_list gives them, to be found by its name and the platform `wanted`. */
WF_MUST_USE int wf_image_store_save_name(const wf_image_store *store, const wf_value *record,
                                         const char *wanted, wf_error *err);
/* Finds the record of a name for the platform `wanted`, or returns NULL. */
const wf_value *wf_image_store_find_name(const wf_image_store *store, const char *name, const char *wanted);
/* Maps the path of every record to the record. A file that is no record has null. */
WF_MUST_USE int wf_image_store_names(const wf_value **out, const wf_image_store *store, wf_error *err);

/* Reads a stored configuration, and gives the names of its layers' folders, lowest first. */
WF_MUST_USE int wf_image_store_read_config(const wf_value **config, const wf_value **layers,
                                           const wf_image_store *store, const char *id, wf_error *err);
/* Names a configuration's layers. Each name depends on the layers below, as what is unpacked does. */
WF_MUST_USE int wf_layer_names(const wf_value **out, wf_arena *arena, const wf_value *config, wf_error *err);

/* Collects unless the work is being stopped, and only warns if that fails. */
void wf_images_tidy(const wf_images *images);
/* Closes the store, and tidies it if anything was written: a failure leaves layers that have no name. */
void wf_image_store_finish(wf_image_store *store);

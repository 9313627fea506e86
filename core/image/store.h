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
#define WF_SHELF_CATALOGUE "0"

/* One visit to the store. Its locks last until it is closed, and keep out other visits, in this process too.
 */
typedef struct wf_shelf {
    const wf_images *images;
    wf_arena *arena;
    int locks;
    const char *scratch; /* NULL until wf_shelf_scratch */
} wf_shelf;

#define WF_AUTO_SHELF __attribute__((cleanup(wf_shelf_close)))

typedef enum wf_shelf_access { WF_SHELF_READ, WF_SHELF_CHANGE, WF_SHELF_CREATE } wf_shelf_access;

/* Unless it may create one, a store that does not exist is WF_ENOTFOUND. */
WF_MUST_USE int wf_shelf_open(wf_shelf *out, wf_arena *arena, const wf_images *images, wf_shelf_access access,
                              wf_error *err);
/* Accepts a zeroed one. */
void wf_shelf_close(wf_shelf *shelf);
/* Makes shelf->scratch, a folder that goes with the visit. */
WF_MUST_USE int wf_shelf_scratch(wf_shelf *shelf, wf_error *err);

/* `kind` is "names", "configs", "layers" or "tmp"; a NULL name gives that folder. */
const char *wf_shelf_path(const wf_shelf *shelf, const char *kind, const char *name);
const char *wf_shelf_config_path(const wf_shelf *shelf, const char *id);

/* `key` is hexadecimal, and `type` is F_RDLCK, F_WRLCK or F_UNLCK. The first one does not wait. */
bool wf_shelf_try(const wf_shelf *shelf, const char *key, short type);
WF_MUST_USE int wf_shelf_lock(const wf_shelf *shelf, const char *key, short type, wf_error *err);

/* Files a record as wf_image_list gives them, to be found by its name and the platform `wanted`. */
WF_MUST_USE int wf_shelf_save_name(const wf_shelf *shelf, const wf_value *record, const char *wanted,
                                   wf_error *err);
/* NULL if there is none. */
const wf_value *wf_shelf_find_name(const wf_shelf *shelf, const char *name, const char *wanted);
/* Every record by its path. A file that is no record has null. */
WF_MUST_USE int wf_shelf_names(const wf_value **out, const wf_shelf *shelf, wf_error *err);

/* Reads a stored configuration, and gives the names of its layers' folders, lowest first. */
WF_MUST_USE int wf_shelf_read_config(const wf_value **config, const wf_value **layers, const wf_shelf *shelf,
                                     const char *id, wf_error *err);
/* The names for a configuration's layers. Each depends on those below it, as what is unpacked does. */
WF_MUST_USE int wf_layer_names(const wf_value **out, wf_arena *arena, const wf_value *config, wf_error *err);

/* Collects unless the work is being stopped, and only warns if that fails. */
void wf_images_tidy(const wf_images *images);
/* Closes a visit, and tidies if it has written anything: a failure leaves layers that have no name. */
void wf_shelf_finish(wf_shelf *shelf);

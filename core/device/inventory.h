/* inventory.h: which devices this process may lease, and the variables that go with them. Any thread. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

typedef struct wf_inventory {
    pthread_mutex_t lock;
    wf_arena arena;
    const wf_value *env;      /* the user's */
    const wf_value *declared; /* kind -> {ids, env, files, cdi} */
    wf_value *known;          /* kind -> ids, once looked for */
    wf_value *found;          /* kind -> devices, if they were discovered */
} wf_inventory;

/* Some devices of one kind. */
typedef struct wf_device_set {
    const char *kind;
    const char *within; /* the lease that they are held by, or "" */
    const wf_value *ids;
} wf_device_set;

/* Fails unless the kind can be part of a variable's name, and the ids (may be NULL) can stand in a list. */
WF_MUST_USE int wf_check_devices(const char *kind, const wf_value *ids, wf_error *err);
wf_value *wf_split_device_ids(wf_arena *arena, const char *list);

const char *wf_inventory_folder(const wf_inventory *inventory);
/* The lease of the job that started this process, else what is declared, else what is found. */
WF_MUST_USE int wf_inventory_devices(wf_device_set *out, wf_inventory *inventory, const char *kind,
                                     const wf_stop *stop, wf_error *err);
/* The model of a device in a stock, if it was discovered; otherwise NULL. */
const char *wf_inventory_name(wf_inventory *inventory, const char *kind, const char *id);
/* The variables of a process that is to use just these devices. */
wf_value *wf_inventory_bind(wf_arena *arena, const wf_inventory *inventory, const wf_device_set *held);
/* Adds to `env` what makes a process take these ids, with commas between, as all that it has of the kind. */
void wf_inventory_enclose(wf_value *env, wf_arena *arena, const char *kind, const char *within,
                          const char *ids);
/* The files that are declared for them. An id that is an absolute path is one too. */
const wf_value *wf_inventory_files(wf_arena *arena, const wf_inventory *inventory, const wf_device_set *held);

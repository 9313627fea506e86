/* inventory.h: the main header of core/device, which finds accelerators and shares them out between jobs.
 *
 * A device has a kind, such as "cuda", and an id. The inventory is the devices that this process may lease. A
 * lease is the exclusive use of some of them, across all wfrun processes on a machine. A mask is a vendor's
 * variable that hides devices, such as CUDA_VISIBLE_DEVICES. To bind a process is to set the variables that
 * confine it to its leased devices.
 *
 *   inventory.h  the inventory, and the variables and files of a lease. Any thread
 *   lease.h      the queue of leases
 *   vendors.h    what differs by vendor: discover.c, masks.c, variables.c and files.c
 *   probe.h      reads /sys and asks nvidia-smi
 *   usage.h      how busy devices are */
#pragma once

#include "base/stop.h"
#include "base/value.h"

/* The devices that this process may lease. Each kind is looked for once, when it is first asked for. */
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

/* Gives the folder of leases. */
const char *wf_inventory_folder(const wf_inventory *inventory);
/* Gives the devices of a kind: those leased to the job that started this process, else those declared, else
 * those found. */
WF_MUST_USE int wf_inventory_devices(wf_device_set *out, wf_inventory *inventory, const char *kind,
                                     const wf_stop *stop, wf_error *err);
/* Gives the model of a device, if it was discovered; otherwise NULL. */
const char *wf_inventory_name(wf_inventory *inventory, const char *kind, const char *id);
/* Gives the variables of a process that is to use just the devices `held`. */
wf_value *wf_inventory_bind(wf_arena *arena, const wf_inventory *inventory, const wf_device_set *held);
/* Adds to `env` what makes a process take these ids, with commas between, as all that it has of the kind. */
void wf_inventory_enclose(wf_value *env, wf_arena *arena, const char *kind, const char *within,
                          const char *ids);
/* Lists the files that are declared for the devices `held`. An id that is an absolute path is one too. */
const wf_value *wf_inventory_files(wf_arena *arena, const wf_inventory *inventory, const wf_device_set *held);

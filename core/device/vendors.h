/* vendors.h: finding each vendor's accelerators, and confining a process to some of them. Any thread. */
#pragma once

#include "base/stop.h"
#include "base/value.h"

#define WF_VENDOR_KINDS "cuda rocm xpu tpu"

/* Where to look for devices. */
typedef struct wf_machine {
    const char *root;    /* "" for the real machine; tests lay out sys/, proc/ and dev/ in a folder */
    const wf_value *env; /* the user's environment: PATH and the masks */
    const wf_stop *stop;
} wf_machine;

/* Finds the devices of `kind` that the machine has and the user's masks leave. *out is an array of objects
 * {id, name}, empty for none or for an unknown kind. An id has no commas and suits the vendor's variable. It
 * names the same device in every process on the host, whatever its masks, so leases can be keyed by it. */
WF_MUST_USE int wf_devices_discover(const wf_value **out, wf_arena *arena, const char *kind,
                                    const wf_machine *machine, wf_error *err);
/* Finds all devices of a kind that needs no tool, whatever the user's masks. Besides {id, name}, a device may
 * have `files`, its own under /dev; `folder`, its own under /sys; and `sleep`, the attribute there that
 * counts its idle time. */
const wf_value *wf_devices_all(wf_arena *arena, const char *kind, const wf_machine *machine);
/* Finds the device at an index, or the only one whose UUID starts with `entry`; otherwise NULL. */
const wf_value *wf_device_named(const wf_value *devices, const char *entry);
/* Gives the user's outermost mask for the kind; NULL if it hides nothing. */
const char *wf_devices_mask(const char *kind, const wf_value *env);
/* Sets in the map `env` the variables that bind a process to exactly `ids`, an array of strings that were
 * discovered or declared. Overrides the masks in `user_env` that would count inside the binding or contradict
 * it. Sets nothing for other kinds. */
void wf_devices_bind(wf_value *env, wf_arena *arena, const char *kind, const wf_value *ids,
                     const wf_value *user_env);

/* Returns whether the ids are numbers, which a runtime counts among the devices that it can open. */
bool wf_ids_are_positions(const wf_value *ids);
/* Lists the device files that a process needs for these ids. For positions, that is those of the
 * whole kind. */
const wf_value *wf_devices_files(wf_arena *arena, const char *kind, const wf_value *ids,
                                 const wf_machine *machine);
/* Lists the libraries and tools that must match the kernel's driver, so that no image can bring its own. */
const wf_value *wf_devices_driver(wf_arena *arena, const char *kind, const wf_machine *machine);
/* Gives the vendor's name for the kind in CDI specs, or NULL. */
const char *wf_devices_cdi_kind(const char *kind);

/* Returns whether `entry` is one of the comma-separated entries of `mask`. */
bool wf_device_mask_lists(const char *mask, const char *entry);

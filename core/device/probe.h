/* probe.h: what discovery, device files and samples all ask of the machine. Any thread. */
#pragma once

#include "device/vendors.h"

/* Reads an attribute in /sys or /proc, trimmed. Gives "" if it cannot be read: in a container, the kernel
 * refuses those of other containers' devices. */
const char *wf_attribute(wf_arena *arena, const char *folder, const char *name);
/* Reads a PCI device's numeric attribute, such as "vendor". Gives 0 if it has none. */
uint64_t wf_pci_number(wf_arena *arena, const char *folder, const char *name);
/* Lists the folders of one vendor's PCI devices, by address. */
const wf_value *wf_pci_folders(wf_arena *arena, const wf_machine *machine, uint64_t vendor);
/* Finds the first name in the folder that starts with `prefix`, or returns NULL. */
const char *wf_first_named(wf_arena *arena, const char *folder, const char *prefix);
/* Queries nvidia-smi. *rows has an array of trimmed strings for each GPU: its index, then the comma-separated
 * `fields`. It is empty if there is no nvidia-smi or no GPU. */
WF_MUST_USE int wf_ask_nvidia_smi(const wf_value **rows, wf_arena *arena, const char *fields,
                                  const wf_machine *machine, wf_error *err);

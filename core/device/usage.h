/* usage.h: how busy devices are. One thread at a time. */
#pragma once

#include "device/vendors.h"

/* What is remembered between readings. Set the machine and zero the rest; free the arena at the end. */
typedef struct wf_device_usage {
    wf_machine machine;
    wf_arena arena;
    wf_value *found; /* kind -> its devices, with what was last read of each */
} wf_device_usage;

/* Adds {kind, id, busy_percent, memory} to `out` for each id, without the figures that cannot be had. They
 * are the device's, whoever uses it. `now` is in milliseconds: some loads are the change since the last
 * reading. */
void wf_device_usage_read(wf_value *out, wf_arena *arena, wf_device_usage *usage, const char *kind,
                          const wf_value *ids, int64_t now);

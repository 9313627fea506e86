#include "device/usage.h"

#include "device/probe.h"

#include <math.h>

static void set_figure(wf_arena *arena, wf_value *reading, const char *key, const char *text, double unit)
{
    double number;
    if (wf_parse_decimal(wf_span_of(text), &number))
        wf_set_number(arena, reading, key, number * unit);
}

static void read_cuda(wf_arena *arena, wf_value *reading, const wf_value *rows)
{
    enum { INDEX, UUID, BUSY, MEBIBYTES };
    const char *id = wf_text_at(reading, "id");
    WF_EACH(row, rows) {
        if (!wf_streq(wf_value_text(wf_value_at(row->value, INDEX)), id) &&
            !wf_starts_with(wf_value_text(wf_value_at(row->value, UUID)), id))
            continue;
        set_figure(arena, reading, "busy_percent", wf_value_text(wf_value_at(row->value, BUSY)), 1);
        set_figure(arena, reading, "memory", wf_value_text(wf_value_at(row->value, MEBIBYTES)), 1 << 20);
    }
}

/* Works out an Intel tile's load from how long it has slept, which is all that its drivers show. */
static void read_sleep(wf_arena *arena, wf_value *reading, wf_device_usage *usage, wf_value *device,
                       int64_t now)
{
    double slept;
    const char *text = wf_attribute(arena, wf_text_at(device, "folder"), wf_text_at(device, "sleep"));
    if (!wf_parse_decimal(wf_span_of(text), &slept))
        return;
    if (!wf_find(device, "slept")) {
        wf_set_number(&usage->arena, device, "slept", slept);
        wf_set_number(&usage->arena, device, "at", (double)now);
    }
    wf_value *before = (wf_value *)wf_value_get(device, "slept");
    wf_value *at = (wf_value *)wf_value_get(device, "at");
    if (!before || !at)
        return;
    double passed = (double)now - at->number;
    if (passed > 0 && slept >= before->number)
        wf_set_number(arena, reading, "busy_percent",
                      round(100 * WF_MAX(1 - (slept - before->number) / passed, 0)));
    before->number = slept;
    at->number = (double)now;
}

/* Finds a device by its id. Discovery opens the devices, so it is done once. Without masks, a device's
 * position is its number. */
static wf_value *find_device(wf_device_usage *usage, const char *kind, const char *id)
{
    wf_arena *arena = &usage->arena;
    if (!usage->found)
        usage->found = wf_map(arena);
    if (!wf_find(usage->found, kind))
        wf_set(arena, usage->found, wf_strdup(arena, kind), wf_devices_all(arena, kind, &usage->machine));
    return (wf_value *)wf_device_named(wf_value_get(usage->found, kind), id);
}

static void read_sysfs(wf_arena *arena, wf_value *reading, wf_device_usage *usage, int64_t now)
{
    wf_value *device = find_device(usage, wf_text_at(reading, "kind"), wf_text_at(reading, "id"));
    const char *folder = wf_get_text(device, "folder");
    if (wf_find(device, "sleep")) {
        read_sleep(arena, reading, usage, device, now);
    } else if (folder) {
        set_figure(arena, reading, "busy_percent", wf_attribute(arena, folder, "gpu_busy_percent"), 1);
        set_figure(arena, reading, "memory", wf_attribute(arena, folder, "mem_info_vram_used"), 1);
    }
}

void wf_device_usage_read(wf_value *out, wf_arena *arena, wf_device_usage *usage, const char *kind,
                          const wf_value *ids, int64_t now)
{
    const wf_value *rows = NULL;
    wf_error ignored;
    if (wf_streq(kind, "cuda") &&
        wf_ask_nvidia_smi(&rows, arena, "uuid,utilization.gpu,memory.used", &usage->machine, &ignored) < 0)
        rows = NULL;
    WF_EACH(id, ids) {
        wf_value *reading = wf_object(arena);
        wf_set_text(arena, reading, "kind", kind);
        wf_set(arena, reading, "id", id->value);
        if (wf_word_in(kind, "rocm xpu"))
            read_sysfs(arena, reading, usage, now);
        else
            read_cuda(arena, reading, rows);
        wf_push(arena, out, reading);
    }
}

/* Finds each vendor's devices, in the order and under the masks by which its runtime numbers them. */
#include "device/probe.h"

#include "base/file.h"

#include <inttypes.h>

enum { INTEL = 0x8086, GOOGLE = 0x1ae0 };

static wf_value *add_device(wf_arena *arena, wf_value *devices, const char *id, const char *name)
{
    wf_value *device = wf_object(arena);
    wf_set_text(arena, device, "id", id);
    wf_set_text(arena, device, "name", name);
    wf_push(arena, devices, device);
    return device;
}

static const char *next_index(wf_arena *arena, const wf_value *devices)
{
    return wf_format(arena, "%zu", wf_value_count(devices));
}

static bool has_file(wf_arena *arena, const wf_machine *machine, const char *path)
{
    return wf_exists(wf_format(arena, "%s%s", machine->root, path));
}

static void add_file(wf_arena *arena, wf_value *device, const char *path)
{
    if (!wf_find(device, "files"))
        wf_set(arena, device, "files", wf_array(arena));
    wf_push(arena, (wf_value *)wf_value_get(device, "files"), wf_string(arena, path));
}

/* Returns whether a GPU's render file in /dev/dri can be opened. If not, vendors' runtimes give the GPU no
 * number. */
static bool can_render(wf_arena *arena, const wf_machine *machine, const char *render_file)
{
    WF_AUTO_FD int fd =
        open(wf_format(arena, "%s/dev/dri/%s", machine->root, render_file), O_RDWR | O_CLOEXEC);
    return fd >= 0;
}

/* Masks */

static const char *first_set(const wf_value *env, const char *const *names)
{
    const char *text = NULL;
    for (; *names && !text; names++)
        text = wf_get_text(env, *names);
    return text;
}

static bool has_id(const wf_value *devices, const char *id)
{
    WF_EACH(device, devices) {
        if (wf_streq(wf_text_at(device->value, "id"), id))
            return true;
    }
    return false;
}

/* How a vendor's runtime reads its mask. */
enum {
    SKIP_REPEATS = 1, /* which otherwise end the mask */
    TRUST_MIG = 2     /* the list of GPUs does not show those instances */
};

/* Gives the devices that `mask` (NULL for none) lists before its first invalid entry. */
static const wf_value *apply_mask(wf_arena *arena, const wf_value *devices, const char *mask, unsigned rules)
{
    if (!mask || !wf_value_count(devices))
        return devices;
    wf_value *left = wf_array(arena);
    for (wf_span rest = wf_span_of(mask), piece; wf_split(&rest, ',', &piece);) {
        const char *entry = wf_value_text(wf_string_copy(arena, wf_trim(piece)));
        const wf_value *device = wf_device_named(devices, entry);
        if (device && !has_id(left, wf_text_at(device, "id")))
            wf_push(arena, left, device);
        else if (rules & TRUST_MIG && wf_starts_with(entry, "MIG-") && !has_id(left, entry))
            add_device(arena, left, entry, "NVIDIA MIG instance");
        else if (!device || !(rules & SKIP_REPEATS))
            break;
    }
    return left;
}

/* NVIDIA */

/* Finds NVIDIA's GPUs. The ids are UUIDs, because CUDA may number the GPUs otherwise than nvidia-smi does. */
static int find_cuda(const wf_value **out, wf_arena *arena, const wf_machine *machine, wf_error *err)
{
    const wf_value *rows;
    if (wf_ask_nvidia_smi(&rows, arena, "uuid,name", machine, err) < 0)
        return wf_wrap(err, "cannot list the NVIDIA GPUs");
    wf_value *devices = wf_array(arena);
    WF_EACH(row, rows) {
        const char *id = wf_value_text(wf_value_at(row->value, 1));
        const char *name = wf_value_text(wf_value_at(row->value, 2));
        if (!wf_starts_with(id, "GPU-") || !*name)
            return wf_fail(err, WF_ESYSTEM, "nvidia-smi gave no UUID and name for GPU %s: '%s'",
                           wf_value_text(wf_value_at(row->value, 0)), wf_excerpt(arena, wf_span_of(id), 200));
        add_device(arena, devices, id, name);
    }
    *out = apply_mask(arena, devices, wf_devices_mask("cuda", machine->env), TRUST_MIG);
    return WF_OK;
}

/* AMD */

/* Reads a number from lines of "<key> <decimal>". Gives 0 if the key is missing. */
static uint64_t kfd_property(const char *properties, const char *key)
{
    for (wf_span rest = wf_span_of(properties), line, word; wf_split(&rest, '\n', &line);) {
        uint64_t number;
        if (wf_split(&line, ' ', &word) && wf_span_is(word, key) && wf_parse_digits(line, 10, &number))
            return number;
    }
    return 0;
}

static const char *kfd_render_file(wf_arena *arena, const char *properties)
{
    return wf_format(arena, "renderD%" PRIu64, kfd_property(properties, "drm_render_minor"));
}

/* Lists the `properties` of each GPU in the driver's topology, in the runtime's order. */
static const wf_value *kfd_gpus(wf_arena *arena, const wf_machine *machine)
{
    wf_value *gpus = wf_array(arena);
    const char *topology = wf_format(arena, "%s/sys/class/kfd/kfd/topology/nodes", machine->root);
    if (!has_file(arena, machine, "/dev/kfd"))
        return gpus;
    size_t count = wf_value_count(wf_names_in(arena, topology));
    for (size_t i = 0; i < count; i++) {
        const char *properties = wf_attribute(arena, topology, wf_format(arena, "%zu/properties", i));
        if (kfd_property(properties, "simd_count") &&
            can_render(arena, machine, kfd_render_file(arena, properties)))
            wf_push(arena, gpus, wf_string(arena, properties));
    }
    return gpus;
}

static const wf_value *find_rocm(wf_arena *arena, const wf_machine *machine)
{
    wf_value *devices = wf_array(arena);
    const wf_value *gpus = kfd_gpus(arena, machine);
    WF_EACH(gpu, gpus) {
        uint64_t uuid = kfd_property(wf_value_text(gpu->value), "unique_id");
        uint64_t target = kfd_property(wf_value_text(gpu->value), "gfx_target_version");
        /* Some GPUs have no UUID, and the partitions of one GPU may share theirs. */
        size_t holders = 0;
        WF_EACH(other, gpus) {
            if (kfd_property(wf_value_text(other->value), "unique_id") == uuid)
                holders++;
        }
        const char *id;
        if (uuid && holders == 1)
            id = wf_format(arena, "GPU-%016" PRIx64, uuid);
        else
            id = next_index(arena, devices);
        const char *name = wf_format(arena, "AMD gfx%" PRIu64 "%" PRIx64 "%" PRIx64, target / 10000,
                                     target / 100 % 100, target % 100);
        const char *drm_name = kfd_render_file(arena, wf_value_text(gpu->value));
        wf_value *device = add_device(arena, devices, id, target ? name : "AMD GPU");
        add_file(arena, device, wf_path_join(arena, "/dev/dri", drm_name));
        wf_set_text(arena, device, "folder",
                    wf_format(arena, "%s/sys/class/drm/%s/device", machine->root, drm_name));
    }
    /* One of these counts among the devices that ROCR_VISIBLE_DEVICES leaves. */
    const char *inner[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", NULL};
    const wf_value *left = apply_mask(arena, devices, wf_devices_mask("rocm", machine->env), 0);
    return apply_mask(arena, left, first_set(machine->env, inner), SKIP_REPEATS);
}

/* Intel */

/* Names the card's DRM device file that starts with `prefix`, or returns NULL. */
static const char *drm_file(wf_arena *arena, const char *card, const char *prefix)
{
    return wf_first_named(arena, wf_path_join(arena, card, "drm"), prefix);
}

static bool is_max_series(wf_arena *arena, const char *card)
{
    return wf_pci_number(arena, card, "device") >> 8 == 0x0b;
}

/* Lists the folders of Intel's cards. Level Zero puts the integrated GPU last, unless it is asked for PCI
 * order. */
static const wf_value *intel_cards(wf_arena *arena, const wf_machine *machine, bool pci_order)
{
    wf_value *cards = wf_array(arena);
    wf_value *last = wf_array(arena);
    const wf_value *folders = wf_pci_folders(arena, machine, INTEL);
    WF_EACH(folder, folders) {
        const char *card = wf_value_text(folder->value);
        const char *render = drm_file(arena, card, "renderD");
        if (!render || !can_render(arena, machine, render))
            continue;
        bool goes_last = !pci_order && wf_ends_with(card, "/0000:00:02.0");
        wf_push(arena, goes_last ? last : cards, folder->value);
    }
    wf_extend(arena, cards, last);
    return cards;
}

/* Counts a card's tiles. The xe driver shows tiles. i915 shows GTs, and a second GT is a tile only in the Max
 * series: elsewhere it is a media engine. */
static size_t tile_count(wf_arena *arena, const char *card)
{
    const char *drm_name = NULL;
    if (is_max_series(arena, card))
        drm_name = drm_file(arena, card, "card");
    size_t count = 1;
    while (wf_exists(wf_format(arena, "%s/tile%zu", card, count)) ||
           (drm_name && wf_exists(wf_format(arena, "%s/drm/%s/gt/gt%zu", card, drm_name, count))))
        count++;
    return count;
}

/* Names the attribute in which xe, or else i915, counts the time that a tile has slept. */
static const char *sleep_attribute(wf_arena *arena, const char *card, size_t tile)
{
    const char *gt = wf_first_named(arena, wf_format(arena, "%s/tile%zu", card, tile), "gt");
    const char *drm_name = drm_file(arena, card, "card");
    if (gt)
        return wf_format(arena, "tile%zu/%s/gtidle/idle_residency_ms", tile, gt);
    if (drm_name)
        return wf_format(arena, "drm/%s/gt/gt%zu/rc6_residency_ms", drm_name, tile);
    return "";
}

/* Returns whether a mask counts cards rather than tiles. Only the Max series is flat by default. */
static bool is_composite(wf_arena *arena, const wf_machine *machine, const wf_value *cards)
{
    const char *hierarchy = wf_text_at(machine->env, "ZE_FLAT_DEVICE_HIERARCHY");
    if (*hierarchy && wf_word_in(hierarchy, "COMPOSITE FLAT COMBINED"))
        return wf_streq(hierarchy, "COMPOSITE");
    return wf_value_count(cards) && !is_max_series(arena, wf_value_text(wf_value_at(cards, 0)));
}

/* Gives the number of a card's first tile in Level Zero's default order. */
static size_t first_tile(wf_arena *arena, const wf_value *cards, const char *card)
{
    size_t number = 0;
    WF_EACH(earlier, cards) {
        if (wf_streq(wf_value_text(earlier->value), card))
            break;
        number += tile_count(arena, wf_value_text(earlier->value));
    }
    return number;
}

/* Returns whether a mask of the composite hierarchy lists a tile, as "CARD" or as "CARD.TILE". */
static bool lists_tile_of_card(wf_arena *arena, const char *mask, size_t card, size_t tile)
{
    return wf_device_mask_lists(mask, wf_format(arena, "%zu", card)) ||
           wf_device_mask_lists(mask, wf_format(arena, "%zu.%zu", card, tile));
}

/* Finds Intel's devices. A device is a tile, and its id is its number in the flat hierarchy and Level Zero's
 * default order. The user's mask is read under the user's own order and hierarchy. It is a set, whose invalid
 * entries are ignored. */
static const wf_value *find_xpu(wf_arena *arena, const wf_machine *machine)
{
    const char *mask = wf_devices_mask("xpu", machine->env);
    bool pci_order = wf_streq(wf_get_text(machine->env, "ZE_ENABLE_PCI_ID_DEVICE_ORDER"), "1");
    const wf_value *by_default = intel_cards(arena, machine, false);
    const wf_value *cards = by_default;
    if (pci_order)
        cards = intel_cards(arena, machine, true);
    bool composite = is_composite(arena, machine, by_default);
    wf_value *devices = wf_array(arena);
    for (size_t index = 0, flat = 0; index < wf_value_count(cards); index++) {
        const char *card = wf_value_text(wf_value_at(cards, index));
        const char *name = wf_format(arena, "Intel GPU %s", wf_attribute(arena, card, "device"));
        size_t first = first_tile(arena, by_default, card);
        size_t tiles = tile_count(arena, card);
        for (size_t tile = 0; tile < tiles; tile++, flat++) {
            if (mask && composite && !lists_tile_of_card(arena, mask, index, tile))
                continue;
            if (mask && !composite && !wf_device_mask_lists(mask, wf_format(arena, "%zu", flat)))
                continue;
            wf_value *device = add_device(arena, devices, wf_format(arena, "%zu", first + tile),
                                          tiles > 1 ? wf_format(arena, "%s, tile %zu", name, tile) : name);
            wf_set_text(arena, device, "folder", card);
            wf_set_text(arena, device, "sleep", sleep_attribute(arena, card, tile));
        }
    }
    return devices;
}

/* Google */

/* The TPUs' PCI ids. Google's virtual network cards and disks have the same vendor. */
static const struct {
    uint64_t device;
    const char *name;
} tpu_models[] = {
    {0x27, "TPU v2/v3"}, {0x56, "TPU"},     {0x5e, "TPU v4"}, {0x62, "TPU v5p"},
    {0x63, "TPU v5e"},   {0x6f, "TPU v6e"}, {0x76, "TPU7x"},
};

static const char *tpu_model(wf_arena *arena, const char *folder)
{
    uint64_t device = wf_pci_number(arena, folder, "device");
    for (size_t i = 0; i < WF_COUNT(tpu_models); i++) {
        if (tpu_models[i].device == device)
            return tpu_models[i].name;
    }
    return NULL;
}

/* Finds a TPU's device file, or returns NULL. A container sees all chips on the bus, but has the files of
 * only its own. Up to v4 those are /dev/accelN, which are dealt out in order; later ones are opened through
 * their IOMMU group. */
static const char *tpu_file(wf_arena *arena, const wf_machine *machine, const char *folder, wf_span *accels)
{
    const char *group = wf_path_name(wf_real_path(arena, wf_path_join(arena, folder, "iommu_group")));
    const char *path = wf_path_join(arena, "/dev/vfio", group);
    if (has_file(arena, machine, path))
        return path;
    for (wf_span name; wf_split(accels, '\n', &name);) {
        if (wf_starts_with(name.ptr, "accel") && wf_is_digit(name.ptr[strlen("accel")]))
            return wf_format(arena, "/dev/%.*s", (int)name.len, name.ptr);
    }
    return NULL;
}

/* Lists the TPU chips. A chip is a PCI slot: TPU7x has a function, and a file, for each of its two cores. */
static const wf_value *tpu_chips(wf_arena *arena, const wf_machine *machine)
{
    wf_value *chips = wf_array(arena);
    wf_value *chip = NULL;
    const wf_value *folders = wf_pci_folders(arena, machine, GOOGLE);
    const wf_value *names = wf_names_in(arena, wf_format(arena, "%s/dev", machine->root));
    wf_span accels = wf_span_of(names ? wf_join_lines(arena, names) : "");
    WF_EACH(entry, folders) {
        const char *folder = wf_value_text(entry->value);
        const char *model = tpu_model(arena, folder);
        if (!model)
            continue;
        const char *file = tpu_file(arena, machine, folder, &accels);
        if (!file)
            continue;
        if (strncmp(wf_text_at(chip, "folder"), folder, strlen(folder) - 1) != 0) {
            chip = add_device(arena, chips, next_index(arena, chips), model);
            wf_set_text(arena, chip, "folder", folder);
        }
        add_file(arena, chip, file);
    }
    return chips;
}

/* Finds the TPU chips that the masks leave. TPU_VISIBLE_DEVICES counts only without TPU_VISIBLE_CHIPS. It
 * numbers the files, and a chip needs all of its. */
static const wf_value *find_tpu(wf_arena *arena, const wf_machine *machine)
{
    const wf_value *chips = tpu_chips(arena, machine);
    const char *mask = wf_devices_mask("tpu", machine->env);
    const char *cores = wf_text_at(machine->env, "TPU_VISIBLE_DEVICES");
    if (mask || !*cores)
        return apply_mask(arena, chips, mask, 0);
    wf_value *left = wf_array(arena);
    size_t core = 0;
    WF_EACH(chip, chips) {
        bool is_whole = true;
        WF_EACH(file, wf_value_get(chip->value, "files")) {
            if (!wf_device_mask_lists(cores, wf_format(arena, "%zu", core)))
                is_whole = false;
            core++;
        }
        if (is_whole)
            wf_push(arena, left, chip->value);
    }
    return left;
}

static const wf_value *find_in_sysfs(wf_arena *arena, const char *kind, const wf_machine *machine)
{
    if (wf_streq(kind, "rocm"))
        return find_rocm(arena, machine);
    if (wf_streq(kind, "xpu"))
        return find_xpu(arena, machine);
    if (wf_streq(kind, "tpu"))
        return find_tpu(arena, machine);
    return wf_array(arena);
}

const wf_value *wf_devices_all(wf_arena *arena, const char *kind, const wf_machine *machine)
{
    return find_in_sysfs(arena, kind, &(wf_machine){.root = machine->root});
}

int wf_devices_discover(const wf_value **out, wf_arena *arena, const char *kind, const wf_machine *machine,
                        wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *devices = find_in_sysfs(&scratch, kind, machine);
    if (wf_streq(kind, "cuda"))
        WF_TRY(find_cuda(&devices, &scratch, machine, err));
    WF_TRY(wf_arena_check(&scratch, err));
    *out = wf_value_copy(arena, devices);
    return wf_arena_check(arena, err);
}

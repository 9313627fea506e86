#include "device/vendors.h"

#include "process/child.h"

#include <inttypes.h>
#include <strings.h>

enum { ATTRIBUTE_LIMIT = 1 << 16, INTEL = 0x8086, GOOGLE = 0x1ae0 };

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

static const char *keep_trimmed(wf_arena *arena, wf_span text)
{
    text = wf_trim(text);
    return wf_strndup(arena, text.ptr, text.len);
}

/* "" if it cannot be read: in a container, the kernel refuses those of other containers' devices. */
static const char *attribute(wf_arena *arena, const char *folder, const char *name)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, wf_path_join(arena, folder, name), ATTRIBUTE_LIMIT, &ignored) < 0)
        return "";
    return keep_trimmed(arena, wf_span_of(wf_buf_text(&text)));
}

/* Vendors' runtimes give no number to a GPU whose render node they cannot open. */
static bool can_render(wf_arena *arena, const wf_machine *machine, const char *node)
{
    WF_AUTO_FD int fd = open(wf_format(arena, "%s/dev/dri/%s", machine->root, node), O_RDWR | O_CLOEXEC);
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

/* The device at an index, or the only one whose UUID starts with `entry`; otherwise NULL. */
static const wf_value *named_by(const wf_value *devices, const char *entry)
{
    uint64_t index;
    if (wf_parse_digits(wf_span_of(entry), 10, &index))
        return index < wf_value_count(devices) ? wf_value_at(devices, index) : NULL;
    if (strncasecmp(entry, "GPU-", 4) != 0 || !entry[4])
        return NULL;
    const wf_value *found = NULL;
    WF_EACH(device, devices) {
        if (strncasecmp(wf_text_at(device->value, "id"), entry, strlen(entry)) != 0)
            continue;
        if (found)
            return NULL;
        found = device->value;
    }
    return found;
}

/* What `mask` (NULL for none) lists before its first invalid or repeated entry. With `mig`, a MIG instance
 * is taken on trust, since the list of GPUs does not show those. */
static const wf_value *apply_mask(wf_arena *arena, const wf_value *devices, const char *mask, bool mig)
{
    if (!mask || !wf_value_count(devices))
        return devices;
    wf_value *left = wf_array(arena);
    for (wf_span rest = wf_span_of(mask), piece; wf_split(&rest, ',', &piece);) {
        const char *entry = keep_trimmed(arena, piece);
        const wf_value *device = named_by(devices, entry);
        if (device && !has_id(left, wf_text_at(device, "id")))
            wf_push(arena, left, device);
        else if (mig && wf_starts_with(entry, "MIG-") && !has_id(left, entry))
            add_device(arena, left, entry, "NVIDIA MIG instance");
        else
            break;
    }
    return left;
}

/* NVIDIA */

static int run_nvidia_smi(wf_buf *out, wf_arena *arena, const wf_machine *machine, wf_error *err)
{
    wf_value *variables = wf_array(arena);
    WF_EACH(variable, machine->env) {
        const char *text = wf_to_text(arena, variable->value);
        wf_push(arena, variables, wf_string(arena, wf_format(arena, "%s=%s", variable->key, text)));
    }
    const char *argv[] = {"nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader", NULL};
    wf_command command = {argv, wf_string_list(arena, variables), "/", wf_text_at(machine->env, "PATH")};
    WF_TRY(wf_arena_check(arena, err));
    int status = wf_capture(out, &command, machine->stop, err);
    if (status == WF_OK || status == WF_ENOTFOUND)
        return WF_OK;
    /* It explains a broken driver on stdout. */
    wf_span said = wf_trim(wf_span_of(wf_buf_text(out)));
    return wf_fail(err, status, "cannot list the NVIDIA GPUs: %s%s%s", wf_strdup(arena, err->message),
                   said.len && !wf_ends_with(err->message, " ") ? "; " : "", wf_excerpt(arena, said, 300));
}

/* The ids are UUIDs, because CUDA may number the GPUs otherwise than nvidia-smi does. */
static int find_cuda(const wf_value **out, wf_arena *arena, const wf_machine *machine, wf_error *err)
{
    WF_AUTO_BUF wf_buf listing = {0};
    const char *mask = wf_get_text(machine->env, "CUDA_VISIBLE_DEVICES");
    WF_TRY(run_nvidia_smi(&listing, arena, machine, err));
    wf_value *devices = wf_array(arena);
    for (wf_span rest = wf_span_of(wf_buf_text(&listing)), line; wf_split(&rest, '\n', &line);) {
        wf_span name = line, index, uuid;
        uint64_t number;
        if (!wf_split(&name, ',', &index) || !wf_parse_digits(wf_trim(index), 10, &number))
            continue; /* warnings come among the rows */
        const char *id = wf_split(&name, ',', &uuid) ? keep_trimmed(arena, uuid) : "";
        if (!wf_starts_with(id, "GPU-") || !name.len)
            return wf_fail(err, WF_ESYSTEM, "nvidia-smi gave no UUID and name for a GPU: '%s'",
                           wf_excerpt(arena, line, 200));
        add_device(arena, devices, id, keep_trimmed(arena, name));
    }
    *out = apply_mask(arena, devices, mask, true);
    return WF_OK;
}

/* AMD */

/* From lines of "<key> <decimal>"; 0 if missing. */
static uint64_t kfd_property(const char *properties, const char *key)
{
    for (wf_span rest = wf_span_of(properties), line, word; wf_split(&rest, '\n', &line);) {
        uint64_t number;
        if (wf_split(&line, ' ', &word) && wf_span_is(word, key) && wf_parse_digits(line, 10, &number))
            return number;
    }
    return 0;
}

/* The `properties` of each GPU node, in the runtime's order. */
static const wf_value *kfd_gpus(wf_arena *arena, const wf_machine *machine)
{
    wf_value *gpus = wf_array(arena);
    const char *nodes = wf_format(arena, "%s/sys/class/kfd/kfd/topology/nodes", machine->root);
    size_t count = wf_value_count(wf_names_in(arena, nodes));
    for (size_t node = 0; node < count; node++) {
        const char *properties = attribute(arena, nodes, wf_format(arena, "%zu/properties", node));
        const char *render =
            wf_format(arena, "renderD%" PRIu64, kfd_property(properties, "drm_render_minor"));
        if (kfd_property(properties, "simd_count") && can_render(arena, machine, render))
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
        WF_EACH(other, gpus)
            holders += kfd_property(wf_value_text(other->value), "unique_id") == uuid;
        const char *id =
            uuid && holders == 1 ? wf_format(arena, "GPU-%016" PRIx64, uuid) : next_index(arena, devices);
        const char *name = wf_format(arena, "AMD gfx%" PRIu64 "%" PRIx64 "%" PRIx64, target / 10000,
                                     target / 100 % 100, target % 100);
        wf_set_text(
            arena, add_device(arena, devices, id, target ? name : "AMD GPU"), "node",
            wf_format(arena, "renderD%" PRIu64, kfd_property(wf_value_text(gpu->value), "drm_render_minor")));
    }
    /* One of these counts among the devices that ROCR_VISIBLE_DEVICES leaves. */
    const char *inner[] = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", NULL};
    const wf_value *left =
        apply_mask(arena, devices, wf_get_text(machine->env, "ROCR_VISIBLE_DEVICES"), false);
    return apply_mask(arena, left, first_set(machine->env, inner), false);
}

/* PCI */

static uint64_t pci_number(wf_arena *arena, const char *folder, const char *name)
{
    const char *text = attribute(arena, folder, name);
    uint64_t number;
    return wf_starts_with(text, "0x") && wf_parse_digits(wf_span_of(text + 2), 16, &number) ? number : 0;
}

/* The folders of one vendor's devices, by address. */
static const wf_value *pci_folders(wf_arena *arena, const wf_machine *machine, uint64_t vendor)
{
    wf_value *folders = wf_array(arena);
    const char *bus = wf_format(arena, "%s/sys/bus/pci/devices", machine->root);
    const wf_value *addresses = wf_names_in(arena, bus);
    WF_EACH(address, addresses) {
        const char *folder = wf_path_join(arena, bus, wf_value_text(address->value));
        if (pci_number(arena, folder, "vendor") == vendor)
            wf_push(arena, folders, wf_string(arena, folder));
    }
    return folders;
}

/* Intel */

/* The name of the card's DRM node that starts with `prefix`, or NULL. */
static const char *drm_node(wf_arena *arena, const char *card, const char *prefix)
{
    const wf_value *names = wf_names_in(arena, wf_path_join(arena, card, "drm"));
    WF_EACH(name, names) {
        if (wf_starts_with(wf_value_text(name->value), prefix))
            return wf_value_text(name->value);
    }
    return NULL;
}

/* Level Zero puts the integrated GPU last, unless it is asked for PCI order. */
static const wf_value *intel_cards(wf_arena *arena, const wf_machine *machine, bool pci_order)
{
    wf_value *cards = wf_array(arena), *last = wf_array(arena);
    const wf_value *folders = pci_folders(arena, machine, INTEL);
    WF_EACH(folder, folders) {
        const char *card = wf_value_text(folder->value), *render = drm_node(arena, card, "renderD");
        if (render && can_render(arena, machine, render))
            wf_push(arena, !pci_order && wf_ends_with(card, "/0000:00:02.0") ? last : cards, folder->value);
    }
    wf_extend(arena, cards, last);
    return cards;
}

/* The xe driver shows tiles. i915 shows GTs, and a second GT is a tile only in the Max series (0x0b..):
 * elsewhere it is a media engine. */
static size_t tile_count(wf_arena *arena, const char *card)
{
    const char *node = pci_number(arena, card, "device") >> 8 == 0x0b ? drm_node(arena, card, "card") : NULL;
    size_t count = 1;
    while (wf_exists(wf_format(arena, "%s/tile%zu", card, count)) ||
           (node && wf_exists(wf_format(arena, "%s/drm/%s/gt/gt%zu", card, node, count))))
        count++;
    return count;
}

bool wf_device_mask_lists(const char *mask, const char *entry)
{
    for (wf_span rest = wf_span_of(mask), piece; wf_split(&rest, ',', &piece);) {
        if (wf_span_is(wf_trim(piece), entry))
            return true;
    }
    return false;
}

/* The number of a card's first tile in Level Zero's default order. */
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

/* A device is a tile, and its id is its number under Level Zero's defaults. The user's mask is read under the
 * user's own order and hierarchy. It is a set, and an empty one hides nothing. */
static const wf_value *find_xpu(wf_arena *arena, const wf_machine *machine)
{
    const char *mask = wf_text_at(machine->env, "ZE_AFFINITY_MASK");
    bool composite = wf_streq(wf_get_text(machine->env, "ZE_FLAT_DEVICE_HIERARCHY"), "COMPOSITE");
    bool pci_order = wf_streq(wf_get_text(machine->env, "ZE_ENABLE_PCI_ID_DEVICE_ORDER"), "1");
    const wf_value *by_default = intel_cards(arena, machine, false);
    const wf_value *cards = pci_order ? intel_cards(arena, machine, true) : by_default;
    wf_value *devices = wf_array(arena);
    for (size_t index = 0, flat = 0; index < wf_value_count(cards); index++) {
        const char *card = wf_value_text(wf_value_at(cards, index));
        const char *name = wf_format(arena, "Intel GPU %s", attribute(arena, card, "device"));
        size_t first = first_tile(arena, by_default, card), tiles = tile_count(arena, card);
        for (size_t tile = 0; tile < tiles; tile++, flat++) {
            if (!*mask || wf_device_mask_lists(mask, wf_format(arena, "%zu", composite ? index : flat)) ||
                (composite && wf_device_mask_lists(mask, wf_format(arena, "%zu.%zu", index, tile))))
                add_device(arena, devices, wf_format(arena, "%zu", first + tile), name);
        }
    }
    return devices;
}

/* Google */

/* Google's virtual network cards and disks have the same vendor. */
static const struct {
    uint64_t device;
    const char *name;
} tpu_models[] = {
    {0x27, "TPU v2/v3"}, {0x56, "TPU"},     {0x5e, "TPU v4"}, {0x62, "TPU v5p"},
    {0x63, "TPU v5e"},   {0x6f, "TPU v6e"}, {0x76, "TPU7x"},
};

static const wf_value *find_tpu(wf_arena *arena, const wf_machine *machine)
{
    wf_value *devices = wf_array(arena);
    const wf_value *folders = pci_folders(arena, machine, GOOGLE);
    WF_EACH(folder, folders) {
        uint64_t device = pci_number(arena, wf_value_text(folder->value), "device");
        for (size_t i = 0; i < WF_COUNT(tpu_models); i++) {
            if (tpu_models[i].device == device)
                add_device(arena, devices, next_index(arena, devices), tpu_models[i].name);
        }
    }
    const char *masks[] = {"TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES", NULL};
    return apply_mask(arena, devices, first_set(machine->env, masks), false);
}

int wf_devices_discover(const wf_value **out, wf_arena *arena, const char *kind, const wf_machine *machine,
                        wf_error *err)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const wf_value *devices = wf_array(&scratch);
    if (wf_streq(kind, "cuda"))
        WF_TRY(find_cuda(&devices, &scratch, machine, err));
    else if (wf_streq(kind, "rocm"))
        devices = find_rocm(&scratch, machine);
    else if (wf_streq(kind, "xpu"))
        devices = find_xpu(&scratch, machine);
    else if (wf_streq(kind, "tpu"))
        devices = find_tpu(&scratch, machine);
    WF_TRY(wf_arena_check(&scratch, err));
    *out = wf_value_copy(arena, devices);
    return wf_arena_check(arena, err);
}

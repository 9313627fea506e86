#include "unit.h"

#include "base/file.h"
#include "device/vendors.h"

static void put(wf_arena *arena, const char *name, const char *content)
{
    wf_error failure, *err = &failure;
    const char *path = wf_path_join(arena, unit_folder(), name);
    assert_ok(wf_make_folders(wf_path_parent(arena, path), 0700, err));
    assert_ok(wf_write_file(path, wf_span_of(content), err));
    assert_int_equal(chmod(path, 0700), 0);
}

static void put_pci(wf_arena *arena, const char *address, const char *name, const char *line)
{
    put(arena, wf_format(arena, "sys/bus/pci/devices/0000:%s/%s", address, name),
        wf_format(arena, "%s\n", line));
}

static void put_intel(wf_arena *arena, const char *address, const char *device, int card, int gts)
{
    put_pci(arena, address, "vendor", "0x8086");
    put_pci(arena, address, "device", device);
    put_pci(arena, address, wf_format(arena, "drm/renderD%d/dev", 128 + card), "");
    put(arena, wf_format(arena, "dev/dri/renderD%d", 128 + card), "");
    for (int gt = 0; gt < gts; gt++)
        put_pci(arena, address, wf_format(arena, "drm/card%d/gt/gt%d/id", card, gt), "");
}

static void put_kfd(wf_arena *arena, int node, int simds, const char *unique_id, bool usable)
{
    put(arena, wf_format(arena, "sys/class/kfd/kfd/topology/nodes/%d/properties", node),
        wf_format(arena,
                  "cpu_cores_count 0\nsimd_count %d\ngfx_target_version 90010\n"
                  "drm_render_minor %d\nunique_id %s\n",
                  simds, 128 + node, unique_id));
    if (usable)
        put(arena, wf_format(arena, "dev/dri/renderD%d", 128 + node), "");
}

static int discover(const wf_value **out, wf_arena *arena, const char *kind, const char *masks, wf_error *err)
{
    wf_value *env = wf_object_clone(arena, unit_json(arena, masks));
    wf_set_text(arena, env, "PATH", wf_path_join(arena, unit_folder(), "bin"));
    return wf_devices_discover(out, arena, kind, &(wf_machine){unit_folder(), env, NULL}, err);
}

/* One field of every device found, joined by spaces. */
static const char *found(wf_arena *arena, const char *kind, const char *masks, const char *field)
{
    wf_error failure, *err = &failure;
    const wf_value *devices = NULL;
    assert_ok(discover(&devices, arena, kind, masks, err));
    assert_int_equal(wf_kind_of(devices), WF_ARRAY);
    const char *text = "";
    WF_EACH(device, devices)
        text = wf_format(arena, "%s%s%s", text, *text ? " " : "", wf_text_at(device->value, field));
    return text;
}

static const char *bound(wf_arena *arena, const char *kind, const char *ids, const char *user_env)
{
    wf_value *env = wf_map(arena);
    wf_devices_bind(env, arena, kind, unit_json(arena, ids), unit_json(arena, user_env));
    const char *text = "";
    WF_EACH(entry, env)
        text = wf_format(arena, "%s%s%s=%s", text, *text ? " " : "", entry->key, wf_value_text(entry->value));
    return text;
}

#define assert_ids(kind, masks, ids) assert_string_equal(found(arena, kind, masks, "id"), ids)
#define assert_bound(kind, ids, user_env, env) assert_string_equal(bound(arena, kind, ids, user_env), env)

TEST(vendors_find_nothing_on_a_bare_machine)
{
    const char *kinds[] = {"cuda", "rocm", "xpu", "tpu", "fpga"};
    for (size_t i = 0; i < WF_COUNT(kinds); i++)
        assert_ids(kinds[i], "{}", "");
}

TEST(vendors_read_a_cuda_mask_up_to_its_first_invalid_entry)
{
    put(arena, "bin/nvidia-smi",
        "#!/bin/sh\necho '0, GPU-aa11, NVIDIA L4'\necho '1, GPU-aa22, Tesla T4'\necho '2, GPU-bb33, Tesla T4'\n"
        "echo 'WARNING: infoROM is corrupted at gpu 0000:00:04.0'\n");
    assert_ids("cuda", "{}", "GPU-aa11 GPU-aa22 GPU-bb33");
    assert_string_equal(found(arena, "cuda", "{CUDA_VISIBLE_DEVICES: '0'}", "name"), "NVIDIA L4");
    assert_ids("cuda", "{CUDA_VISIBLE_DEVICES: ''}", "");
    assert_ids("cuda", "{CUDA_VISIBLE_DEVICES: '2,0,-1,1'}", "GPU-bb33 GPU-aa11");
    assert_ids("cuda", "{CUDA_VISIBLE_DEVICES: '1,1,0'}", "GPU-aa22");
    assert_ids("cuda", "{CUDA_VISIBLE_DEVICES: 'GPU-b,GPU-aa,0'}", "GPU-bb33");
    assert_ids("cuda", "{CUDA_VISIBLE_DEVICES: 'MIG-cc44'}", "MIG-cc44");
}

TEST(vendors_say_why_nvidia_smi_failed)
{
    const wf_value *devices;
    put(arena, "bin/nvidia-smi", "#!/bin/sh\necho 'Driver/library version mismatch'\nexit 18\n");
    assert_fails(discover(&devices, arena, "cuda", "{}", err), "status 18: Driver/library version mismatch");
    put(arena, "bin/nvidia-smi", "#!/bin/sh\necho '0, [Unknown Error], Tesla T4'\n");
    assert_fails(discover(&devices, arena, "cuda", "{}", err), "[Unknown Error]");
    put(arena, "bin/nvidia-smi", "#!/bin/sh\necho '0, GPU-aa11'\n");
    assert_fails(discover(&devices, arena, "cuda", "{}", err), "no UUID and name");
}

TEST(vendors_count_hip_masks_inside_the_rocr_mask)
{
    for (int node = 0; node < 8; node++)
        put_kfd(arena, node, 0, "0", true);
    put_kfd(arena, 8, 416, "5", false);
    put_kfd(arena, 9, 416, "18369614221190020847", true);
    put_kfd(arena, 10, 416, "0", true);
    put_kfd(arena, 11, 416, "7", true);
    put_kfd(arena, 12, 416, "7", true);
    assert_ids("rocm", "{}", "GPU-feedfacecafebeef 1 2 3");
    assert_string_equal(found(arena, "rocm", "{HIP_VISIBLE_DEVICES: '0'}", "name"), "AMD gfx90a");
    assert_ids("rocm", "{ROCR_VISIBLE_DEVICES: '3,GPU-FEED,9,1'}", "3 GPU-feedfacecafebeef");
    assert_ids("rocm", "{ROCR_VISIBLE_DEVICES: '2,3', CUDA_VISIBLE_DEVICES: '1'}", "3");
    assert_ids("rocm", "{ROCR_VISIBLE_DEVICES: '2,3', CUDA_VISIBLE_DEVICES: '1', HIP_VISIBLE_DEVICES: '0'}",
               "2");
    assert_ids("rocm", "{ROCR_VISIBLE_DEVICES: ''}", "");
}

TEST(vendors_number_intel_tiles_alike_under_every_hierarchy)
{
    put_intel(arena, "00:02.0", "0x7d55", 0, 2);
    put_intel(arena, "29:00.0", "0x0bd5", 2, 2);
    put_intel(arena, "3a:00.0", "0x0bd5", 1, 2);
    put_pci(arena, "00:1f.0", "vendor", "0x8086");
    assert_ids("xpu", "{ZE_AFFINITY_MASK: ''}", "0 1 2 3 4");
    assert_ids("xpu", "{ZE_AFFINITY_MASK: '3,9,1'}", "1 3");
    assert_ids("xpu", "{ZE_AFFINITY_MASK: '0.1,1', ZE_FLAT_DEVICE_HIERARCHY: 'COMPOSITE'}", "1 2 3");
    assert_ids("xpu", "{ZE_AFFINITY_MASK: '0,1', ZE_ENABLE_PCI_ID_DEVICE_ORDER: '1'}", "4 0");
}

TEST(vendors_tell_tpus_from_other_google_devices)
{
    const char *devices[] = {"0x0042", "0x0063", "0x0063", "0x001f", "0x0063"};
    for (size_t i = 0; i < WF_COUNT(devices); i++) {
        put_pci(arena, wf_format(arena, "00:0%zu.0", i), "vendor", "0x1ae0");
        put_pci(arena, wf_format(arena, "00:0%zu.0", i), "device", devices[i]);
    }
    assert_ids("tpu", "{}", "0 1 2");
    assert_ids("tpu", "{TPU_VISIBLE_CHIPS: '1,2', TPU_VISIBLE_DEVICES: '0'}", "1 2");
    assert_string_equal(found(arena, "tpu", "{TPU_VISIBLE_DEVICES: '0'}", "name"), "TPU v5e");
}

TEST(vendors_bind_gpus_over_inherited_masks)
{
    assert_bound("cuda", "['4', '5']", "{}", "CUDA_VISIBLE_DEVICES=4,5 CUDA_DEVICE_ORDER=PCI_BUS_ID");
    assert_bound("cuda", "['GPU-aa11']", "{CUDA_VISIBLE_DEVICES: '0,1'}", "CUDA_VISIBLE_DEVICES=GPU-aa11");
    assert_bound("rocm", "['2', '3']", "{CUDA_VISIBLE_DEVICES: '2,3'}",
                 "ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=0,1 CUDA_VISIBLE_DEVICES=0,1");
    assert_bound("xpu", "['3']",
                 "{ZE_FLAT_DEVICE_HIERARCHY: 'COMPOSITE', ONEAPI_DEVICE_SELECTOR: 'level_zero:3'}",
                 "ZE_AFFINITY_MASK=3 ZE_FLAT_DEVICE_HIERARCHY=FLAT ONEAPI_DEVICE_SELECTOR=level_zero:*");
    assert_bound("xpu", "['0.1']", "{}", "ZE_AFFINITY_MASK=0.1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE");
    assert_bound("fpga", "['0']", "{}", "");
}

TEST(vendors_give_tpu_bounds_only_for_a_valid_shape)
{
    assert_bound("tpu", "['1']", "{TPU_HOST_BOUNDS: '2,2,1'}",
                 "TPU_VISIBLE_CHIPS=1 ALLOW_MULTIPLE_LIBTPU_LOAD=1 TPU_CHIPS_PER_PROCESS_BOUNDS=1,1,1 "
                 "TPU_PROCESS_BOUNDS=1,1,1 TPU_HOST_BOUNDS=1,1,1");
    assert_bound("tpu", "['0', '1', '2']", "{}", "TPU_VISIBLE_CHIPS=0,1,2 ALLOW_MULTIPLE_LIBTPU_LOAD=1");
}

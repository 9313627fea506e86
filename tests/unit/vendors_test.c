/* The trees and listings here are laid out as the sources named in docs/testing.md read or describe them. */
#include "unit.h"

#include "base/file.h"
#include "device/usage.h"

#include <unistd.h>

static void put(wf_arena *arena, const char *name, const char *content)
{
    wf_error failure, *err = &failure;
    const char *path = wf_path_join(arena, unit_folder(), name);
    assert_ok(wf_make_folders(wf_path_parent(arena, path), 0700, err));
    assert_ok(wf_write_file(path, wf_span_of(content), err));
    assert_int_equal(chmod(path, 0700), 0);
}

static void put_all(wf_arena *arena, const char *folder, const char *names)
{
    for (wf_span rest = wf_span_of(names), name; wf_split(&rest, ' ', &name);)
        put(arena, wf_format(arena, "%s/%.*s", folder, (int)name.len, name.ptr), "");
}

static void put_link(wf_arena *arena, const char *name, const char *content)
{
    assert_int_equal(symlink(content, wf_path_join(arena, unit_folder(), name)), 0);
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
    put(arena, "dev/kfd", "");
    put(arena, wf_format(arena, "sys/class/kfd/kfd/topology/nodes/%d/properties", node),
        wf_format(arena,
                  "cpu_cores_count %d\nsimd_count %d\nmem_banks_count 1\nsimd_id_base 2147487744\n"
                  "gfx_target_version %d\nvendor_id 4098\ndrm_render_minor %d\nunique_id %s\n"
                  "max_engine_clk_ccompute 2000\n",
                  simds ? 0 : 16, simds, simds ? 90010 : 0, simds ? 128 + node : 0, unique_id));
    if (usable && simds)
        put(arena, wf_format(arena, "dev/dri/renderD%d", 128 + node), "");
}

/* A `group` of -1 is none. */
static void put_google(wf_arena *arena, const char *address, const char *device, int group, bool usable)
{
    put_pci(arena, address, "vendor", "0x1ae0");
    put_pci(arena, address, "device", device);
    if (group < 0)
        return;
    put(arena, wf_format(arena, "sys/kernel/iommu_groups/%d/type", group), "DMA\n");
    put_link(arena, wf_format(arena, "sys/bus/pci/devices/0000:%s/iommu_group", address),
             wf_format(arena, "../../../../kernel/iommu_groups/%d", group));
    put(arena, "dev/vfio/vfio", "");
    if (usable)
        put(arena, wf_format(arena, "dev/vfio/%d", group), "");
}

static void put_nvidia(wf_arena *arena, const char *address, const char *uuid, int minor)
{
    put(arena, wf_format(arena, "dev/nvidia%d", minor), "");
    put(arena, wf_format(arena, "proc/driver/nvidia/gpus/0000:%s/information", address),
        wf_format(arena,
                  "Model: \t\t NVIDIA L4\nIRQ:   \t\t 42\nGPU UUID: \t %s\nBus Type: \t PCIe\n"
                  "Bus Location: \t 0000:%s\nDevice Minor: \t %d\nGPU Excluded:\t No\n",
                  uuid, address, minor));
}

static wf_machine machine_with(wf_arena *arena, const char *variables)
{
    wf_value *env = wf_object_clone(arena, unit_json(arena, variables));
    wf_set_text(arena, env, "PATH", wf_path_join(arena, unit_folder(), "bin"));
    return (wf_machine){wf_real_path(arena, unit_folder()), env, NULL};
}

static int discover(const wf_value **out, wf_arena *arena, const char *kind, const char *masks, wf_error *err)
{
    wf_machine machine = machine_with(arena, masks);
    return wf_devices_discover(out, arena, kind, &machine, err);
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

static const char *words(wf_arena *arena, const wf_value *paths)
{
    const char *text = "";
    WF_EACH(path, paths)
        text = wf_format(arena, "%s%s%s", text, *text ? " " : "", wf_value_text(path->value));
    return text;
}

static const char *files(wf_arena *arena, const char *kind, const char *ids)
{
    wf_machine machine = machine_with(arena, "{}");
    return words(arena, wf_devices_files(arena, kind, unit_json(arena, ids), &machine));
}

static const char *driver(wf_arena *arena, const char *kind, const char *variables)
{
    wf_machine machine = machine_with(arena, variables);
    return words(arena, wf_devices_driver(arena, kind, &machine));
}

/* "<load>/<memory>" for each id, with ? for a missing figure. */
static const char *readings(wf_arena *arena, wf_device_usage *device_usage, const char *kind, const char *ids,
                            int64_t now)
{
    wf_value *read = wf_array(arena), *texts = wf_array(arena);
    wf_device_usage_read(read, arena, device_usage, kind, unit_json(arena, ids), now);
    WF_EACH(device, read) {
        const wf_value *busy = wf_value_get(device->value, "busy_percent"),
                       *memory = wf_value_get(device->value, "memory");
        const char *text = wf_format(arena, "%s/%s", busy ? wf_to_text(arena, busy) : "?",
                                     memory ? wf_to_text(arena, memory) : "?");
        wf_push(arena, texts, wf_string(arena, text));
    }
    return words(arena, texts);
}

#define assert_files(kind, ids, paths) assert_string_equal(files(arena, kind, ids), paths)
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
    put(arena, "bin/nvidia-smi", "#!/bin/sh\necho 'No devices were found'\nexit 6\n");
    assert_ids("cuda", "{}", "");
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
    assert_ids("rocm", "{ROCR_VISIBLE_DEVICES: '1,1,2'}", "1");
    assert_ids("rocm", "{HIP_VISIBLE_DEVICES: '1,1,2,-1,3'}", "1 2");
    assert_int_equal(unlink(wf_path_join(arena, unit_folder(), "dev/kfd")), 0);
    assert_ids("rocm", "{}", "");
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
    assert_ids("xpu", "{ZE_AFFINITY_MASK: '0.1,4'}", "4");
    assert_ids("xpu", "{ZE_AFFINITY_MASK: 'default'}", "0 1 2 3 4");
    assert_string_equal(found(arena, "xpu", "{ZE_AFFINITY_MASK: '3'}", "name"), "Intel GPU 0x0bd5, tile 1");
}

TEST(vendors_count_cards_by_default_outside_the_max_series)
{
    put_intel(arena, "03:00.0", "0xe20b", 0, 0);
    put_intel(arena, "07:00.0", "0xe20b", 1, 0);
    put_pci(arena, "07:00.0", "tile0/gt1/gtidle/name", "gt1-mc");
    assert_ids("xpu", "{}", "0 1");
    assert_ids("xpu", "{ZE_AFFINITY_MASK: '1.0'}", "1");
    assert_ids("xpu", "{ZE_AFFINITY_MASK: '1.0', ZE_FLAT_DEVICE_HIERARCHY: 'FLAT'}", "");
    assert_files("xpu", "['1']", "/dev/dri");
}

TEST(vendors_tell_tpus_from_other_google_devices)
{
    const char *devices[] = {"0x0042", "0x0063", "0x0063", "0x001f", "0x0063"};
    for (int i = 0; i < (int)WF_COUNT(devices); i++)
        put_google(arena, wf_format(arena, "00:0%d.0", i), devices[i], i, true);
    assert_ids("tpu", "{}", "0 1 2");
    assert_ids("tpu", "{TPU_VISIBLE_CHIPS: '1,2', TPU_VISIBLE_DEVICES: '0'}", "1 2");
    assert_ids("tpu", "{TPU_VISIBLE_CHIPS: '', TPU_VISIBLE_DEVICES: '2'}", "2");
    assert_string_equal(found(arena, "tpu", "{TPU_VISIBLE_DEVICES: '0'}", "name"), "TPU v5e");
    assert_files("tpu", "['1']", "/dev/vfio/vfio /dev/vfio/1 /dev/vfio/2 /dev/vfio/4");
}

TEST(vendors_count_a_tpu_with_two_functions_once)
{
    for (int i = 0; i < 6; i++)
        put_google(arena, wf_format(arena, "00:0%d.%d", 4 + i / 2, i % 2), "0x0076", i, i >= 2);
    assert_ids("tpu", "{}", "0 1"); /* the first chip is another container's */
    assert_ids("tpu", "{TPU_VISIBLE_CHIPS: '1'}", "1");
    assert_ids("tpu", "{TPU_VISIBLE_DEVICES: '1,2,3'}", "1");
    assert_files("tpu", "['0']", "/dev/vfio/vfio /dev/vfio/2 /dev/vfio/3 /dev/vfio/4 /dev/vfio/5");
}

TEST(vendors_find_older_tpus_by_their_accel_files)
{
    for (int i = 0; i < 4; i++)
        put_google(arena, wf_format(arena, "00:0%d.0", 4 + i), "0x005e", -1, false);
    put_all(arena, "dev", "accel/accel0 accel0 accel1 null");
    assert_ids("tpu", "{}", "0 1");
    assert_files("tpu", "['1']", "/dev/accel0 /dev/accel1");
}

#define CONTROLS "/dev/nvidia-uvm /dev/nvidiactl "

TEST(vendors_give_an_nvidia_gpu_the_file_that_its_driver_names)
{
    put_all(arena, "dev", "nvidiactl nvidia-uvm nvidia-caps/nvidia-cap1 nvidia-nvswitch0 null");
    put_nvidia(arena, "17:00.0", "GPU-aa11", 10);
    put_nvidia(arena, "2a:00.0", "GPU-bb22", 1);
    assert_files("cuda", "['GPU-aa11']", CONTROLS "/dev/nvidia10");
    assert_files("cuda", "['GPU-bb']", CONTROLS "/dev/nvidia1");
    assert_files("cuda", "['1']", CONTROLS "/dev/nvidia1 /dev/nvidia10");
    assert_files("cuda", "['GPU-aa11', 'GPU-cc33']", CONTROLS "/dev/nvidia1 /dev/nvidia10");
    assert_files("cuda", "['GPU-aa11', 'MIG-dd44']",
                 CONTROLS "/dev/nvidia1 /dev/nvidia10 /dev/nvidia-caps/nvidia-cap1");
    assert_files("fpga", "['0']", "");
}

TEST(vendors_give_all_amd_render_nodes_only_where_numbers_would_shift)
{
    put_kfd(arena, 0, 0, "0", true);
    put_kfd(arena, 1, 416, "255", true);
    put_kfd(arena, 2, 416, "0", true);
    put_intel(arena, "00:02.0", "0x7d55", 0, 1);
    assert_files("rocm", "['GPU-00000000000000ff']", "/dev/kfd /dev/dri/renderD129");
    assert_files("rocm", "['1']", "/dev/kfd /dev/dri/renderD129 /dev/dri/renderD130");
}

TEST(vendors_take_the_driver_libraries_of_one_version)
{
    assert_string_equal(driver(arena, "cuda", "{}"), "");
    put_all(arena, "usr/lib64",
            "libcuda.so.550.1 libnvidia-ml.so.550.1 libnvidia-ml.so.535.2 libcudart.so.12 libc.so.6");
    put_link(arena, "usr/lib64/libcuda.so.1", "libcuda.so.550.1");
    put(arena, "cuda/stubs/libcuda.so.1", "");
    put(arena, "bin/nvidia-smi", "");
    assert_string_equal(
        driver(arena, "cuda", "{LD_LIBRARY_PATH: '/cuda/stubs::/nowhere'}"),
        wf_format(arena, "/usr/lib64/libcuda.so.550.1 /usr/lib64/libnvidia-ml.so.550.1 %s/bin/nvidia-smi",
                  unit_folder()));
    assert_string_equal(driver(arena, "rocm", "{}"), "");
}

TEST(vendors_follow_a_driver_that_is_spread_over_two_folders)
{
    put_all(arena, "usr/lib", "libnvidia-gpucomp.so.550.1 nvidia/current/libcuda.so.550.1");
    put_link(arena, "usr/lib/libcuda.so.1", "nvidia/current/libcuda.so.550.1");
    assert_string_equal(driver(arena, "cuda", "{}"),
                        "/usr/lib/libnvidia-gpucomp.so.550.1 /usr/lib/nvidia/current/libcuda.so.550.1");
}

TEST(vendors_gauge_nvidia_gpus_by_uuid_or_index)
{
    wf_device_usage device_usage = {machine_with(arena, "{}")};
    put(arena, "bin/nvidia-smi", "#!/bin/sh\necho '0, GPU-aa11, 37, 2'\necho '1, GPU-bb22, [N/A], 1'\n");
    assert_string_equal(readings(arena, &device_usage, "cuda", "['GPU-aa11', '1', 'MIG-cc']", 0),
                        "37/2097152 ?/1048576 ?/?");
    assert_string_equal(readings(arena, &device_usage, "board", "['0']", 0), "?/?");
    put(arena, "bin/nvidia-smi", "#!/bin/sh\nexit 9\n");
    assert_string_equal(readings(arena, &device_usage, "cuda", "['0']", 0), "?/?");
}

TEST(vendors_gauge_amd_gpus_whatever_the_mask)
{
    wf_device_usage device_usage = {machine_with(arena, "{ROCR_VISIBLE_DEVICES: '1'}")};
    put_kfd(arena, 0, 416, "0", true);
    put_kfd(arena, 1, 416, "255", true);
    put(arena, "sys/class/drm/renderD129/device/gpu_busy_percent", "81\n");
    put(arena, "sys/class/drm/renderD129/device/mem_info_vram_used", "11001856\n");
    assert_string_equal(readings(arena, &device_usage, "rocm", "['GPU-00000000000000ff', '1', '0', '7']", 0),
                        "81/11001856 81/11001856 ?/? ?/?");
    wf_arena_free(&device_usage.arena);
}

TEST(vendors_gauge_intel_tiles_by_the_time_awake)
{
    wf_device_usage device_usage = {machine_with(arena, "{}")};
    put_intel(arena, "29:00.0", "0x0bd5", 0, 2);
    put_intel(arena, "3a:00.0", "0xe20b", 1, 0);
    const char *slept[][3] = {
        {"5000", "100", "?/? ?/?"}, {"5250", "1102", "75/? 0/?"}, {"5250", "1602", "100/? 50/?"}};
    for (int64_t second = 0; second < (int64_t)WF_COUNT(slept); second++) {
        put_pci(arena, "29:00.0", "drm/card0/gt/gt1/rc6_residency_ms", slept[second][0]);
        put_pci(arena, "3a:00.0", "tile0/gt0/gtidle/idle_residency_ms", slept[second][1]);
        assert_string_equal(readings(arena, &device_usage, "xpu", "['1', '2']", second * 1000),
                            slept[second][2]);
    }
    wf_arena_free(&device_usage.arena);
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
    assert_bound("xpu", "['1']", "{}", "ZE_AFFINITY_MASK=1 ZE_FLAT_DEVICE_HIERARCHY=FLAT");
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

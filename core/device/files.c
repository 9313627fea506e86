/* The parts of vendors.h that say what a sandbox or container needs of a device. */
#include "device/probe.h"

#include "base/pattern.h"
#include "process/place.h"

typedef struct file_search {
    wf_arena *arena;
    const wf_machine *machine;
    wf_value *found;
} file_search;

const char *wf_devices_cdi_kind(const char *kind)
{
    if (wf_streq(kind, "cuda"))
        return "nvidia.com/gpu";
    if (wf_streq(kind, "rocm"))
        return "amd.com/gpu";
    if (wf_streq(kind, "xpu"))
        return "intel.com/gpu";
    return NULL;
}

bool wf_ids_are_positions(const wf_value *ids)
{
    WF_EACH(id, ids) {
        if (wf_is_digit(*wf_value_text(id->value)))
            return true;
    }
    return false;
}

static void add_matching(const file_search *search, const char *folder, const char *pattern)
{
    const wf_value *names =
        wf_names_in(search->arena, wf_format(search->arena, "%s%s", search->machine->root, folder));
    WF_EACH(name, names) {
        if (wf_name_matches(pattern, wf_value_text(name->value)))
            wf_push(
                search->arena, search->found,
                wf_string(search->arena, wf_path_join(search->arena, folder, wf_value_text(name->value))));
    }
}

/* Reads one of the lines "Name: value" that NVIDIA's driver writes about a GPU. */
static const char *field(wf_arena *arena, const char *text, const char *name)
{
    const char *start = strstr(text, name);
    if (!start)
        return "";
    start += strlen(name);
    wf_span value = wf_trim((wf_span){start, strcspn(start, "\n")});
    return wf_strndup(arena, value.ptr, value.len);
}

/* Lists NVIDIA's GPUs with their device files, whose numbers are neither CUDA's nor nvidia-smi's. */
static const wf_value *cuda_devices(const file_search *search)
{
    const char *folder = wf_format(search->arena, "%s/proc/driver/nvidia/gpus", search->machine->root);
    const wf_value *addresses = wf_names_in(search->arena, folder);
    wf_value *devices = wf_array(search->arena);
    WF_EACH(address, addresses) {
        const char *text = wf_attribute(
            search->arena, wf_path_join(search->arena, folder, wf_value_text(address->value)), "information");
        const char *minor = field(search->arena, text, "Device Minor:");
        wf_value *device = wf_object(search->arena);
        wf_value *files = wf_array(search->arena);
        wf_push(search->arena, files,
                wf_string(search->arena, wf_format(search->arena, "/dev/nvidia%s", minor)));
        wf_set_text(search->arena, device, "id", field(search->arena, text, "GPU UUID:"));
        wf_set(search->arena, device, "files", files);
        if (wf_is_digit(*minor))
            wf_push(search->arena, devices, device);
    }
    return devices;
}

static void add_files_of(const file_search *search, const wf_value *device)
{
    WF_EACH(file, wf_value_get(device, "files")) {
        const char *path = wf_value_text(file->value);
        add_matching(search, wf_path_parent(search->arena, path), wf_path_name(path));
    }
}

/* Adds the files of just these ids. Adds nothing, and gives false, unless every id is the UUID of one of the
 * devices. */
static bool add_own(const file_search *search, const wf_value *ids, const wf_value *devices)
{
    if (wf_ids_are_positions(ids))
        return false;
    WF_EACH(id, ids) {
        if (!wf_device_named(devices, wf_value_text(id->value)))
            return false;
    }
    WF_EACH(id, ids)
        add_files_of(search, wf_device_named(devices, wf_value_text(id->value)));
    return true;
}

static void add_cuda_files(const file_search *search, const wf_value *ids)
{
    add_matching(search, "/dev", "{nvidiactl,nvidia-uvm,nvidia-uvm-tools,nvidia-modeset,dxg}");
    if (!add_own(search, ids, cuda_devices(search)))
        add_matching(search, "/dev", "nvidia[0-9]*");
    if (strstr(wf_join_lines(search->arena, ids), "MIG-"))
        add_matching(search, "/dev/nvidia-caps", "*");
}

const wf_value *wf_devices_files(wf_arena *arena, const char *kind, const wf_value *ids,
                                 const wf_machine *machine)
{
    file_search search = {.arena = arena, .machine = machine, .found = wf_array(arena)};
    if (wf_streq(kind, "cuda")) {
        add_cuda_files(&search, ids);
    } else if (wf_streq(kind, "xpu")) { /* with by-path, where Level Zero looks first */
        add_matching(&search, "/dev", "dri");
    } else if (wf_word_in(kind, "rocm tpu")) {
        const wf_value *devices = wf_devices_all(arena, kind, machine);
        if (wf_streq(kind, "rocm"))
            add_matching(&search, "/dev", "kfd");
        else
            add_matching(&search, "/dev/vfio", "vfio");
        if (!add_own(&search, ids, devices)) {
            WF_EACH(device, devices)
                add_files_of(&search, device->value);
        }
    }
    return search.found;
}

/* Finds the libcuda that a program on this machine would load, or returns NULL. */
static const char *find_libcuda(wf_arena *arena, const wf_machine *machine)
{
    const char *folders =
        wf_format(arena,
                  "%s:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib:"
                  "/usr/local/nvidia/lib64:/usr/lib/wsl/lib:/run/opengl-driver/lib",
                  wf_text_at(machine->env, "LD_LIBRARY_PATH"));
    for (wf_span rest = wf_span_of(folders), folder; wf_split(&rest, ':', &folder);) {
        const char *path = wf_format(arena, "%.*s/libcuda.so.1", (int)folder.len, folder.ptr);
        if (folder.len && *path == '/' && !strstr(path, "/stubs/") &&
            wf_exists(wf_format(arena, "%s%s", machine->root, path)))
            return path;
    }
    return NULL;
}

const wf_value *wf_devices_driver(wf_arena *arena, const char *kind, const wf_machine *machine)
{
    file_search search = {.arena = arena, .machine = machine, .found = wf_array(arena)};
    if (!wf_streq(kind, "cuda"))
        return search.found;
    const char *library = find_libcuda(arena, machine);
    if (!library)
        return search.found;
    /* The files themselves end in the driver's version; the shorter names are links. */
    const char *real = wf_real_path(arena, wf_format(arena, "%s%s", machine->root, library));
    const char *version = strstr(wf_path_name(real), ".so");
    const char *pattern = wf_format(arena, "lib{cuda,nv}*%s", version ? version : ".so.1");
    const char *folder = wf_path_parent(arena, library);
    add_matching(&search, folder, pattern);
    if (!wf_exists(wf_format(arena, "%s%s/%s", machine->root, folder, wf_path_name(real)))) /* as on Debian */
        add_matching(&search, wf_path_parent(arena, real + strlen(machine->root)), pattern);
    const char *tool = wf_find_program(arena, &wf_host_fs, wf_text_at(machine->env, "PATH"), "nvidia-smi");
    if (tool)
        wf_push(arena, search.found, wf_string(arena, tool));
    return search.found;
}

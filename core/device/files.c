/* The parts of vendors.h that say what a sandbox or container needs of a device. */
#include "device/probe.h"

#include "base/pattern.h"
#include "process/place.h"

typedef struct search {
    wf_arena *arena;
    const wf_machine *machine;
    wf_value *found;
} search;

const char *wf_devices_cdi_kind(const char *kind)
{
    return wf_streq(kind, "cuda")   ? "nvidia.com/gpu"
           : wf_streq(kind, "rocm") ? "amd.com/gpu"
           : wf_streq(kind, "xpu")  ? "intel.com/gpu"
                                    : NULL;
}

bool wf_ids_are_positions(const wf_value *ids)
{
    WF_EACH(id, ids) {
        if (wf_is_digit(*wf_value_text(id->value)))
            return true;
    }
    return false;
}

static void add_matching(const search *s, const char *folder, const char *pattern)
{
    const wf_value *names = wf_names_in(s->arena, wf_format(s->arena, "%s%s", s->machine->root, folder));
    WF_EACH(name, names) {
        if (wf_name_matches(pattern, wf_value_text(name->value)))
            wf_push(s->arena, s->found,
                    wf_string(s->arena, wf_path_join(s->arena, folder, wf_value_text(name->value))));
    }
}

/* From the lines "Name: value" that the driver writes about a GPU. */
static const char *field(wf_arena *arena, const char *text, const char *name)
{
    const char *start = strstr(text, name);
    wf_span value = start ? wf_trim((wf_span){start + strlen(name), strcspn(start + strlen(name), "\n")})
                          : wf_span_of("");
    return wf_strndup(arena, value.ptr, value.len);
}

/* The driver's numbers for the files are neither CUDA's nor nvidia-smi's. */
static const wf_value *cuda_devices(const search *s)
{
    const char *folder = wf_format(s->arena, "%s/proc/driver/nvidia/gpus", s->machine->root);
    const wf_value *addresses = wf_names_in(s->arena, folder);
    wf_value *devices = wf_array(s->arena);
    WF_EACH(address, addresses) {
        const char *text = wf_attribute(
            s->arena, wf_path_join(s->arena, folder, wf_value_text(address->value)), "information");
        const char *minor = field(s->arena, text, "Device Minor:");
        wf_value *device = wf_object(s->arena), *files = wf_array(s->arena);
        wf_push(s->arena, files, wf_string(s->arena, wf_format(s->arena, "/dev/nvidia%s", minor)));
        wf_set_text(s->arena, device, "id", field(s->arena, text, "GPU UUID:"));
        wf_set(s->arena, device, "files", files);
        if (wf_is_digit(*minor))
            wf_push(s->arena, devices, device);
    }
    return devices;
}

static void add_files_of(const search *s, const wf_value *device)
{
    WF_EACH(file, wf_value_get(device, "files")) {
        const char *path = wf_value_text(file->value);
        add_matching(s, wf_path_parent(s->arena, path), wf_path_name(path));
    }
}

/* Adds nothing, and gives false, unless every id is the UUID of one of the devices. */
static bool add_own(const search *s, const wf_value *ids, const wf_value *devices)
{
    bool is_exact = !wf_ids_are_positions(ids);
    WF_EACH(id, ids)
        is_exact &= wf_device_named(devices, wf_value_text(id->value)) != NULL;
    WF_EACH(id, is_exact ? ids : NULL)
        add_files_of(s, wf_device_named(devices, wf_value_text(id->value)));
    return is_exact;
}

static void add_cuda_files(const search *s, const wf_value *ids)
{
    add_matching(s, "/dev", "{nvidiactl,nvidia-uvm,nvidia-uvm-tools,nvidia-modeset,dxg}");
    if (!add_own(s, ids, cuda_devices(s)))
        add_matching(s, "/dev", "nvidia[0-9]*");
    if (strstr(wf_join_lines(s->arena, ids), "MIG-"))
        add_matching(s, "/dev/nvidia-caps", "*");
}

const wf_value *wf_devices_files(wf_arena *arena, const char *kind, const wf_value *ids,
                                 const wf_machine *machine)
{
    search s = {arena, machine, wf_array(arena)};
    if (wf_streq(kind, "cuda")) {
        add_cuda_files(&s, ids);
    } else if (wf_streq(kind, "xpu")) { /* with by-path, where Level Zero looks first */
        add_matching(&s, "/dev", "dri");
    } else if (wf_word_in(kind, "rocm tpu")) {
        const wf_value *devices = wf_devices_all(arena, kind, machine);
        if (wf_streq(kind, "rocm"))
            add_matching(&s, "/dev", "kfd");
        else
            add_matching(&s, "/dev/vfio", "vfio");
        const wf_value *whole_kind = add_own(&s, ids, devices) ? NULL : devices;
        WF_EACH(device, whole_kind)
            add_files_of(&s, device->value);
    }
    return s.found;
}

/* The libcuda that a program on this machine would load, or NULL. */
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
    search s = {arena, machine, wf_array(arena)};
    const char *library = wf_streq(kind, "cuda") ? find_libcuda(arena, machine) : NULL;
    if (!library)
        return s.found;
    /* The files themselves end in the driver's version; the shorter names are links. */
    const char *real = wf_real_path(arena, wf_format(arena, "%s%s", machine->root, library)),
               *version = strstr(wf_path_name(real), ".so");
    const char *pattern = wf_format(arena, "lib{cuda,nv}*%s", version ? version : ".so.1");
    const char *folder = wf_path_parent(arena, library);
    add_matching(&s, folder, pattern);
    if (!wf_exists(wf_format(arena, "%s%s/%s", machine->root, folder, wf_path_name(real))))
        add_matching(&s, wf_path_parent(arena, real + strlen(machine->root)), pattern); /* as on Debian */
    const char *tool = wf_find_program(arena, &wf_host_fs, wf_text_at(machine->env, "PATH"), "nvidia-smi");
    if (tool)
        wf_push(arena, s.found, wf_string(arena, tool));
    return s.found;
}

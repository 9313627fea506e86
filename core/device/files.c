/* The parts of vendors.h that say what a sandbox or container needs of a device. */
#include "device/vendors.h"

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

static const wf_value *cuda_nodes(const search *s)
{
    const char *folder = wf_format(s->arena, "%s/proc/driver/nvidia/gpus", s->machine->root);
    const wf_value *addresses = wf_names_in(s->arena, folder);
    wf_value *nodes = wf_map(s->arena);
    WF_EACH(address, addresses) {
        WF_AUTO_BUF wf_buf text = {0};
        wf_error ignored;
        if (wf_read_file(&text,
                         wf_format(s->arena, "%s/%s/information", folder, wf_value_text(address->value)),
                         1 << 20, &ignored) == 0)
            wf_set_text(
                s->arena, nodes, field(s->arena, wf_buf_text(&text), "GPU UUID:"),
                wf_format(s->arena, "nvidia%s", field(s->arena, wf_buf_text(&text), "Device Minor:")));
    }
    return nodes;
}

static const wf_value *rocm_nodes(const search *s)
{
    const wf_value *devices = NULL;
    wf_value *nodes = wf_map(s->arena);
    wf_error ignored;
    if (wf_devices_discover(&devices, s->arena, "rocm", &(wf_machine){s->machine->root}, &ignored) < 0)
        return nodes;
    WF_EACH(device, devices)
        wf_set(s->arena, nodes, wf_text_at(device->value, "id"), wf_value_get(device->value, "node"));
    return nodes;
}

/* `nodes` gives an id's file in `folder`. Unless every id has one, it takes all that match. */
static void add_own(const search *s, const wf_value *ids, const wf_value *nodes, const char *folder,
                    const char *pattern)
{
    bool is_exact = !wf_ids_are_positions(ids);
    WF_EACH(id, ids)
        is_exact &= wf_find(nodes, wf_value_text(id->value)) != NULL;
    if (!is_exact)
        add_matching(s, folder, pattern);
    WF_EACH(id, is_exact ? ids : NULL)
        add_matching(s, folder, wf_text_at(nodes, wf_value_text(id->value)));
}

const wf_value *wf_devices_files(wf_arena *arena, const char *kind, const wf_value *ids,
                                 const wf_machine *machine)
{
    search s = {arena, machine, wf_array(arena)};
    if (wf_streq(kind, "cuda")) {
        add_matching(&s, "/dev", "{nvidiactl,nvidia-uvm,nvidia-uvm-tools,nvidia-modeset,dxg}");
        add_own(&s, ids, cuda_nodes(&s), "/dev", "nvidia[0-9]*");
        if (wf_starts_with(wf_value_text(wf_value_at(ids, 0)), "MIG-"))
            add_matching(&s, "/dev/nvidia-caps", "*");
    } else if (wf_streq(kind, "rocm")) {
        add_matching(&s, "/dev", "kfd");
        add_own(&s, ids, rocm_nodes(&s), "/dev/dri", "renderD*");
    } else if (wf_streq(kind, "xpu")) {
        add_matching(&s, "/dev", "dri");
    } else if (wf_streq(kind, "tpu")) {
        add_matching(&s, "/dev", "{accel[0-9]*,vfio}");
    }
    return s.found;
}

const wf_value *wf_devices_driver(wf_arena *arena, const char *kind, const wf_machine *machine)
{
    search s = {arena, machine, wf_array(arena)};
    const char *folders =
        wf_format(arena,
                  "%s:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib:"
                  "/usr/local/nvidia/lib64:/usr/lib/wsl/lib:/run/opengl-driver/lib",
                  wf_text_at(machine->env, "LD_LIBRARY_PATH"));
    const char *library = NULL;
    for (wf_span rest = wf_span_of(folders), folder;
         wf_streq(kind, "cuda") && !library && wf_split(&rest, ':', &folder);) {
        const char *path = wf_format(arena, "%.*s/libcuda.so.1", (int)folder.len, folder.ptr);
        if (folder.len && !strstr(path, "/stubs/") &&
            wf_exists(wf_format(arena, "%s%s", machine->root, path)))
            library = path;
    }
    if (!library)
        return s.found;
    /* The files themselves end in the driver's version; the shorter names are links. */
    const char *real = wf_real_path(arena, wf_format(arena, "%s%s", machine->root, library)),
               *version = strstr(wf_path_name(real), ".so");
    const char *pattern = wf_format(arena, "lib{cuda,nv}*%s", version ? version : ".so.1");
    add_matching(&s, wf_path_parent(arena, library), pattern);
    if (!wf_value_count(s.found)) /* Debian keeps them in a folder of their own */
        add_matching(&s, wf_path_parent(arena, real + strlen(machine->root)), pattern);
    const char *tool = wf_find_program(arena, &wf_host_fs, wf_text_at(machine->env, "PATH"), "nvidia-smi");
    if (tool)
        wf_push(arena, s.found, wf_string(arena, tool));
    return s.found;
}

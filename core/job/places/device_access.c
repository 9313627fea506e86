/* Turns a lease into the device files, libraries and variables that a box needs, from the vendor's CDI spec
 * where there is one. */
#include "device/vendors.h"
#include "job/internal.h"
#include "model/loader.h"
#include "model/yaml/reader.h"

#include <limits.h>
#include <unistd.h>

/* Where NVIDIA's own images look for the driver. */
#define DRIVER_FOLDER "/usr/local/nvidia"

static void add_library_folder(const wf_device_access *access, const char *folder)
{
    WF_EACH(known, access->libraries) {
        if (wf_streq(wf_value_text(known->value), folder))
            return;
    }
    wf_push(access->mounts->arena, access->libraries, wf_string(access->mounts->arena, folder));
}

static void append_to_path(const wf_device_access *access, const char *variable, const char *folder)
{
    wf_arena *arena = access->mounts->arena;
    const char *old = wf_text_at(access->env, variable);
    const char *path = *old ? wf_format(arena, "%s:%s", old, folder) : folder;
    wf_set_text(arena, access->env, variable, path);
}

/* Mounts a library, and makes the links to it that this machine has: programs ask for it by their names. */
static void add_library(const wf_device_access *access, const char *source, const char *target)
{
    static const char *const endings[] = {".so", ".so.0", ".so.1", ".so.2", ".so.4"};
    wf_arena *arena = access->mounts->arena;
    const char *source_folder = wf_path_parent(arena, source);
    const char *target_folder = wf_path_parent(arena, target);
    const char *real = wf_real_path(arena, source);
    const char *file = wf_path_name(source);
    const char *stem = wf_strndup(arena, file, (size_t)(strstr(file, ".so") - file));
    for (size_t i = 0; i < WF_COUNT(endings); i++) {
        const char *name = wf_format(arena, "%s%s", stem, endings[i]);
        bool leads_to_it = wf_streq(wf_real_path(arena, wf_path_join(arena, source_folder, name)), real);
        if (leads_to_it && !wf_streq(name, wf_path_name(target)))
            wf_mounts_add(access->mounts, WF_LINK, wf_path_name(target),
                          wf_path_join(arena, target_folder, name));
    }
    wf_mounts_add(access->mounts, WF_READ_ONLY, source, target);
    add_library_folder(access, target_folder);
}

static bool is_library(const char *path)
{
    return wf_starts_with(wf_path_name(path), "lib") && strstr(wf_path_name(path), ".so");
}

/* Adds a mount from a CDI spec. A socket or device file may be missing, as those come and go. A library that
 * is gone means a new driver, and without one a suite would find no device and skip its tests. */
static int add_cdi_mount(const wf_device_access *access, const wf_value *mount, wf_error *err)
{
    const char *source = wf_text_at(mount, "hostPath");
    const char *target = wf_text_at(mount, "containerPath");
    struct stat info;
    if (*source != '/' || *target != '/')
        return WF_OK;
    if (stat(source, &info) < 0) {
        if (!is_library(source))
            return WF_OK;
        return wf_fail(err, WF_ENOTFOUND, "the CDI spec %s is out of date: %s does not exist",
                       mount->pos.file, source);
    }
    if (S_ISREG(info.st_mode) && is_library(source))
        add_library(access, source, target);
    else
        wf_mounts_add(access->mounts, WF_READ_ONLY, source, target);
    return WF_OK;
}

/* Makes the links that a hook of NVIDIA's would, which its arguments spell out. Hooks are programs for the
 * host, and are not run. */
static void add_cdi_links(const wf_device_access *access, const wf_value *hook)
{
    WF_EACH(argument, wf_value_get(hook, "args")) {
        const char *text = wf_value_text(argument->value);
        const char *colons = strstr(text, "::/");
        if (wf_starts_with(text, "--link="))
            text += strlen("--link=");
        if (colons)
            wf_mounts_add(access->mounts, WF_LINK,
                          wf_strndup(access->mounts->arena, text, (size_t)(colons - text)), colons + 2);
    }
}

/* Applies the containerEdits of a CDI spec or of one of its devices. A sandbox needs no mounts or links. */
static int add_cdi_edits(const wf_device_access *access, const wf_value *owner, wf_error *err)
{
    wf_arena *arena = access->mounts->arena;
    const wf_value *edits = wf_value_get(owner, "containerEdits");
    WF_EACH(device_file, wf_value_get(edits, "deviceNodes")) {
        const char *path = wf_text_at(device_file->value, "path");
        const char *source = wf_get_text(device_file->value, "hostPath");
        if (!source)
            source = path;
        if (wf_exists(source))
            wf_mounts_add(access->mounts, WF_DEVICE, source, path);
    }
    WF_EACH(entry, wf_value_get(edits, "env")) {
        const char *pair = wf_value_text(entry->value);
        const char *equals = strchr(pair, '=');
        if (equals)
            wf_set_text(arena, access->env, wf_strndup(arena, pair, (size_t)(equals - pair)), equals + 1);
    }
    if (!access->libraries)
        return WF_OK;
    WF_EACH(hook, wf_value_get(edits, "hooks"))
        add_cdi_links(access, hook->value);
    WF_EACH(mount, wf_value_get(edits, "mounts"))
        WF_TRY(add_cdi_mount(access, mount->value, err));
    return WF_OK;
}

static void add_cdi_devices(wf_arena *arena, wf_value *devices, const wf_value *spec)
{
    WF_EACH(device, wf_value_get(spec, "devices")) {
        wf_value *found = wf_object(arena);
        wf_set(arena, found, "spec", spec);
        wf_set(arena, found, "device", device->value);
        wf_set(arena, devices, wf_to_text(arena, wf_value_get(device->value, "name")), found);
    }
}

/* Reads a CDI spec; NULL if the file is none, or is broken. YAML reads JSON too. */
static const wf_value *read_cdi_spec(wf_arena *arena, const char *path)
{
    if (!wf_ends_with(path, ".json") && !wf_ends_with(path, ".yaml"))
        return NULL;
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, path, WF_MAX_FILE_SIZE, &ignored) < 0)
        return NULL;
    wf_diagnostics diagnostics = {.arena = arena};
    return wf_yaml_read(&diagnostics, path, wf_span_of(wf_buf_keep(&text, arena)));
}

/* Finds the devices of a CDI kind (may be NULL): name -> {spec, device}. They may be spread over several
 * specs, and for one name the later folder wins. */
static const wf_value *find_cdi_devices(wf_arena *arena, const wf_value *env, const char *kind)
{
    wf_value *devices = wf_map(arena);
    if (!kind)
        return devices;
    const char *folders = wf_get_text(env, "WFRUN_CDI_PATH");
    wf_span rest = wf_span_of(folders ? folders : "/etc/cdi:/var/run/cdi");
    wf_span piece;
    while (wf_split(&rest, ':', &piece)) {
        const char *folder = wf_strndup(arena, piece.ptr, piece.len);
        const wf_value *names = wf_names_in(arena, folder);
        WF_EACH(name, names) {
            const wf_value *spec =
                read_cdi_spec(arena, wf_path_join(arena, folder, wf_value_text(name->value)));
            if (spec && wf_streq(wf_get_text(spec, "kind"), kind))
                add_cdi_devices(arena, devices, spec);
        }
    }
    return devices;
}

/* Applies the edits of the chosen devices, each after those of its spec. */
static int add_from_specs(const wf_device_access *access, const wf_value *chosen, wf_error *err)
{
    const wf_value *last_spec = NULL;
    WF_EACH(found, chosen) {
        const wf_value *spec = wf_value_get(found->value, "spec");
        if (spec != last_spec)
            WF_TRY(add_cdi_edits(access, spec, err));
        WF_TRY(add_cdi_edits(access, wf_value_get(found->value, "device"), err));
        last_spec = spec;
    }
    return WF_OK;
}

/* Adds devices whose kind the settings map to the CDI kind `kind`. */
static int add_declared(const wf_device_access *access, const wf_device_set *held, const char *kind,
                        const wf_value *env, wf_error *err)
{
    wf_arena *arena = access->mounts->arena;
    const wf_value *devices = find_cdi_devices(arena, env, kind);
    wf_value *chosen = wf_array(arena);
    if (!wf_value_count(devices))
        return wf_fail(err, WF_ENOTFOUND, "there is no CDI spec for %s", kind);
    WF_EACH(id, held->ids) {
        const char *name = wf_value_text(id->value);
        if (!wf_find(devices, name))
            return wf_fail(err, WF_ENOTFOUND, "the CDI spec for %s has no device '%s'", kind, name);
        wf_push(arena, chosen, wf_value_get(devices, name));
    }
    return add_from_specs(access, chosen, err);
}

/* Mounts a driver's libraries and programs where NVIDIA's images look for them. */
static void add_driver(const wf_device_access *access, const wf_value *driver)
{
    wf_arena *arena = access->mounts->arena;
    WF_EACH(file, driver) {
        const char *path = wf_value_text(file->value);
        const char *name = wf_path_name(path);
        if (strstr(name, ".so")) {
            add_library(access, path, wf_path_join(arena, DRIVER_FOLDER "/lib64", name));
        } else {
            wf_mounts_add(access->mounts, WF_READ_ONLY, path,
                          wf_path_join(arena, DRIVER_FOLDER "/bin", name));
            append_to_path(access, "PATH", DRIVER_FOLDER "/bin");
        }
    }
}

/* Adds devices of a kind that wfrun knows. A vendor's spec may know a device only by a number of its own. It
 * then gives just the driver, which is why the device files always come from the machine as well. */
static int add_vendors(const wf_device_access *access, const wf_device_set *held, const wf_machine *machine,
                       wf_error *err)
{
    wf_arena *arena = access->mounts->arena;
    const wf_value *files = wf_devices_files(arena, held->kind, held->ids, machine);
    WF_EACH(file, files)
        wf_mounts_add(access->mounts, WF_DEVICE, wf_value_text(file->value), NULL);
    const wf_value *devices = find_cdi_devices(arena, machine->env, wf_devices_cdi_kind(held->kind));
    if (!wf_value_count(devices)) {
        if (access->libraries)
            add_driver(access, wf_devices_driver(arena, held->kind, machine));
        return WF_OK;
    }
    if (wf_ids_are_positions(held->ids))
        return add_from_specs(access, devices, err);
    wf_value *chosen = wf_array(arena);
    WF_EACH(id, held->ids) {
        if (wf_find(devices, wf_value_text(id->value)))
            wf_push(arena, chosen, wf_value_get(devices, wf_value_text(id->value)));
    }
    if (wf_value_count(chosen))
        return add_from_specs(access, chosen, err);
    const wf_value *last = wf_value_at(devices, devices->count - 1);
    return add_cdi_edits(access, wf_value_get(last, "spec"), err);
}

/* Mounts a file that the settings list for a device, which need not be a device file. */
static int add_listed_file(const wf_device_access *access, const char *path, const char *kind, wf_error *err)
{
    if (!wf_exists(path))
        return wf_fail(err, WF_ENOTFOUND, "the %s device's file %s does not exist", kind, path);
    struct stat info;
    bool is_plain = stat(path, &info) == 0 && !S_ISCHR(info.st_mode) && !S_ISBLK(info.st_mode) &&
                    !wf_path_within("/dev", path);
    wf_mounts_add(access->mounts, is_plain ? WF_WRITABLE : WF_DEVICE, path, NULL);
    return WF_OK;
}

int wf_add_device_access(const wf_device_access *access, wf_session *session, const wf_device_set *held,
                         wf_error *err)
{
    wf_arena *arena = access->mounts->arena;
    const wf_inventory *inventory = wf_session_devices(session);
    const wf_value *files = wf_inventory_files(arena, inventory, held);
    WF_EACH(file, files)
        WF_TRY(add_listed_file(access, wf_value_text(file->value), held->kind, err));
    const char *declared = wf_get_text(wf_value_get(inventory->declared, held->kind), "cdi");
    if (declared)
        WF_TRY(add_declared(access, held, declared, inventory->env, err));
    else
        WF_TRY(add_vendors(access, held, &(wf_machine){.root = "", .env = inventory->env}, err));
    WF_EACH(folder, access->libraries)
        append_to_path(access, "LD_LIBRARY_PATH", wf_value_text(folder->value));
    return wf_arena_check(arena, err);
}

#include "container/root.h"

#include "base/digest.h"
#include "container/names.h"
#include "container/sandbox/sandbox.h"
#include "process/subids.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

enum { MAX_COPIED = 1 << 20 };

#define KERNEL_FILE_SYSTEMS "autofs nsfs proc sysfs devtmpfs devpts cgroup cgroup2"

/* Folders that are made anew in every box, or out of sight. */
static const char *const replaced[] = {"/proc", "/sys", "/dev", "/run", "/var/run", NULL};
/* Folders of other programs' containers: many mounts, and nothing that a job needs. */
static const char *const foreign[] = {"/var/lib/docker", "/var/lib/containers", "/var/lib/kubelet", NULL};

static bool is_within(const char *const *folders, const char *path)
{
    for (; *folders; folders++)
        if (wf_path_within(*folders, path))
            return true;
    return false;
}

void wf_root_add(wf_root_plan *plan, wf_setup_op_kind kind, uint16_t flags, uint32_t number, const char *a,
                 const char *b)
{
    wf_setup_op_add(&plan->ops, (wf_setup_op){.kind = (uint16_t)kind, .flags = flags, .number = number}, a,
                    b);
}

const char *wf_root_part(wf_root_plan *plan, const char *target, bool for_overlay)
{
    return wf_format(plan->arena, "%s/%s%s", plan->spec->layer,
                     for_overlay && plan->in_memory ? "memory/" : "", wf_digest_name(plan->arena, target));
}

/* Covers `target` with an empty folder of the layer. */
static void add_fresh(wf_root_plan *plan, const char *target, mode_t mode)
{
    const char *folder = wf_path_join(plan->arena, wf_root_part(plan, target, false), "root");
    if (wf_make_folders(folder, 0700, &plan->error) == 0)
        chmod(folder, mode);
    else
        plan->error_number = errno;
    wf_root_add(plan, WF_DO_BIND, 0, 0, target, folder);
}

bool wf_root_can_stack(const char *folder)
{
    struct statfs system;
    return statfs(folder, &system) < 0 || system.f_type != OVERLAYFS_SUPER_MAGIC;
}

/* Mounts a folder on `target` for reading, without what only root may read. An overlay needs two layers. */
static void add_filtered(wf_root_plan *plan, const char *source, const char *target, uint16_t flags)
{
    wf_root_add(plan, WF_DO_LOWER, flags, 0, source, NULL);
    wf_root_add(plan, WF_DO_LOWER, 0, 0, wf_path_join(plan->arena, plan->spec->layer, "empty"), NULL);
    wf_root_add(plan, WF_DO_FILTER, flags, 0, target, NULL);
}

/* Adds the layers of the plan's skeleton for a folder. It has none for what is in another mount. */
static void add_skeleton(wf_root_plan *plan, const char *folder)
{
    static const char *const layers[] = {WF_SKELETON_FOLDERS, WF_SKELETON_STOPS};
    const char *inside = plan->skeleton ? wf_path_within(plan->skeleton_of, folder) : NULL;
    for (size_t i = 0; inside && i < WF_COUNT(layers); i++)
        wf_root_add(plan, WF_DO_LOWER, WF_MAY_FAIL, 0,
                    wf_format(plan->arena, "%s/%s/%s", plan->skeleton, layers[i], inside), NULL);
}

/* Mounts an overlay of `source` on `target`. Unless it is `required`, a read-only mount may stand in. A
 * sandbox's own layers are never an image's, so root can use the trusted attributes that let folders be
 * renamed. */
static void add_overlay(wf_root_plan *plan, const char *source, const char *target, bool required)
{
    uint16_t flags = required ? 0 : WF_MAY_FAIL;
    bool skeleton_hides = plan->skeleton && wf_streq(source, plan->skeleton_of) && !wf_root_can_stack(source);
    bool is_filtered = plan->filters && !skeleton_hides;
    if (is_filtered)
        add_filtered(plan, source, target, flags);
    add_skeleton(plan, source);
    wf_root_add(plan, WF_DO_LOWER, flags, is_filtered, is_filtered ? target : source, NULL);
    uint32_t how = plan->is_machines_root ? WF_OVERLAY_TRUSTED : 0;
    if (plan->is_late)
        how |= WF_OVERLAY_SYSTEM;
    else if (plan->sandbox)
        how |= WF_OVERLAY_OURS;
    wf_root_add(plan, WF_DO_OVERLAY, flags, how, target, wf_root_part(plan, target, true));
    if (!required && !is_filtered)
        wf_root_add(plan, WF_DO_BIND, WF_INSTEAD | WF_MAY_FAIL, WF_BIND_READ_ONLY | WF_BIND_ALONE, target,
                    source);
}

static bool has_mounts_below(const wf_root_plan *plan, const char *folder)
{
    WF_EACH(mount, plan->table) {
        const char *below = wf_path_within(folder, mount->key);
        if (below && *below)
            return true;
    }
    return false;
}

static bool anybody_may_read(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && info.st_mode & S_IROTH;
}

/* Adds the machine's mounts below `source`, which an overlay does not show. */
static void add_mounts_below(wf_root_plan *plan, const char *source, const char *target, bool is_layered)
{
    WF_EACH(mount, plan->table) {
        const char *below = wf_path_within(source, mount->key);
        if (!below || !*below || is_within(replaced, mount->key) || is_within(foreign, mount->key))
            continue;
        if (wf_word_in(wf_text_at(mount->value, "type"), KERNEL_FILE_SYSTEMS))
            continue;
        const char *at = wf_path_resolve(plan->arena, target, below);
        bool is_folder = wf_is_folder(mount->key);
        if (is_folder && plan->filters && wf_find(plan->sandbox->system, mount->key))
            continue; /* it has its own turn */
        if (is_folder && is_layered && !wf_flag_at(mount->value, "read_only"))
            add_overlay(plan, mount->key, at, false);
        else if (is_folder && plan->filters)
            add_filtered(plan, mount->key, at, WF_MAY_FAIL);
        else if (plan->is_late && wf_find(plan->sandbox->etc, mount->key))
            continue;
        else if (!plan->filters || anybody_may_read(mount->key)) /* such as /etc/hosts in a container */
            wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY | WF_BIND_ALONE, at, mount->key);
    }
}

void wf_root_add_read_only(wf_root_plan *plan, const char *folder)
{
    if (!plan->filters) {
        wf_root_add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY, folder, folder);
        return;
    }
    add_filtered(plan, folder, folder, 0);
    add_mounts_below(plan, folder, folder, false);
}

/* Adds one entry of a folder that wf_root_add_layered builds again. */
static void add_piece(wf_root_plan *plan, const char *source, const char *target)
{
    struct stat info;
    char content[PATH_MAX] = "";
    if (lstat(source, &info) < 0)
        return;
    if (S_ISDIR(info.st_mode))
        wf_root_add_layered(plan, source, target, false);
    else if (S_ISLNK(info.st_mode) && readlink(source, content, sizeof content - 1) > 0)
        wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, 0, target, content);
    else if (S_ISREG(info.st_mode) && info.st_size <= MAX_COPIED)
        wf_root_add(plan, WF_DO_COPY, WF_MAY_FAIL, WF_BIND_READ_ONLY, target, source);
    else if (S_ISREG(info.st_mode))
        wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, target, source);
}

/* In a user namespace the kernel refuses an overlay that would uncover what mounts hide, so such a folder is
 * built again from its pieces. */
void wf_root_add_layered(wf_root_plan *plan, const char *source, const char *target, bool required)
{
    struct stat info;
    if (stat(source, &info) < 0 || !S_ISDIR(info.st_mode)) {
        wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, target, source);
    } else if (plan->is_machines_root || !has_mounts_below(plan, source)) {
        add_overlay(plan, source, target, required);
        add_mounts_below(plan, source, target, true);
    } else {
        add_fresh(plan, target, info.st_mode & 07777);
        const wf_value *names = wf_names_in(plan->arena, source);
        WF_EACH(name, names)
            add_piece(plan, wf_path_join(plan->arena, source, wf_value_text(name->value)),
                      wf_path_join(plan->arena, target, wf_value_text(name->value)));
    }
}

void wf_root_add_kernel_folders(wf_root_plan *plan)
{
    static const char *const devices[] = {"/dev/zero", "/dev/full", "/dev/random", "/dev/urandom",
                                          "/dev/tty"};
    static const char *const links[][2] = {{"/dev/fd", "/proc/self/fd"},
                                           {"/dev/stdin", "/proc/self/fd/0"},
                                           {"/dev/stdout", "/proc/self/fd/1"},
                                           {"/dev/stderr", "/proc/self/fd/2"},
                                           {"/dev/ptmx", "pts/ptmx"}};
    /* The kernel lets the machine's root write these, whatever its capabilities. */
    static const char *const settings[] = {"sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"};
    uint64_t shm = plan->spec->shm_size;
    wf_root_add(plan, WF_DO_MOUNT, 0, 0, "/proc", "proc");
    for (size_t i = 0; geteuid() == 0 && i < WF_COUNT(settings); i++) {
        const char *path = wf_path_join(plan->arena, "/proc", settings[i]);
        if (wf_exists(path))
            wf_root_add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY, path, path);
    }
    /* wfrun opens files for a job with root's capabilities, and these hold the kernel's memory and log. */
    static const char *const closed[] = {"/proc/kcore", "/proc/kmsg"};
    for (size_t i = 0; geteuid() == 0 && i < WF_COUNT(closed); i++)
        wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, closed[i], "/dev/null");
    wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, "/sys", "/sys");
    wf_root_add(plan, WF_DO_MOUNT, 0, 0, "/dev", "tmpfs mode=755");
    uint32_t as_device = WF_BIND_READ_ONLY | WF_BIND_DEVICES;
    wf_root_add(plan, WF_DO_BIND, 0, as_device, "/dev/null", "/dev/null");
    for (size_t i = 0; i < WF_COUNT(devices); i++)
        wf_root_add(plan, WF_DO_BIND, WF_MAY_FAIL, as_device, devices[i], devices[i]);
    for (size_t i = 0; i < WF_COUNT(links); i++)
        wf_root_add(plan, WF_DO_LINK, 0, 0, links[i][0], links[i][1]);
    wf_root_add(plan, WF_DO_MOUNT, 0, 0, "/dev/pts", "devpts newinstance,ptmxmode=0666,mode=0620");
    const char *shm_mount = shm ? wf_format(plan->arena, "tmpfs size=%" PRIu64, shm) : "tmpfs";
    wf_root_add(plan, WF_DO_MOUNT, 0, 0, "/dev/shm", shm_mount);
}

const char *wf_root_read_text(wf_arena *arena, const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, path, MAX_COPIED * 16, &ignored) < 0)
        return "";
    return wf_buf_keep(&text, arena);
}

/* Builds a container's root from its image. */
static void add_image(wf_root_plan *plan, const char *root)
{
    const wf_box_spec *spec = plan->spec;
    const wf_value *layers = spec->image->layers;
    for (size_t i = wf_value_count(layers); i--;)
        wf_root_add(plan, WF_DO_LOWER, 0, 0,
                    wf_path_join(plan->arena, wf_value_text(wf_value_at(layers, i)), "root"), NULL);
    wf_root_add(plan, WF_DO_OVERLAY, 0, false, root, wf_root_part(plan, "/", true));
    wf_root_add(plan, WF_DO_ROOT, 0, 0, root, NULL);
    wf_root_add(plan, WF_DO_UMASK, 0, 022, NULL, NULL);
    wf_root_add(plan, WF_DO_FOLDER, 0, 01777, "/tmp", NULL);
    wf_root_add(plan, WF_DO_WRITE, 0, 0644, "/.dockerenv",
                ""); /* how scripts tell that they are in a container */
    wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, true, "/etc/mtab", "/proc/mounts");
    wf_root_add(plan, WF_DO_WRITE, 0, 0644, "/etc/resolv.conf", wf_resolver_text(plan->arena, spec->network));
    wf_root_add(plan, WF_DO_WRITE, 0, 0644, "/etc/hostname", wf_format(plan->arena, "%s\n", spec->hostname));
    wf_root_add_kernel_folders(plan);
}

/* Mounts an overlay of two folders of ours, which hold nothing that must be hidden from a box. */
static void add_stack(wf_root_plan *plan, const wf_mount *mount)
{
    uint32_t how = WF_OVERLAY_OURS;
    if (plan->is_machines_root)
        how |= WF_OVERLAY_TRUSTED;
    wf_root_add(plan, WF_DO_LOWER, 0, 0, mount->source, NULL);
    wf_root_add(plan, WF_DO_LOWER, WF_MAY_FAIL, 0, mount->under, NULL);
    wf_root_add(plan, WF_DO_OVERLAY, 0, how, mount->target, wf_root_part(plan, mount->target, true));
}

static void add_mount(wf_root_plan *plan, const wf_mount *mount)
{
    switch (mount->kind) {
    case WF_WRITABLE:
        wf_root_add(plan, WF_DO_BIND, 0, 0, mount->target, mount->source);
        break;
    case WF_READ_ONLY:
        wf_root_add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY, mount->target, mount->source);
        break;
    case WF_LAYERED:
        if (mount->under)
            add_stack(plan, mount);
        else
            wf_root_add_layered(plan, mount->source, mount->target, !plan->in_memory);
        break;
    case WF_DEVICE: /* read-only still lets it be written, but not chmod it for the whole machine */
        wf_root_add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY | WF_BIND_DEVICES, mount->target, mount->source);
        break;
    case WF_SCRATCH:
        wf_root_add(plan, WF_DO_MOUNT, 0, 0, mount->target,
                    wf_format(plan->arena, "tmpfs %s", mount->source));
        break;
    case WF_MASK:
        wf_root_add(plan, WF_DO_MASK, 0, 0, mount->target, NULL);
        break;
    case WF_LINK:
        break;
    }
}

const char *wf_root_begin(wf_root_plan *plan)
{
    plan->is_machines_root = wf_is_privileged() && wf_id_count() == UINT32_MAX;
    plan->table = wf_mount_table(plan->arena);
    if (plan->sandbox && plan->is_machines_root)
        wf_root_add(plan, WF_DO_MOUNT, 0, 0, wf_path_join(plan->arena, plan->spec->layer, "empty"), "tmpfs");
    return wf_path_join(plan->arena, plan->spec->layer, "mount");
}

int wf_root_check(wf_root_plan *plan, wf_error *err)
{
    *err = plan->error;
    if (plan->error.code) {
        errno = plan->error_number;
        return plan->error.code;
    }
    return wf_arena_check(plan->arena, err);
}

int wf_plan_root(wf_root_plan *plan, wf_error *err)
{
    const wf_box_spec *spec = plan->spec;
    const char *root = wf_root_begin(plan);
    const char *memory = wf_path_join(plan->arena, spec->layer, "memory");
    if (plan->in_memory)
        wf_root_add(plan, WF_DO_MOUNT, 0, 0, memory, "tmpfs");
    if (plan->in_memory && plan->sandbox)
        wf_root_add(plan, WF_DO_PASS_BACK, 0, 0, memory, NULL);
    if (plan->sandbox)
        WF_TRY(wf_sandbox_plan_root(plan, root, err));
    else
        add_image(plan, root);
    for (size_t i = 0; i < spec->mounts.count; i++)
        add_mount(plan, &spec->mounts.items[i]);
    wf_root_add(plan, WF_DO_PIVOT, 0, 0, NULL, NULL);
    if (plan->sandbox)
        wf_sandbox_plan_files(plan);
    return wf_root_check(plan, err);
}

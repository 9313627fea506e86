#include "container/root.h"

#include "base/digest.h"
#include "process/subids.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

enum { MAX_COPIED = 1 << 20 };

#define KERNEL_FILE_SYSTEMS "autofs nsfs proc sysfs devtmpfs devpts cgroup cgroup2"

/* Folders that are made anew in every box, or out of sight. */
static const char *const replaced[] = {"/proc", "/sys", "/dev", "/run", "/var/run", NULL};
static const char *const temporary[] = {"/tmp", "/var/tmp", NULL};
/* Folders of other programs' containers: many mounts, and nothing that a job needs. */
static const char *const foreign[] = {"/var/lib/docker", "/var/lib/containers", "/var/lib/kubelet", NULL};

static bool is_within(const char *const *folders, const char *path)
{
    for (; *folders; folders++)
        if (wf_path_within(*folders, path))
            return true;
    return false;
}

static void add(wf_root_plan *plan, wf_setup_op_kind kind, uint16_t flags, uint32_t number, const char *a,
                const char *b)
{
    wf_setup_op_add(&plan->ops, (wf_setup_op){.kind = (uint16_t)kind, .flags = flags, .number = number}, a,
                    b);
}

/* Names the folder, in the box's layer, that takes the changes at `target`. */
static const char *part_for(wf_root_plan *plan, const char *target, bool for_overlay)
{
    return wf_format(plan->arena, "%s/%s%s", plan->spec->layer,
                     for_overlay && plan->in_memory ? "memory/" : "", wf_digest_name(plan->arena, target));
}

/* Covers `target` with an empty folder of the layer. */
static void add_fresh(wf_root_plan *plan, const char *target, mode_t mode)
{
    const char *folder = wf_path_join(plan->arena, part_for(plan, target, false), "root");
    if (wf_make_folders(folder, 0700, &plan->error) == 0)
        chmod(folder, mode);
    else
        plan->error_number = errno;
    add(plan, WF_DO_BIND, 0, 0, target, folder);
}

/* Mounts an overlay of `source` on `at`, with its changes filed under `target`. Unless it is `required`, a
 * read-only bind may stand in. A sandbox's own layers are never an image's, so root can use the trusted
 * attributes that let folders be renamed. */
static void add_overlay(wf_root_plan *plan, const char *source, const char *target, const char *at,
                        bool required)
{
    uint16_t flags = required ? 0 : WF_MAY_FAIL;
    add(plan, WF_DO_LOWER, flags, 0, source, NULL);
    bool is_trusted = plan->privileged && wf_id_count() == UINT32_MAX;
    add(plan, WF_DO_OVERLAY, flags, is_trusted, at, part_for(plan, target, true));
    if (!required)
        add(plan, WF_DO_BIND, WF_INSTEAD | WF_MAY_FAIL, WF_BIND_READ_ONLY | WF_BIND_ALONE, at, source);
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

/* Adds the machine's mounts below `source`. An overlay does not show them, so each gets one of its own. */
static void add_mounts_below(wf_root_plan *plan, const char *source, const char *target)
{
    WF_EACH(mount, plan->table) {
        const char *below = wf_path_within(source, mount->key);
        if (!below || !*below || is_within(replaced, mount->key) || is_within(foreign, mount->key))
            continue;
        if (wf_word_in(wf_text_at(mount->value, "type"), KERNEL_FILE_SYSTEMS))
            continue;
        const char *at = wf_path_resolve(plan->arena, target, below);
        if (wf_flag_at(mount->value, "read_only"))
            add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY | WF_BIND_ALONE, at, mount->key);
        else if (wf_is_folder(mount->key))
            add_overlay(plan, mount->key, at, at, false);
        else /* such as /etc/hosts in a container */
            add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, at, mount->key);
    }
}

static void add_layered(wf_root_plan *plan, const char *source, const char *target, bool required);

/* Adds one entry of a folder that add_layered builds again. */
static void add_piece(wf_root_plan *plan, const char *source, const char *target)
{
    struct stat info;
    char content[PATH_MAX] = "";
    if (lstat(source, &info) < 0)
        return;
    if (S_ISDIR(info.st_mode))
        add_layered(plan, source, target, false);
    else if (S_ISLNK(info.st_mode) && readlink(source, content, sizeof content - 1) > 0)
        add(plan, WF_DO_LINK, WF_MAY_FAIL, 0, target, content);
    else if (S_ISREG(info.st_mode) && info.st_size <= MAX_COPIED)
        add(plan, WF_DO_COPY, WF_MAY_FAIL, WF_BIND_READ_ONLY, target, source);
    else if (S_ISREG(info.st_mode))
        add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, target, source);
}

/* Shows `source` so that writes go to the layer. In a user namespace the kernel refuses an overlay that would
 * uncover what mounts hide, so such a folder is built again from its pieces. */
static void add_layered(wf_root_plan *plan, const char *source, const char *target, bool required)
{
    struct stat info;
    if (stat(source, &info) < 0 || !S_ISDIR(info.st_mode)) {
        add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, target, source);
    } else if (plan->privileged || !has_mounts_below(plan, source)) {
        add_overlay(plan, source, target, target, required);
        add_mounts_below(plan, source, target);
    } else {
        add_fresh(plan, target, info.st_mode & 07777);
        const wf_value *names = wf_names_in(plan->arena, source);
        WF_EACH(name, names)
            add_piece(plan, wf_path_join(plan->arena, source, wf_value_text(name->value)),
                      wf_path_join(plan->arena, target, wf_value_text(name->value)));
    }
}

static void add_kernel_folders(wf_root_plan *plan)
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
    add(plan, WF_DO_MOUNT, 0, 0, "/proc", "proc");
    for (size_t i = 0; geteuid() == 0 && i < WF_COUNT(settings); i++) {
        const char *path = wf_path_join(plan->arena, "/proc", settings[i]);
        if (wf_exists(path))
            add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY, path, path);
    }
    add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, "/sys", "/sys");
    add(plan, WF_DO_MOUNT, 0, 0, "/dev", "tmpfs mode=755");
    uint32_t as_device = WF_BIND_READ_ONLY | WF_BIND_DEVICES;
    add(plan, WF_DO_BIND, 0, as_device, "/dev/null", "/dev/null");
    for (size_t i = 0; i < WF_COUNT(devices); i++)
        add(plan, WF_DO_BIND, WF_MAY_FAIL, as_device, devices[i], devices[i]);
    for (size_t i = 0; i < WF_COUNT(links); i++)
        add(plan, WF_DO_LINK, 0, 0, links[i][0], links[i][1]);
    add(plan, WF_DO_MOUNT, 0, 0, "/dev/pts", "devpts newinstance,ptmxmode=0666,mode=0620");
    const char *shm_mount = shm ? wf_format(plan->arena, "tmpfs size=%" PRIu64, shm) : "tmpfs";
    add(plan, WF_DO_MOUNT, 0, 0, "/dev/shm", shm_mount);
}

static const char *read_text(wf_arena *arena, const char *path)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, path, MAX_COPIED * 16, &ignored) < 0)
        return "";
    return wf_buf_keep(&text, arena);
}

/* Gives the text of the box's /etc/resolv.conf. */
static const char *resolver(wf_root_plan *plan)
{
    const char *own = read_text(plan->arena, "/etc/resolv.conf");
    if (!plan->spec->network)
        return own;
    WF_AUTO_BUF wf_buf text = {0};
    wf_buf_printf(&text, "nameserver %s\n", plan->nameserver ? plan->nameserver : "127.0.0.1");
    for (wf_span rest = wf_span_of(own), line; wf_split(&rest, '\n', &line);)
        if (wf_starts_with(line.ptr, "search") || wf_starts_with(line.ptr, "domain"))
            wf_buf_printf(&text, "%.*s\n", (int)line.len, line.ptr);
    return wf_buf_keep(&text, plan->arena);
}

/* Builds a container's root from its image. */
static void add_image(wf_root_plan *plan, const char *root)
{
    const wf_box_spec *spec = plan->spec;
    const wf_value *layers = spec->image->layers;
    for (size_t i = wf_value_count(layers); i--;)
        add(plan, WF_DO_LOWER, 0, 0, wf_path_join(plan->arena, wf_value_text(wf_value_at(layers, i)), "root"),
            NULL);
    add(plan, WF_DO_OVERLAY, 0, false, root, part_for(plan, "/", true));
    add(plan, WF_DO_ROOT, 0, 0, root, NULL);
    add(plan, WF_DO_UMASK, 0, 022, NULL, NULL);
    add(plan, WF_DO_FOLDER, 0, 01777, "/tmp", NULL);
    add(plan, WF_DO_WRITE, 0, 0644, "/.dockerenv", ""); /* how scripts tell that they are in a container */
    add(plan, WF_DO_LINK, WF_MAY_FAIL, true, "/etc/mtab", "/proc/mounts");
    add(plan, WF_DO_WRITE, 0, 0644, "/etc/resolv.conf", resolver(plan));
    add(plan, WF_DO_WRITE, 0, 0644, "/etc/hostname", wf_format(plan->arena, "%s\n", spec->hostname));
    const char *machine_hosts = "";
    if (!spec->network)
        machine_hosts = read_text(plan->arena, "/etc/hosts");
    add(plan, WF_DO_WRITE, 0, 0644, "/etc/hosts",
        wf_format(plan->arena, "%s\n127.0.0.1 localhost %s\n::1 localhost ip6-localhost\n", machine_hosts,
                  spec->hostname));
    add_kernel_folders(plan);
}

/* Mounts a new file over one of the machine's, which may be read-only, or a link into /run. */
static void replace_file(wf_root_plan *plan, const char *path, const char *text)
{
    const char *copy = wf_path_join(plan->arena, plan->spec->layer, wf_path_name(path));
    if (wf_write_file(copy, wf_span_of(text), &plan->error) == 0)
        chmod(copy, 0644);
    else
        plan->error_number = errno;
    add(plan, WF_DO_BIND, WF_MAY_FAIL, 0, wf_real_path(plan->arena, path), copy);
}

/* Mounts an empty /run, but with the machine's links: some systems reach their programs through those. */
static void add_run_folder(wf_root_plan *plan)
{
    add(plan, WF_DO_MOUNT, 0, 0, "/run", "tmpfs mode=755");
    add(plan, WF_DO_FOLDER, 0, 01777, "/run/lock", NULL);
    const wf_value *names = wf_names_in(plan->arena, "/run");
    WF_EACH(name, names) {
        const char *path = wf_path_join(plan->arena, "/run", wf_value_text(name->value));
        char content[PATH_MAX] = "";
        if (readlink(path, content, sizeof content - 1) > 0)
            add(plan, WF_DO_LINK, WF_MAY_FAIL, 0, path, content);
    }
}

/* Builds a sandbox's root from this machine's. */
static void add_machine(wf_root_plan *plan, const char *root)
{
    if (plan->privileged)
        add_overlay(plan, "/", "/", root, true);
    else
        add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY, root, "/");
    add(plan, WF_DO_ROOT, 0, 0, root, NULL);
    if (plan->privileged) {
        add_mounts_below(plan, "/", "/");
    } else {
        for (const char *const *folder = temporary; *folder; folder++)
            if (wf_is_folder(*folder))
                add_fresh(plan, *folder, 01777);
    }
    add_kernel_folders(plan);
    add_run_folder(plan);
    if (plan->spec->network || is_within(replaced, wf_real_path(plan->arena, "/etc/resolv.conf")))
        replace_file(plan, "/etc/resolv.conf", resolver(plan));
    if (plan->spec->hosts)
        replace_file(plan, "/etc/hosts",
                     wf_format(plan->arena, "%s%s", plan->spec->hosts, read_text(plan->arena, "/etc/hosts")));
}

/* Returns whether a layered or revealed path needs a mount of its own. In a sandbox, it may be in sight, or
 * writable, already. */
static bool needs_mount(const wf_root_plan *plan, const wf_mount *mount)
{
    const wf_mounts earlier = {.items = plan->spec->mounts.items,
                               .count = (size_t)(mount - plan->spec->mounts.items)};
    if (plan->spec->image)
        return true;
    if (wf_mounts_cover(&earlier, WF_WRITABLE, mount->target) ||
        wf_mounts_cover(&earlier, WF_LAYERED, mount->target))
        return false;
    for (const char *const *folder = temporary; *folder; folder++)
        if (wf_path_within(*folder, mount->target))
            return !plan->privileged && !wf_streq(*folder, mount->target);
    return is_within(replaced, mount->target) || (mount->kind == WF_LAYERED && !plan->privileged);
}

static void add_mount(wf_root_plan *plan, const wf_mount *mount)
{
    switch (mount->kind) {
    case WF_WRITABLE:
        add(plan, WF_DO_BIND, 0, 0, mount->target, mount->source);
        break;
    case WF_READ_ONLY:
        add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY, mount->target, mount->source);
        break;
    case WF_LAYERED:
        if (needs_mount(plan, mount))
            add_layered(plan, mount->source, mount->target, !plan->in_memory);
        break;
    case WF_REVEALED:
        if (needs_mount(plan, mount))
            add(plan, WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY, mount->target, mount->source);
        break;
    case WF_DEVICE: /* read-only still lets it be written, but not chmod it for the whole machine */
        add(plan, WF_DO_BIND, 0, WF_BIND_READ_ONLY | WF_BIND_DEVICES, mount->target, mount->source);
        break;
    case WF_SCRATCH:
        add(plan, WF_DO_MOUNT, 0, 0, mount->target, wf_format(plan->arena, "tmpfs %s", mount->source));
        break;
    case WF_MASK:
        add(plan, WF_DO_MASK, 0, 0, mount->target, NULL);
        break;
    case WF_LINK:
        break;
    }
}

int wf_plan_root(wf_root_plan *plan, wf_error *err)
{
    const wf_box_spec *spec = plan->spec;
    const char *root = wf_path_join(plan->arena, spec->layer, "mount");
    plan->privileged = wf_is_privileged();
    plan->table = wf_mount_table(plan->arena);
    if (plan->in_memory)
        add(plan, WF_DO_MOUNT, 0, 0, wf_path_join(plan->arena, spec->layer, "memory"), "tmpfs");
    if (spec->image)
        add_image(plan, root);
    else
        add_machine(plan, root);
    for (size_t i = 0; i < spec->mounts.count; i++)
        add_mount(plan, &spec->mounts.items[i]);
    add(plan, WF_DO_PIVOT, 0, 0, NULL, NULL);
    *err = plan->error;
    if (plan->error.code) {
        errno = plan->error_number;
        return plan->error.code;
    }
    return wf_arena_check(plan->arena, err);
}

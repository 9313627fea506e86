#include "process/cgroup.h"

#include "base/file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A cgroup that has processes cannot give controllers to those below it. So when wfrun's own cgroup is the
 * delegated one, its processes move into a child of this name. */
#define OWN_LEAF "wfrun"
/* A cgroup with limits is named PREFIX, its maker's process id, "-" and its first member's. */
#define PREFIX "wfrun-"

enum { CPU_PERIOD_US = 100000, MAX_FILE = 1 << 20, MAX_MOVES = 10 };

wf_cgroup_owner wf_cgroup_this_process(void)
{
    return (wf_cgroup_owner){.root = "", .pid = getpid(), .user = geteuid()};
}

/* Reads a small file, without white space at its ends. A file that cannot be read gives "". */
static const char *read_text(wf_arena *arena, const char *folder, const char *name)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, wf_path_join(arena, folder, name), MAX_FILE, &ignored) < 0)
        return "";
    wf_span trimmed = wf_trim(wf_span_of(wf_buf_text(&text)));
    return wf_strndup(arena, trimmed.ptr, trimmed.len);
}

static bool write_text(wf_arena *arena, const char *folder, const char *name, const char *text)
{
    wf_error ignored;
    return !arena->failed &&
           wf_write_file(wf_path_join(arena, folder, name), wf_span_of(text), &ignored) == 0;
}

static const char *process_folder(wf_arena *arena, const wf_cgroup_owner *owner, uint64_t pid)
{
    return wf_format(arena, "%s/proc/%" PRIu64, owner->root, pid);
}

static const char *mount_point(wf_arena *arena, const wf_cgroup_owner *owner)
{
    return wf_format(arena, "%s/sys/fs/cgroup", owner->root);
}

/* Gives the folder of the owner's cgroup. It is NULL unless the machine has only version 2, and for the root
 * of a cgroup namespace, which is a whole container's. */
static const char *own_cgroup(wf_arena *arena, const wf_cgroup_owner *owner)
{
    const char *mount = mount_point(arena, owner);
    if (!wf_exists(wf_path_join(arena, mount, "cgroup.controllers")))
        return NULL;
    wf_span rest = wf_span_of(read_text(arena, process_folder(arena, owner, (uint64_t)owner->pid), "cgroup"));
    for (wf_span line; wf_split(&rest, '\n', &line);) {
        const char *text = wf_strndup(arena, line.ptr, line.len);
        if (wf_starts_with(text, "0::/") && !wf_starts_with(text, "0::/..") && !wf_streq(text, "0::/"))
            return wf_format(arena, "%s%s", mount, text + strlen("0::"));
    }
    return NULL;
}

/* Returns whether systemd has marked a cgroup as delegated. */
static bool is_marked(const char *cgroup)
{
    static const char *const names[] = {"user.delegate", "trusted.delegate"};
    for (size_t i = 0; i < WF_COUNT(names); i++) {
        char value;
        if (getxattr(cgroup, names[i], &value, 1) == 1 && value == '1')
            return true;
    }
    return false;
}

/* Returns whether a process is the owner, descends from it, or has ended. */
static bool is_owners(wf_arena *arena, const wf_cgroup_owner *owner, uint64_t pid)
{
    while (pid && pid != (uint64_t)owner->pid) {
        const char *name_end = strrchr(read_text(arena, process_folder(arena, owner, pid), "stat"), ')');
        if (!name_end || strlen(name_end) <= strlen(") S "))
            return !wf_exists(process_folder(arena, owner, pid));
        pid = strtoull(name_end + strlen(") S "), NULL, 10);
    }
    return pid != 0;
}

static bool has_only_owners_processes(wf_arena *arena, const wf_cgroup_owner *owner, const char *cgroup)
{
    wf_span rest = wf_span_of(read_text(arena, cgroup, "cgroup.procs"));
    for (wf_span line; wf_split(&rest, '\n', &line);) {
        uint64_t pid;
        if (!wf_parse_digits(line, 10, &pid) || !is_owners(arena, owner, pid))
            return false;
    }
    return true;
}

/* Returns the marked cgroup that is the owner's alone, or NULL. `own` is the one that it is in. */
static const char *find_marked(wf_arena *arena, const wf_cgroup_owner *owner, const char *own)
{
    const char *cgroup = own;
    if (wf_streq(wf_path_name(own), OWN_LEAF))
        cgroup = wf_path_parent(arena, own);
    if (is_marked(cgroup) && has_only_owners_processes(arena, owner, cgroup))
        return cgroup;
    return NULL;
}

static bool belongs_to_user(wf_arena *arena, const wf_cgroup_owner *owner, const char *cgroup)
{
    struct stat info;
    return owner->user != 0 && stat(wf_path_join(arena, cgroup, "cgroup.procs"), &info) == 0 &&
           info.st_uid == owner->user;
}

/* Returns whether a cgroup limits memory or processors, which a process would escape by leaving it. */
static bool has_limits(wf_arena *arena, const char *cgroup)
{
    static const char *const files[] = {"memory.max", "memory.high", "cpu.max", "cpuset.cpus"};
    for (size_t i = 0; i < WF_COUNT(files); i++) {
        const char *limit = read_text(arena, cgroup, files[i]);
        if (*limit && !wf_starts_with(limit, "max"))
            return true;
    }
    return false;
}

static bool gives_controller(wf_arena *arena, const char *cgroup, const char *controller)
{
    return wf_word_in(controller, read_text(arena, cgroup, "cgroup.subtree_control"));
}

/* Returns the nearest cgroup above `own` that is the user's and gives its children `controller`, or NULL. */
static const char *find_users(wf_arena *arena, const wf_cgroup_owner *owner, const char *own,
                              const char *controller)
{
    const char *mount = mount_point(arena, owner);
    for (const char *cgroup = own; strlen(cgroup) > strlen(mount) && !has_limits(arena, cgroup);) {
        cgroup = wf_path_parent(arena, cgroup);
        if (!belongs_to_user(arena, owner, cgroup))
            break;
        if (gives_controller(arena, cgroup, controller))
            return cgroup;
    }
    return NULL;
}

bool wf_cgroup_is_delegated(const wf_cgroup_owner *owner, const char *controller)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *own = own_cgroup(&arena, owner);
    if (!own)
        return false;
    const char *marked = find_marked(&arena, owner, own);
    if (marked)
        return wf_word_in(controller, read_text(&arena, marked, "cgroup.controllers"));
    return find_users(&arena, owner, own, controller) != NULL;
}

/* Has a marked cgroup give its children a controller, after moving its processes to OWN_LEAF. That is tried
 * several times, since another thread may start a process meanwhile. */
static void enable_controller(wf_arena *arena, const char *cgroup, const char *controller)
{
    if (!wf_word_in(controller, read_text(arena, cgroup, "cgroup.controllers")) ||
        gives_controller(arena, cgroup, controller))
        return;
    const char *leaf = wf_path_join(arena, cgroup, OWN_LEAF);
    mkdir(leaf, 0755);
    for (int tries = 0; tries < MAX_MOVES; tries++) {
        wf_span rest = wf_span_of(read_text(arena, cgroup, "cgroup.procs"));
        for (wf_span pid; wf_split(&rest, '\n', &pid);)
            write_text(arena, leaf, "cgroup.procs", wf_strndup(arena, pid.ptr, pid.len));
        if (write_text(arena, cgroup, "cgroup.subtree_control", wf_format(arena, "+%s", controller)))
            return;
    }
}

/* Chooses the cgroup below which `limits` are to be set, and readies it. Returns NULL if none is delegated.
 */
static const char *choose_parent(wf_arena *arena, const wf_cgroup_owner *owner, const wf_limits *limits)
{
    const char *own = own_cgroup(arena, owner);
    if (!own)
        return NULL;
    const char *parent = find_marked(arena, owner, own);
    if (parent) {
        if (limits->memory)
            enable_controller(arena, parent, "memory");
        if (limits->cpus > 0)
            enable_controller(arena, parent, "cpu");
        return parent;
    }
    if (limits->cpus > 0)
        parent = find_users(arena, owner, own, "cpu");
    if (limits->memory && (!parent || !gives_controller(arena, parent, "memory")))
        parent = find_users(arena, owner, own, "memory");
    return parent;
}

/* Removes the empty cgroups of wfruns that were killed. */
static void remove_leftovers(wf_arena *arena, const wf_cgroup_owner *owner, const char *parent)
{
    const wf_value *names = wf_names_in(arena, parent);
    WF_EACH(entry, names) {
        const char *name = wf_value_text(entry->value);
        if (!wf_starts_with(name, PREFIX))
            continue;
        wf_span rest = wf_span_of(name + strlen(PREFIX));
        wf_span first;
        uint64_t maker, member;
        if (wf_split(&rest, '-', &first) && wf_parse_digits(first, 10, &maker) &&
            wf_parse_digits(rest, 10, &member) && !wf_exists(process_folder(arena, owner, maker)))
            rmdir(wf_path_join(arena, parent, name));
    }
}

static bool limit_memory(wf_arena *arena, const char *cgroup, const wf_limits *limits)
{
    if (limits->swap != UINT64_MAX) /* a kernel that does not account for swap lacks the file */
        write_text(arena, cgroup, "memory.swap.max", wf_format(arena, "%" PRIu64, limits->swap));
    return write_text(arena, cgroup, "memory.max", wf_format(arena, "%" PRIu64, limits->memory));
}

static bool limit_cpus(wf_arena *arena, const char *cgroup, double cpus)
{
    return write_text(arena, cgroup, "cpu.max",
                      wf_format(arena, "%lld %d", llround(cpus * CPU_PERIOD_US), CPU_PERIOD_US));
}

wf_cgroup wf_cgroup_make(wf_arena *arena, const wf_cgroup_owner *owner, const wf_limits *limits, pid_t member)
{
    const char *parent = choose_parent(arena, owner, limits);
    if (!parent || arena->failed)
        return (wf_cgroup){0};
    remove_leftovers(arena, owner, parent);
    wf_cgroup made = {.path = wf_format(arena, "%s/" PREFIX "%d-%d", parent, owner->pid, member)};
    if (mkdir(made.path, 0755) < 0)
        return (wf_cgroup){0};
    if (limits->memory && gives_controller(arena, parent, "memory"))
        made.limits_memory = limit_memory(arena, made.path, limits);
    if (limits->cpus > 0 && gives_controller(arena, parent, "cpu"))
        made.limits_cpus = limit_cpus(arena, made.path, limits->cpus);
    if (!(made.limits_memory || made.limits_cpus) ||
        !write_text(arena, made.path, "cgroup.procs", wf_format(arena, "%d", member)))
        wf_cgroup_remove(&made);
    return made;
}

void wf_cgroup_remove(wf_cgroup *cgroup)
{
    if (cgroup->path)
        rmdir(cgroup->path);
    *cgroup = (wf_cgroup){0};
}

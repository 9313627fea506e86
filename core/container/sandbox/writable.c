/* Makes a running sandbox's system folders writable. A second supervisor mounts their overlays in a root of
 * its own, where the machine's folders are still in reach, and then takes them along into the sandbox. */
#include "container/builtin.h"
#include "container/sandbox/sandbox.h"
#include "container/sandbox/skeleton.h"
#include "container/sandbox/system.h"
#include "process/subids.h"

#include <sched.h>
#include <unistd.h>

/* A hosted runner's apt asks no questions. */
#define APT_SETTINGS "APT::Get::Assume-Yes \"true\";\n"
/* With a single id, apt cannot change to another for its downloads. */
#define APT_AS_ROOT "APT::Sandbox::User \"root\";\n"

static bool becomes_writable(const wf_entry *entry)
{
    return wf_system_kind_of(entry) != WF_SYSTEM_LINK && wf_system_kind_of(entry) != WF_SYSTEM_STORE;
}

/* Gives the outermost folder that becomes writable and holds `path`, or NULL. */
static const char *folder_around(const wf_sandbox *sandbox, const char *path)
{
    WF_EACH(entry, sandbox->system) {
        if (becomes_writable(entry) && wf_path_within(entry->key, path))
            return entry->key;
    }
    return NULL;
}

static void set_owner(wf_root_plan *plan, uint16_t flags, const char *path, uid_t user, gid_t group,
                      mode_t mode)
{
    uint32_t count = plan->sandbox->box->id_count;
    wf_root_add(plan, WF_DO_SET_OWNER, flags, mode, path,
                wf_format(plan->arena, "%u %u", wf_sandbox_outer_id(user, geteuid(), count),
                          wf_sandbox_outer_id(group, getegid(), count)));
}

static void write_as_root(wf_root_plan *plan, const char *path, const char *text, mode_t mode)
{
    wf_root_add(plan, WF_DO_WRITE, 0, mode, path, text);
    set_owner(plan, 0, path, 0, 0, mode);
}

/* Writes the files that so far were mounts, which could not be replaced, and those that root expects. */
static void add_own_files(wf_root_plan *plan)
{
    wf_arena *arena = plan->arena;
    const wf_value *etc = plan->sandbox->etc;
    WF_EACH(file, etc)
        write_as_root(plan, file->key, wf_value_text(file->value), 0644);
    write_as_root(plan, "/etc/shadow",
                  wf_sandbox_shadow(arena, wf_text_at(etc, "/etc/passwd"), "20000:0:99999:7:::"), 0640);
    write_as_root(plan, "/etc/gshadow", wf_sandbox_shadow(arena, wf_text_at(etc, "/etc/group"), ":"), 0640);
    wf_root_add(plan, WF_DO_FOLDER, WF_MAY_FAIL, 0755, "/etc/sudoers.d", NULL);
    set_owner(plan, WF_MAY_FAIL, "/etc/sudoers.d", 0, 0, 0755);
    wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, 0, "/usr/bin/sudo", WF_BOX_TOOLS "/sudo");
    bool has_many_ids = wf_sandbox_has_many_ids(plan->sandbox->box->id_count);
    if (wf_is_folder("/etc/apt/apt.conf.d"))
        write_as_root(plan, "/etc/apt/apt.conf.d/90runner",
                      has_many_ids ? APT_SETTINGS : APT_SETTINGS APT_AS_ROOT, 0644);
}

static void add_sudo_program(wf_root_plan *plan)
{
    wf_root_add(plan, WF_DO_MOUNT, 0, true, wf_path_parent(plan->arena, WF_SUDO_PROGRAM), "tmpfs mode=755");
    wf_root_add(plan, WF_DO_COPY, 0, 0, WF_SUDO_PROGRAM, "/proc/self/exe");
    bool has_many_ids = wf_sandbox_has_many_ids(plan->sandbox->box->id_count);
    set_owner(plan, 0, WF_SUDO_PROGRAM, 0, 0, has_many_ids ? 04755 : 0755);
}

/* Hides in the new overlays what one of the sandbox's mounts hides. That mount is put back above them, but
 * only a moment later, and in an engine's box it could be undone. */
static void hide_again(wf_root_plan *plan, const wf_mount *mount)
{
    if (mount->kind == WF_SCRATCH)
        wf_root_add(plan, WF_DO_MOUNT, 0, 0, mount->target, "tmpfs");
    else if (mount->kind == WF_WRITABLE && !wf_streq(mount->source, mount->target))
        wf_root_add(plan, WF_DO_BIND, 0, 0, mount->target, mount->source);
}

/* Plans the second supervisor's root, which is at `root`. */
static int add_overlays(wf_root_plan *plan, const char *root, bool is_first_time, wf_error *err)
{
    const wf_sandbox *sandbox = plan->sandbox;
    wf_root_add(plan, WF_DO_MOUNT, 0, 0, root, "tmpfs");
    wf_root_add(plan, WF_DO_ROOT, 0, 0, root, NULL);
    plan->filters = plan->is_machines_root;
    WF_EACH(entry, sandbox->system) {
        if (!becomes_writable(entry))
            continue;
        WF_TRY(wf_skeleton_use(plan, entry->key, err));
        wf_root_add_layered(plan, entry->key, entry->key, true);
        if (wf_system_kind_of(entry) == WF_SYSTEM_OPEN)
            set_owner(plan, WF_MAY_FAIL, entry->key, 0, 0, 0777);
    }
    if (is_first_time)
        add_own_files(plan);
    const wf_mounts *mounts = &plan->spec->mounts;
    for (const wf_mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (folder_around(sandbox, mount->target))
            hide_again(plan, mount);
    add_sudo_program(plan);
    return WF_OK;
}

/* Lists the sandbox's own mounts that the new overlays will cover, without those inside another. */
static const wf_value *covered_mounts(wf_root_plan *plan)
{
    wf_value *covered = wf_array(plan->arena);
    const wf_mounts *mounts = &plan->spec->mounts;
    for (const wf_mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++) {
        bool is_listed =
            mount->kind != WF_LINK && mount->kind != WF_MASK && folder_around(plan->sandbox, mount->target);
        WF_EACH(earlier, covered) {
            if (wf_path_within(wf_value_text(earlier->value), mount->target))
                is_listed = false;
        }
        struct stat info;
        if (is_listed && wf_fs_stat(&plan->sandbox->box->place.fs, mount->target, true, &info) == 0)
            wf_push(plan->arena, covered, wf_string(plan->arena, mount->target));
    }
    return covered;
}

/* Makes the machine's folders in one of /var, empty, since its packages count on them. */
static void add_empty_folders(wf_root_plan *plan, const char *folder, bool with_content)
{
    struct stat info;
    if (lstat(folder, &info) < 0 || !S_ISDIR(info.st_mode) || folder_around(plan->sandbox, folder))
        return;
    wf_root_add(plan, WF_DO_FOLDER, WF_MAY_FAIL, 0755, folder, NULL);
    set_owner(plan, WF_MAY_FAIL, folder, info.st_uid, info.st_gid, info.st_mode & 07777);
    const wf_value *names = with_content ? wf_names_in(plan->arena, folder) : NULL;
    WF_EACH(name, names)
        add_empty_folders(plan, wf_path_join(plan->arena, folder, wf_value_text(name->value)), false);
}

/* Completes the sandbox's own root folder, in which only sudo can write. */
static void add_roots_folders(wf_root_plan *plan)
{
    static const char *const with_content[] = {"/var/lib", "/var/log", "/var/cache", "/var/spool"};
    static const char *const alone[] = {"/",         "/var",     "/var/backups", "/var/local",
                                        "/var/mail", "/var/opt", "/home",        "/media",
                                        "/mnt",      "/root",    "/srv"};
    mode_t mode = plan->sandbox->box->has_other_users ? 0755 : 0555;
    for (size_t i = 0; i < WF_COUNT(alone); i++) {
        wf_root_add(plan, WF_DO_FOLDER, WF_MAY_FAIL, 0755, alone[i], NULL);
        if (!wf_mounts_cover(&plan->spec->mounts, WF_WRITABLE, alone[i]))
            set_owner(plan, WF_MAY_FAIL, alone[i], 0, 0, mode);
    }
    for (size_t i = 0; i < WF_COUNT(with_content); i++)
        add_empty_folders(plan, with_content[i], true);
    wf_root_add(plan, WF_DO_LINK, WF_MAY_FAIL, true, "/var/lock", "/run/lock");
}

/* Plans the move of the overlays from `root` into the sandbox. */
static void add_move(wf_root_plan *plan, const char *root, bool is_first_time)
{
    wf_arena *arena = plan->arena;
    wf_value *moved = wf_array(arena);
    WF_EACH(entry, plan->sandbox->system) {
        if (wf_streq(folder_around(plan->sandbox, entry->key), entry->key))
            wf_push(arena, moved, wf_string(arena, entry->key));
    }
    wf_push(arena, moved, wf_string(arena, wf_path_parent(arena, WF_SUDO_PROGRAM)));
    WF_EACH(folder, moved)
        wf_root_add(plan, WF_DO_TAKE, 0, 0, wf_format(arena, "%s%s", root, wf_value_text(folder->value)),
                    NULL);
    wf_root_add(plan, WF_DO_JOIN, 0, 0,
                wf_format(arena, "/proc/%d/ns/mnt", plan->sandbox->box->supervisor.child), NULL);
    wf_root_add(plan, WF_DO_ROOT, 0, 0, "/", NULL);
    const wf_value *covered = covered_mounts(plan);
    WF_EACH(mount, covered)
        wf_root_add(plan, WF_DO_TAKE, 0, WF_BIND_DEVICES, wf_value_text(mount->value), NULL);
    wf_extend(arena, moved, covered);
    WF_EACH(target, moved)
        wf_root_add(plan, WF_DO_BIND, 0, 0, wf_value_text(target->value), NULL);
    if (is_first_time)
        add_roots_folders(plan);
}

/* Starts the second supervisor, in the outer user namespace and a copy of the machine's mounts. */
static int start_mounter(wf_supervisor *mounter, wf_sandbox *sandbox, wf_error *err)
{
    wf_arena *arena = &sandbox->arena;
    WF_AUTO_BUF wf_buf ops = {0};
    wf_builtin_add_mounter_ops(&ops, arena, sandbox->box);
    if (sandbox->in_memory)
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_BIND},
                        wf_path_join(arena, sandbox->spec.layer, "memory"), NULL);
    WF_TRY(wf_supervisor_start(mounter, err));
    return wf_supervisor_do(NULL, mounter, &ops, sandbox->memory, err);
}

static int mount_all(wf_root_plan *plan, bool is_first_time, wf_error *err)
{
    WF_AUTO_SUPERVISOR wf_supervisor mounter = WF_NO_SUPERVISOR;
    WF_TRY(start_mounter(&mounter, plan->sandbox, err));
    const char *root = wf_root_begin(plan);
    WF_TRY(add_overlays(plan, root, is_first_time, err));
    add_move(plan, root, is_first_time);
    WF_TRY(wf_root_check(plan, err));
    return wf_supervisor_do(NULL, &mounter, &plan->ops, -1, err);
}

int wf_sandbox_make_writable(wf_sandbox *sandbox, wf_error *err)
{
    wf_root_plan plan = {.arena = &sandbox->arena,
                         .spec = &sandbox->spec,
                         .sandbox = sandbox,
                         .in_memory = sandbox->in_memory,
                         .is_late = true};
    const char *mark = wf_path_join(plan.arena, sandbox->spec.layer, WF_WRITABLE_MARK);
    struct stat info;
    bool is_first_time = sandbox->in_memory || stat(mark, &info) < 0 || !info.st_size;
    WF_TRY(wf_box_admit_other_users(sandbox->box, err));
    int status = mount_all(&plan, is_first_time, err);
    wf_buf_free(&plan.ops);
    WF_TRY(status);
    return wf_write_file(mark, wf_span_of("done\n"), err);
}

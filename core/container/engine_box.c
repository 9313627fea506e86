#include "container/engine_box.h"

#include "container/builtin.h"
#include "container/sandbox/sandbox.h"
#include "process/subids.h"

#include <unistd.h>

#define TUN "/dev/net/tun"

/* What `runner` is outside, where it must not be the machine's root. It is above the usual accounts and below
 * the usual subordinate ids. */
enum { SPARE_ID = 66537 };

/* The work of opening one box. */
typedef struct opening {
    wf_arena *arena;
    wf_box *box, *sandbox;
    const wf_mounts *mounts;
    bool has_many_ids;
    int idmap; /* a user namespace that turns root's files into SPARE_ID's, or -1 if there is no need */
    wf_buf ops;
} opening;

/* Says whether this user is the machine's root, whatever a user namespace calls it. */
static bool owns_kernel_settings(void)
{
    struct stat info;
    return stat("/proc/sys/kernel", &info) < 0 || info.st_uid == geteuid();
}

const char *wf_engine_box_ids(wf_arena *arena, const wf_box *sandbox)
{
    if (!wf_sandbox_has_many_ids(sandbox->id_count))
        return NULL;
    return wf_sandbox_id_map(arena, sandbox->id_count, owns_kernel_settings() ? SPARE_ID : 0);
}

bool wf_engine_box_has_tun(void)
{
    /* Root may open any, but its box has other ids. */
    struct stat info;
    return stat(TUN, &info) == 0 && (info.st_mode & (S_IROTH | S_IWOTH)) == (S_IROTH | S_IWOTH);
}

static int open_idmap(opening *work, wf_error *err)
{
    if (!work->has_many_ids || !wf_is_privileged())
        return wf_fail(err, WF_EINVAL,
                       "its containers would be this machine's root; run wfrun as an ordinary user");
    WF_AUTO_SUPERVISOR wf_supervisor holder = WF_NO_SUPERVISOR;
    const char *map = wf_format(work->arena, "0 %d 1\n1 1 %d\n", SPARE_ID, WF_SANDBOX_MOST_IDS - 1);
    WF_TRY(wf_supervisor_start(&holder, err));
    WF_TRY(wf_supervisor_do_one(NULL, &holder, (wf_setup_op){.kind = WF_DO_MAP_USERS}, map, -1, err));
    work->idmap = open(wf_format(work->arena, "/proc/%d/ns/user", holder.child), O_RDONLY | O_CLOEXEC);
    if (work->idmap < 0)
        return wf_fail_errno(err, "open a user namespace");
    return WF_OK;
}

static void add(opening *work, wf_setup_op_kind kind, uint32_t number, const char *a, const char *b)
{
    wf_setup_op_add(&work->ops, (wf_setup_op){.kind = (uint16_t)kind, .number = number}, a, b);
}

/* Has the ops so far done. */
static int flush(opening *work, int *result, int passed, wf_error *err)
{
    WF_TRY(wf_arena_check(work->arena, err));
    int status = wf_supervisor_do(result, &work->box->supervisor, &work->ops, passed, err);
    wf_buf_free(&work->ops);
    return status;
}

/* Takes the box's own mounts from the machine, and goes along with them into the sandbox's namespaces. */
static void add_entry(opening *work)
{
    static const char *const joined[] = {"net", "ipc", "uts", "mnt"}; /* the last takes /proc out of sight */
    wf_builtin_add_mounter_ops(&work->ops, work->arena, work->sandbox);
    if (wf_engine_box_has_tun())
        add(work, WF_DO_TAKE, WF_BIND_READ_ONLY | WF_BIND_DEVICES, TUN, NULL);
    const char *proc = wf_path_join(work->arena, work->sandbox->sandbox->spec.layer, "mount");
    add(work, WF_DO_UNSHARE, CLONE_NEWPID, NULL, NULL);
    add(work, WF_DO_MOUNT, 0, proc, "proc");
    add(work, WF_DO_TAKE, 0, proc, NULL);
    for (size_t i = 0; i < work->mounts->count; i++) {
        const wf_mount *mount = &work->mounts->items[i];
        /* Only the box writes there, which can make no device. With a locked `nodev`, runc 1.1 could not give
         * a build its read-only `RUN --mount`. */
        add(work, WF_DO_TAKE, mount->kind == WF_WRITABLE ? WF_BIND_DEVICES : WF_BIND_READ_ONLY, mount->source,
            NULL);
    }
    for (size_t i = 0; i < WF_COUNT(joined); i++)
        add(work, WF_DO_JOIN, 0,
            wf_format(work->arena, "/proc/%d/ns/%s", work->sandbox->supervisor.child, joined[i]), NULL);
}

/* Mounts what an engine needs. The sandbox gets the device too, or it would have an empty file there. */
static void add_mounts(opening *work)
{
    const char *roots = work->has_many_ids ? "1 1" : "0 0";
    add(work, WF_DO_ROOT, 0, "/", NULL);
    if (wf_engine_box_has_tun())
        add(work, WF_DO_BIND, 0, TUN, NULL);
    add(work, WF_DO_FOLDER, 01777, "/dev/mqueue", NULL);
    add(work, WF_DO_COPY_MOUNTS, 0, NULL, NULL);
    add(work, WF_DO_ROOT, 0, "/", NULL);
    add(work, WF_DO_BIND, 0, "/proc", NULL);
    add(work, WF_DO_MOUNT, true, WF_ENGINE_FOLDER, "tmpfs mode=755");
    for (size_t i = 0; i < work->mounts->count; i++) {
        const wf_mount *mount = &work->mounts->items[i];
        add(work, WF_DO_BIND, 0, mount->target, NULL);
        if (mount->kind == WF_WRITABLE)
            add(work, WF_DO_SET_OWNER, 0711, mount->target, roots);
    }
    add(work, WF_DO_FOLDER, 0700, WF_ENGINE_SOCKETS, NULL);
    add(work, WF_DO_SET_OWNER, 0755, WF_ENGINE_FOLDER, roots);
}

static void add_idmapped(opening *work, const char *path, uint16_t flags)
{
    wf_setup_op op = {.kind = WF_DO_BIND, .flags = flags, .number = WF_BIND_IDMAPPED};
    wf_setup_op_add(&work->ops, op, path, path);
}

/* Gives `runner` its files where the file system allows. Elsewhere they are nobody's in the box. */
static void add_runners_folders(opening *work)
{
    static const char *const temporary[] = {"/tmp", "/var/tmp", "/dev/shm"};
    const wf_box_spec *spec = &work->sandbox->sandbox->spec;
    for (size_t i = 0; i < WF_COUNT(temporary); i++)
        add_idmapped(work, temporary[i], WF_MAY_FAIL);
    for (size_t i = 0; i < spec->mounts.count; i++) {
        const wf_mount *mount = &spec->mounts.items[i];
        if (mount->kind == WF_WRITABLE)
            add_idmapped(work, mount->target, wf_streq(mount->source, spec->job_folder) ? 0 : WF_MAY_FAIL);
    }
}

/* Enters the box's user namespace. Mounts that are copied into it are locked. */
static void add_confinement(opening *work)
{
    if (work->has_many_ids)
        add(work, WF_DO_MAP_USERS, 0, wf_engine_box_ids(work->arena, work->sandbox), NULL);
    else
        add(work, WF_DO_MAP_USER, 0, "0 0 1", "0 0 1");
    add(work, WF_DO_COPY_MOUNTS, 0, NULL, NULL);
    add(work, WF_DO_BECOME_ROOT, 0, NULL, NULL);
    add(work, WF_DO_UMASK, 022, NULL, NULL);
    add(work, WF_DO_ROOT, 0, "/", NULL);
    add(work, WF_DO_OPEN_ROOT, 0, NULL, NULL);
}

static int explain_idmap(wf_error *err)
{
    wf_error cause = *err;
    return wf_fail(err, WF_ESYSTEM,
                   "root needs a state folder that allows idmapped mounts (%s); "
                   "run wfrun as an ordinary user, or " WF_MOVE_STATE,
                   cause.message);
}

static int enter(opening *work, wf_error *err)
{
    if (owns_kernel_settings())
        WF_TRY(open_idmap(work, err));
    WF_TRY(wf_box_admit_other_users(work->sandbox, err));
    WF_TRY(wf_supervisor_start(&work->box->supervisor, err));
    add_entry(work);
    add_mounts(work);
    WF_TRY(flush(work, NULL, -1, err));
    if (work->idmap >= 0) {
        add_runners_folders(work);
        if (flush(work, NULL, work->idmap, err) < 0)
            return explain_idmap(err);
    }
    add_confinement(work);
    return flush(work, &work->box->root, -1, err);
}

int wf_engine_box_open(wf_box **out, wf_box *sandbox, const wf_mounts *mounts, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    opening work = {.arena = &arena,
                    .box = wf_box_new(WF_BUILTIN),
                    .sandbox = sandbox,
                    .mounts = mounts,
                    .has_many_ids = wf_sandbox_has_many_ids(sandbox->id_count),
                    .idmap = -1};
    if (!work.box)
        return wf_fail_memory(err);
    int status = enter(&work, err);
    wf_close(&work.idmap);
    wf_buf_free(&work.ops);
    wf_error ignored;
    if (status < 0)
        work.box->place.close(&work.box->place, &ignored);
    else
        *out = work.box;
    return status;
}

int wf_engine_box_probe(const char *folder, wf_error *err)
{
    if (!owns_kernel_settings())
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_SUPERVISOR wf_supervisor prober = WF_NO_SUPERVISOR;
    opening work = {.arena = &arena, .has_many_ids = wf_sandbox_has_many_ids(wf_id_count()), .idmap = -1};
    WF_TRY(wf_supervisor_start(&prober, err));
    WF_TRY(open_idmap(&work, err));
    add(&work, WF_DO_UNSHARE, CLONE_NEWNS, NULL, NULL);
    add(&work, WF_DO_ROOT, 0, "/", NULL);
    add_idmapped(&work, folder, 0);
    int status = wf_supervisor_do(NULL, &prober, &work.ops, work.idmap, err);
    wf_close(&work.idmap);
    wf_buf_free(&work.ops);
    return status < 0 ? explain_idmap(err) : WF_OK;
}

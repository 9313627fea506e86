#include "container/box.h"

#include "container/builtin.h"
#include "container/docker.h"
#include "container/sandbox/sandbox.h"
#include "container/user.h"
#include "process/child.h"
#include "process/subids.h"

#include <errno.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_LOOKUP_RETRIES = 1000 };

const char *wf_runtime_name(wf_runtime runtime)
{
    static const char *const names[] = {
        [WF_BUILTIN] = "builtin", [WF_DOCKER] = "docker", [WF_PODMAN] = "podman"};
    return names[runtime];
}

static int do_op(int *out, wf_box *box, wf_setup_op op, const char *a, const char *b, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    wf_setup_op_add(&ops, op, a, b);
    pthread_mutex_lock(&box->lock);
    int status = wf_supervisor_do(out, &box->supervisor, &ops, -1, err);
    pthread_mutex_unlock(&box->lock);
    return status;
}

/* Opens a path in the box with the rights of wfrun's own user. */
static int open_in_root(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    const wf_box *box = (const wf_box *)fs;
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    if (flags & O_PATH) /* openat2 refuses what open would ignore */
        how.flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
        how.mode = mode & 07777;
    /* A mount or rename anywhere on the machine interrupts the lookup. */
    for (int retries = 0;; retries++) {
        int fd = (int)syscall(SYS_openat2, box->root, path, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN || retries == MAX_LOOKUP_RETRIES)
            return fd;
    }
}

/* Has the supervisor give wfrun's user access to a path of the image, until the next command. */
static void allow_access(const wf_fs *fs, const char *path, bool to_write)
{
    wf_error ignored;
    if (((const wf_box *)fs)->shares_files)
        do_op(NULL, (wf_box *)fs, (wf_setup_op){.kind = WF_DO_ALLOW, .number = to_write}, path, NULL,
              &ignored);
}

static void claim(const wf_fs *fs, const char *folder)
{
    allow_access(fs, folder, true);
}

static void try_op(wf_box *box, wf_setup_op_kind kind, int fd)
{
    pthread_mutex_lock(&box->lock);
    wf_supervisor_try(&box->supervisor, kind, fd);
    pthread_mutex_unlock(&box->lock);
}

static void reclaim(wf_place *place)
{
    if (((wf_box *)place)->shares_files)
        try_op((wf_box *)place, WF_DO_RECLAIM, -1);
}

static int open_in_box(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    int fd = open_in_root(fs, path, flags, mode);
    if (fd >= 0 || errno != EACCES)
        return fd;
    reclaim((wf_place *)fs);
    allow_access(fs, path, false);
    return open_in_root(fs, path, flags, mode);
}

static int spawn(int *control, wf_place *place, const wf_command *command, const int fds[3], wf_error *err)
{
    wf_box *box = (wf_box *)place;
    pthread_mutex_lock(&box->lock);
    int status;
    if (box->supervisor.socket < 0)
        status = wf_fail(err, WF_EINVAL, "the container has been closed");
    else
        status = wf_supervisor_spawn(control, &box->supervisor, command, fds, err);
    pthread_mutex_unlock(&box->lock);
    return status;
}

int wf_box_write(wf_box *box, const char *path, const char *text, wf_error *err)
{
    return do_op(NULL, box, (wf_setup_op){.kind = WF_DO_WRITE, .number = 0644}, path, text, err);
}

int wf_box_guard_tree(wf_box *box, const char *folder, wf_error *err)
{
    pthread_mutex_lock(&box->lock);
    int status = wf_supervisor_guard_scripts(&box->supervisor, folder, WF_SCRIPTS_TREE, err);
    pthread_mutex_unlock(&box->lock);
    return status;
}

void wf_box_write_script(wf_box *box, const char *path, const char *text)
{
    wf_error ignored;
    do_op(NULL, box, (wf_setup_op){.kind = WF_DO_WRITE, .number = 0755}, path, text, &ignored);
}

void wf_box_make_folder(wf_box *box, const char *path)
{
    wf_error ignored;
    do_op(NULL, box, (wf_setup_op){.kind = WF_DO_FOLDER, .number = 0755}, path, NULL, &ignored);
}

static void hold(wf_place *place, int fd)
{
    try_op((wf_box *)place, WF_DO_HOLD, fd);
}

int wf_box_catch_up(wf_box *box, wf_error *err)
{
    WF_AUTO_FD int root = -1;
    return do_op(&root, box, (wf_setup_op){.kind = WF_DO_OPEN_ROOT}, NULL, NULL, err);
}

int wf_box_socket(int *out, wf_box *box, int family, int type, wf_error *err)
{
    wf_setup_op op = {.kind = WF_DO_SOCKET, .number = (uint32_t)(family | type << WF_SOCKET_TYPE_SHIFT)};
    if (box)
        return do_op(out, box, op, NULL, NULL, err);
    *out = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*out < 0)
        return wf_fail_errno(err, "make a socket");
    return WF_OK;
}

int wf_box_add_devices(wf_box *box, const wf_mounts *mounts, wf_error *err)
{
    if (box->runtime != WF_BUILTIN)
        return wf_fail(err, WF_EINVAL,
                       "%s cannot add devices to a running container; ask for them in the job's 'devices'",
                       wf_runtime_name(box->runtime));
    pthread_mutex_lock(&box->lock);
    int status = wf_builtin_add_devices(box, mounts, err);
    pthread_mutex_unlock(&box->lock);
    return status;
}

int wf_box_stop(wf_box *box, wf_error *err)
{
    wf_sandbox_stop_waiting(box->sandbox);
    pthread_mutex_lock(&box->lock);
    int status = WF_OK;
    if (box->supervisor.socket >= 0)
        status = wf_supervisor_sweep(&box->supervisor, err);
    wf_supervisor_end(&box->supervisor);
    if (box->mark && wf_docker_remove(box, err) < 0)
        status = err->code;
    pthread_mutex_unlock(&box->lock);
    return status;
}

bool wf_box_is_running(wf_box *box)
{
    pthread_mutex_lock(&box->lock);
    bool is_running = box->supervisor.socket >= 0;
    pthread_mutex_unlock(&box->lock);
    return is_running;
}

static int close_box(wf_place *place, wf_error *err)
{
    wf_box *box = (wf_box *)place;
    wf_sandbox_stop_waiting(box->sandbox);
    wf_sandbox_free(box->sandbox);
    box->sandbox = NULL;
    wf_close(&box->root); /* it would keep the mounts alive */
    int status = wf_box_stop(box, err);
    wf_arena_free(&box->arena);
    free(box);
    return status;
}

/* Adds the setup ops that write wfrun's own files and links in a new box, and then pass back its root. */
static void add_file_ops(wf_buf *ops, const wf_box_spec *spec)
{
    if (spec->needs_sudo)
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_WRITE, .number = 0755}, WF_BOX_TOOLS "/sudo",
                        wf_sudo_script);
    if (spec->runtime != WF_BUILTIN && spec->hosts && *spec->hosts)
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_WRITE}, "/etc/hosts", spec->hosts);
    for (const wf_mount *mount = spec->mounts.items; mount < spec->mounts.items + spec->mounts.count; mount++)
        if (mount->kind == WF_LINK)
            wf_setup_op_add(ops,
                            (wf_setup_op){.kind = WF_DO_LINK, .flags = WF_MAY_FAIL, .number = !spec->image},
                            mount->target, mount->source);
    WF_AUTO_ARENA wf_arena arena = {0};
    if (wf_value_count(spec->libraries))
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_WRITE, .flags = WF_MAY_FAIL, .number = 0644},
                        "/etc/ld.so.conf.d/00-wfrun.conf",
                        wf_format(&arena, "%s\n", wf_join_lines(&arena, spec->libraries)));
    wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_OPEN_ROOT}, NULL, NULL);
}

/* Runs ldconfig in the box. An image without it has no cache either, and LD_LIBRARY_PATH serves it. */
static void cache_libraries(wf_box *box, const wf_stop *stop)
{
    wf_command command = {.argv = (const char *[]){"ldconfig", NULL},
                          .env = (const char *[]){NULL},
                          .cwd = "/",
                          .search_path = "/sbin:/usr/sbin:/usr/bin"};
    WF_AUTO_BUF wf_buf output = {0};
    wf_child child;
    wf_error ignored;
    wf_sink sink = {wf_collect_output, (wf_buf *[]){&output, &output}};
    if (wf_child_start(&child, &box->place, &command, -1, -1, &ignored) == 0 &&
        wf_child_wait(&child, stop, &sink, NULL, &ignored) < 0)
        child.code = 0; /* a failure is of no account */
    wf_child_free(&child);
}

/* Names the folders whose files must pass between the commands' user and ours. */
static int share_folders(wf_box *box, const wf_box_spec *spec, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    WF_AUTO_FD int ours = wf_memory_file(wf_span_of(""));
    if (ours < 0)
        return wf_fail_errno(err, "share the job's folder");
    if (spec->commands) {
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_SHARE, .number = WF_SHARE_IN_TURNS},
                        spec->job_folder_target, NULL);
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_SHARE, .number = WF_SHARE_BOTH}, spec->commands,
                        NULL);
    }
    for (const wf_mount *mount = spec->mounts.items; mount < spec->mounts.items + spec->mounts.count;
         mount++) {
        bool is_jobs = (spec->job_folder && wf_path_within(spec->job_folder, mount->source)) ||
                       wf_streq(spec->commands, mount->source);
        if (mount->kind != WF_WRITABLE || (geteuid() == 0 && spec->image) || (is_jobs && spec->commands))
            continue;
        wf_sharing how = WF_SHARE_CREATED;
        if (is_jobs)
            how = WF_SHARE_AT_END;
        else if (!spec->image && geteuid() != 0) /* root's sandbox has the ids of the machine's own users */
            how = WF_SHARE_ALL_CREATED;
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_SHARE, .number = how}, mount->target, NULL);
    }
    return wf_supervisor_do(NULL, &box->supervisor, &ops, ours, err);
}

int wf_box_admit_other_users(wf_box *box, wf_error *err)
{
    pthread_mutex_lock(&box->lock);
    int status = WF_OK;
    if (!box->has_other_users && wf_sandbox_has_many_ids(box->id_count)) {
        box->has_other_users = true;
        status = share_folders(box, &box->sandbox->spec, err);
    }
    pthread_mutex_unlock(&box->lock);
    return status;
}

/* Adapts an image to having only one user: the real sudo, and apt's downloads, would change to another. */
static int suit_single_user(wf_box *box, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    struct stat info;
    if (wf_fs_stat(&box->place.fs, "/usr/bin/sudo", false, &info) == 0)
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_WRITE, .flags = WF_MAY_FAIL, .number = 0755},
                        "/usr/bin/sudo", wf_sudo_script);
    if (wf_fs_stat(&box->place.fs, "/etc/apt/apt.conf.d", true, &info) == 0)
        wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_WRITE, .flags = WF_MAY_FAIL, .number = 0644},
                        "/etc/apt/apt.conf.d/99wfrun", "APT::Sandbox::User \"root\";\n");
    if (!ops.len)
        return wf_buf_check(&ops, err);
    return wf_supervisor_do(NULL, &box->supervisor, &ops, -1, err);
}

/* Chooses a container's user and confines it. Where that user's id does not exist, the only one that
 * does takes that number. */
static int set_up_user(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    wf_user user = {0};
    WF_TRY(wf_user_find(&user, &box->arena, &box->place.fs, spec->user, spec->groups, err));
    box->home = user.home;
    bool is_root = !user.id && !user.group;
    bool is_mapped =
        WF_MAX(user.id, user.group) >= box->id_count; /* the box's only id takes the user's number */
    box->has_one_user = is_mapped || box->id_count == 1;
    box->has_other_users = box->runtime == WF_BUILTIN && box->id_count > 1;
    if (box->has_one_user && spec->commands)
        WF_TRY(suit_single_user(box, err));
    if (box->runtime == WF_BUILTIN)
        WF_TRY(wf_builtin_confine(box, is_mapped ? &user : NULL, err));
    if (wf_value_count(spec->libraries))
        cache_libraries(box, host->images.stop);
    if (box->has_one_user || (is_root && geteuid() == 0))
        return WF_OK;
    const char *ids = wf_format(&box->arena, "%u %u%s", user.id, user.group, user.more_groups);
    if (!is_root) /* root keeps the user's groups, which open device files */
        WF_TRY(wf_supervisor_do_one(NULL, &box->supervisor, (wf_setup_op){.kind = WF_DO_SET_USER}, ids, -1,
                                    err));
    box->shares_files = true;
    return share_folders(box, spec, err);
}

/* Starts a box. A failure of the system leaves its cause in errno. */
static int start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return wf_fail_errno(err, "name a container");
    snprintf(box->name, sizeof box->name, "wfrun-%016llx", (unsigned long long)random);
    WF_TRY(wf_arena_check(spec->mounts.arena, err));
    WF_TRY(wf_make_folders(spec->layer, 0700, err));
    if (!spec->image)
        WF_TRY(wf_sandbox_new(box, host, spec, err));
    if (spec->runtime == WF_BUILTIN)
        WF_TRY(wf_builtin_start(box, host, spec, err));
    else
        WF_TRY(wf_docker_start(box, host, spec, err));
    WF_AUTO_BUF wf_buf ops = {0};
    add_file_ops(&ops, spec);
    WF_TRY(wf_supervisor_do(&box->root, &box->supervisor, &ops, -1, err));
    atomic_store(&box->place.root, box->supervisor.server);
    if (box->sandbox)
        WF_TRY(wf_sandbox_start(box->sandbox, err));
    else
        WF_TRY(set_up_user(box, host, spec, err));
    if (spec->scripts)
        WF_TRY(wf_supervisor_guard_scripts(&box->supervisor, spec->scripts, spec->script_use, err));
    return wf_arena_check(&box->arena, err);
}

wf_box *wf_box_new(wf_runtime runtime)
{
    wf_box *box = malloc(sizeof *box);
    if (!box)
        return NULL;
    *box = (wf_box){.place = {.fs = {.open = open_in_box, .claim = claim},
                              .spawn = spawn,
                              .close = close_box,
                              .hold = hold,
                              .reclaim = reclaim},
                    .runtime = runtime,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .supervisor = WF_NO_SUPERVISOR,
                    .root = -1,
                    .id_count = UINT32_MAX,
                    .mark_lock = -1};
    return box;
}

int wf_box_open(wf_box **out, bool *ran_out, const wf_container_host *host, const wf_box_spec *spec,
                wf_error *err)
{
    *ran_out = false;
    wf_box *box = wf_box_new(spec->runtime);
    if (!box)
        return wf_fail_memory(err);
    unsigned failed_allocations = wf_failed_allocations;
    errno = 0;
    int status = start(box, host, spec, err);
    if (status == WF_OK) {
        *out = box;
        return WF_OK;
    }
    /* An arena or a buffer fails without an errno. */
    bool has_errno =
        status == WF_ESYSTEM || (status == WF_ENOMEM && wf_failed_allocations == failed_allocations);
    *ran_out = has_errno && (wf_is_resource_error(errno) || errno == EAGAIN);
    wf_error ignored;
    close_box(&box->place, &ignored);
    return status;
}

#include "container/box.h"

#include "container/builtin.h"
#include "container/docker.h"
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

const char *wf_runtime_name(wf_runtime runtime)
{
    return (const char *[]){"builtin", "docker", "podman"}[runtime];
}

static int ask(int *out, wf_box *box, wf_setup_op op, const char *a, const char *b, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    wf_setup_op_add(&ops, op, a, b);
    pthread_mutex_lock(&box->lock);
    int status = wf_supervisor_do(out, &box->supervisor, &ops, -1, err);
    pthread_mutex_unlock(&box->lock);
    return status;
}

static int open_as_we_are(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    unsigned usable = flags & O_PATH ? O_PATH | O_DIRECTORY | O_NOFOLLOW : ~0U;
    struct open_how how = {((unsigned)flags & usable) | O_CLOEXEC, creates ? mode & 07777 : 0,
                           RESOLVE_IN_ROOT};
    int fd;
    for (int tries = 0;
         (fd = (int)syscall(SYS_openat2, ((const wf_box *)fs)->root, path, &how, sizeof how)) < 0 &&
         errno == EAGAIN && tries < 1000;
         tries++)
        continue; /* a mount or rename anywhere on the machine spoils the lookup */
    return fd;
}

static void borrow(const wf_fs *fs, const char *path, bool to_write)
{
    wf_error ignored;
    if (((const wf_box *)fs)->lends)
        ask(NULL, (wf_box *)fs, (wf_setup_op){WF_DO_ALLOW, 0, to_write}, path, NULL, &ignored);
}

static void claim(const wf_fs *fs, const char *folder)
{
    borrow(fs, folder, true);
}

static void tell(wf_box *box, wf_setup_op_kind kind, int fd)
{
    pthread_mutex_lock(&box->lock);
    wf_supervisor_try(&box->supervisor, kind, fd);
    pthread_mutex_unlock(&box->lock);
}

static void reclaim(wf_place *place)
{
    if (((wf_box *)place)->lends)
        tell((wf_box *)place, WF_DO_RECLAIM, -1);
}

static int open_in_box(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    int fd = open_as_we_are(fs, path, flags, mode);
    if (fd >= 0 || errno != EACCES)
        return fd;
    reclaim((wf_place *)fs);
    borrow(fs, path, false);
    return open_as_we_are(fs, path, flags, mode);
}

static int spawn(int *control, wf_place *place, const wf_command *command, const int fds[3], wf_error *err)
{
    wf_box *box = (wf_box *)place;
    pthread_mutex_lock(&box->lock);
    int status = box->supervisor.socket < 0
                     ? wf_fail(err, WF_EINVAL, "the container has been closed")
                     : wf_supervisor_spawn(control, &box->supervisor, command, fds, err);
    pthread_mutex_unlock(&box->lock);
    return status;
}

int wf_box_write(wf_box *box, const char *path, const char *text, wf_error *err)
{
    return ask(NULL, box, (wf_setup_op){WF_DO_WRITE, 0, 0644}, path, text, err);
}

void wf_box_make_folder(wf_box *box, const char *path)
{
    wf_error ignored;
    ask(NULL, box, (wf_setup_op){WF_DO_FOLDER, 0, 0755}, path, NULL, &ignored);
}

static void hold(wf_place *place, int fd)
{
    tell((wf_box *)place, WF_DO_HOLD, fd);
}

int wf_box_catch_up(wf_box *box, wf_error *err)
{
    WF_AUTO_FD int root = -1;
    return ask(&root, box, (wf_setup_op){WF_DO_OPEN_ROOT}, NULL, NULL, err);
}

int wf_box_socket(int *out, wf_box *box, int family, wf_error *err)
{
    if (!box)
        return (*out = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0
                   ? wf_fail_errno(err, "make a socket")
                   : WF_OK;
    return ask(out, box, (wf_setup_op){WF_DO_SOCKET, 0, (uint32_t)family}, NULL, NULL, err);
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
    pthread_mutex_lock(&box->lock);
    int status = box->supervisor.socket >= 0 ? wf_supervisor_sweep(&box->supervisor, err) : WF_OK;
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
    wf_close(&box->root); /* it would keep the mounts alive */
    int status = wf_box_stop(box, err);
    wf_arena_free(&box->arena);
    free(box);
    return status;
}

static void furnish(wf_buf *ops, const wf_box_spec *spec)
{
    if (spec->needs_sudo)
        wf_setup_op_add(ops, (wf_setup_op){WF_DO_WRITE, 0, 0755}, WF_BOX_TOOLS "/sudo", wf_sudo_script);
    if (spec->real_sudo)
        wf_setup_op_add(ops, (wf_setup_op){WF_DO_BIND, WF_MAY_FAIL, WF_BIND_READ_ONLY}, spec->real_sudo,
                        WF_BOX_TOOLS "/sudo");
    if (spec->image && spec->hosts)
        wf_setup_op_add(ops, (wf_setup_op){WF_DO_WRITE}, "/etc/hosts", spec->hosts);
    for (const wf_mount *mount = spec->mounts.items; mount < spec->mounts.items + spec->mounts.count; mount++)
        if (mount->kind == WF_LINK)
            wf_setup_op_add(ops, (wf_setup_op){WF_DO_LINK, WF_MAY_FAIL, !spec->image}, mount->target,
                            mount->source);
    WF_AUTO_ARENA wf_arena arena = {0};
    if (wf_value_count(spec->libraries))
        wf_setup_op_add(ops, (wf_setup_op){WF_DO_WRITE, WF_MAY_FAIL, 0644}, "/etc/ld.so.conf.d/00-wfrun.conf",
                        wf_format(&arena, "%s\n", wf_join_lines(&arena, spec->libraries)));
    wf_setup_op_add(ops, (wf_setup_op){WF_DO_OPEN_ROOT}, NULL, NULL);
}

/* An image without ldconfig has no cache either, and LD_LIBRARY_PATH serves it. */
static void cache_libraries(wf_box *box, const wf_stop *stop)
{
    wf_command command = {(const char *[]){"ldconfig", NULL}, (const char *[]){NULL}, "/",
                          "/sbin:/usr/sbin:/usr/bin"};
    WF_AUTO_BUF wf_buf said = {0};
    wf_child child;
    wf_error ignored;
    if (wf_child_start(&child, &box->place, &command, -1, -1, &ignored) == 0 &&
        wf_child_wait(&child, stop, &(wf_sink){wf_collect_output, (wf_buf *[]){&said, &said}}, NULL,
                      &ignored) < 0)
        child.code = 0;
    wf_child_free(&child);
}

static int share(wf_box *box, const wf_box_spec *spec, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    WF_AUTO_FD int ours = wf_memory_file(wf_span_of(""));
    if (ours < 0)
        return wf_fail_errno(err, "share the job's folder");
    if (spec->commands) {
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_SHARE, 0, WF_SHARE_IN_TURNS}, spec->job_folder, NULL);
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_SHARE, 0, WF_SHARE_BOTH}, spec->commands, NULL);
    }
    for (const wf_mount *mount = spec->mounts.items; mount < spec->mounts.items + spec->mounts.count;
         mount++) {
        bool is_jobs = (spec->job_folder && wf_path_within(spec->job_folder, mount->source)) ||
                       wf_streq(spec->commands, mount->source);
        if (mount->kind == WF_WRITABLE && geteuid() != 0 && !(is_jobs && spec->commands))
            wf_setup_op_add(&ops, (wf_setup_op){WF_DO_SHARE, 0, is_jobs ? WF_SHARE_AT_END : WF_SHARE_CREATED},
                            mount->target, NULL);
    }
    box->lends = true;
    return wf_supervisor_do(NULL, &box->supervisor, &ops, ours, err);
}

/* The real sudo, and apt's downloads, would change to another user. */
static int suit_single_user(wf_box *box, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    struct stat info;
    if (wf_fs_stat(&box->place.fs, "/usr/bin/sudo", false, &info) == 0)
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_WRITE, WF_MAY_FAIL, 0755}, "/usr/bin/sudo", wf_sudo_script);
    if (wf_fs_stat(&box->place.fs, "/etc/apt/apt.conf.d", true, &info) == 0)
        wf_setup_op_add(&ops, (wf_setup_op){WF_DO_WRITE, WF_MAY_FAIL, 0644}, "/etc/apt/apt.conf.d/99wfrun",
                        "APT::Sandbox::User \"root\";\n");
    return ops.len ? wf_supervisor_do(NULL, &box->supervisor, &ops, -1, err) : wf_buf_check(&ops, err);
}

/* Where the user's id does not exist, the only one that does takes that number. */
static int settle_user(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    wf_user user = {geteuid(), getegid(), NULL, ""};
    if (spec->image)
        WF_TRY(wf_user_find(&user, &box->arena, &box->place.fs, spec->user, spec->groups, err));
    box->home = user.home;
    bool is_root = !user.id && !user.group, exists = WF_MAX(user.id, user.group) < box->id_count;
    bool squashed = spec->image ? !exists : !wf_is_privileged() && !is_root;
    box->has_one_user = spec->image && (squashed || box->id_count == 1);
    if (box->has_one_user && spec->commands)
        WF_TRY(suit_single_user(box, err));
    if (box->runtime == WF_BUILTIN)
        WF_TRY(wf_builtin_confine(box, squashed ? &user : NULL, err));
    if (wf_value_count(spec->libraries))
        cache_libraries(box, host->images.stop);
    if (!spec->image || box->has_one_user || (is_root && geteuid() == 0))
        return WF_OK;
    const char *ids = wf_format(&box->arena, "%u %u%s", user.id, user.group, user.more_groups);
    if (!is_root) /* root keeps the user's groups, which open device files */
        WF_TRY(wf_supervisor_do_one(NULL, &box->supervisor, (wf_setup_op){WF_DO_SET_USER}, ids, -1, err));
    return share(box, spec, err);
}

static int start(wf_box *box, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return wf_fail_errno(err, "name a container");
    snprintf(box->name, sizeof box->name, "wfrun-%016llx", (unsigned long long)random);
    WF_TRY(wf_arena_check(spec->mounts.arena, err));
    WF_TRY(wf_make_folders(spec->layer, 0700, err));
    WF_TRY((spec->runtime == WF_BUILTIN ? wf_builtin_start : wf_docker_start)(box, host, spec, err));
    WF_AUTO_BUF wf_buf ops = {0};
    furnish(&ops, spec);
    WF_TRY(wf_supervisor_do(&box->root, &box->supervisor, &ops, -1, err));
    atomic_store(&box->place.root, box->supervisor.server);
    WF_TRY(settle_user(box, host, spec, err));
    if (spec->scripts)
        WF_TRY(wf_supervisor_guard_scripts(&box->supervisor, spec->scripts, spec->script_use, err));
    return wf_arena_check(&box->arena, err);
}

int wf_box_open(wf_box **out, const wf_container_host *host, const wf_box_spec *spec, wf_error *err)
{
    wf_box *box = malloc(sizeof *box);
    if (!box)
        return wf_fail_memory(err);
    *box = (wf_box){{{open_in_box, claim}, spawn, close_box, hold, reclaim},
                    spec->runtime,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .supervisor = WF_NO_SUPERVISOR,
                    .root = -1,
                    .id_count = UINT32_MAX,
                    .mark_lock = -1};
    int status = start(box, host, spec, err);
    wf_error ignored;
    if (status < 0)
        close_box(&box->place, &ignored);
    else
        *out = box;
    return status;
}

int wf_box_keep_layer(const char *layer, bool had_other_users, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, layer);
    WF_EACH(name, names) {
        const char *part = wf_path_join(&arena, layer, wf_value_text(name->value));
        if (!wf_is_folder(wf_path_join(&arena, part, "root")))
            continue;
        WF_TRY(wf_remove_owned(wf_path_join(&arena, part, "work"), err));
        if (had_other_users && geteuid() != 0)
            WF_TRY(wf_layer_disown(part, err));
    }
    return wf_arena_check(&arena, err);
}

int wf_box_reuse_layer(const char *layer, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *names = wf_names_in(&arena, layer);
    WF_EACH(name, names) {
        const char *part = wf_path_join(&arena, layer, wf_value_text(name->value));
        const char *list = wf_path_join(&arena, part, "owners");
        if (wf_exists(list))
            WF_TRY(wf_layer_own(part, err));
        unlink(list);
        if (wf_is_folder(part)) /* a killed wfrun leaves it, and an overlay would refuse it */
            WF_TRY(wf_remove_owned(wf_path_join(&arena, part, "work"), err));
    }
    return wf_arena_check(&arena, err);
}

#include "process/subids.h"

#include "process/child.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Where newuidmap and newgidmap are. They are set-id programs, so the user's PATH has no say. */
#define MAP_TOOLS "/run/wrappers/bin:/usr/local/bin:/usr/bin:/bin"
#define SYSTEM_TOOLS "/usr/bin:/bin:/run/current-system/sw/bin"

enum { MAX_TABLE = 16 << 20, TOOL_LIMIT_MS = 30000 };

typedef struct range {
    uint64_t first, count;
} range;

bool wf_is_privileged(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct capabilities[2];
    if (geteuid() != 0 || syscall(SYS_capget, &header, capabilities) != 0)
        return false;
    return capabilities[0].effective >> CAP_SYS_ADMIN & 1;
}

/* Returns whether `owner`, a name or a number, is this process's user. `user` is its entry, or NULL. */
static bool is_this_user(wf_span owner, const struct passwd *user)
{
    uint64_t id;
    if (wf_parse_digits(owner, 10, &id))
        return id == geteuid();
    return user && wf_span_is(owner, user->pw_name);
}

/* Finds this user's first range in /etc/subuid or /etc/subgid. It is empty if there is none. */
static range subordinate_range(const char *table)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    if (wf_read_file(&text, table, MAX_TABLE, &ignored) < 0)
        return (range){0};
    struct passwd entry;
    struct passwd *user = NULL;
    char strings[4096];
    getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user);
    for (wf_span rest = wf_span_of(wf_buf_text(&text)), line, owner, first; wf_split(&rest, '\n', &line);) {
        if (!wf_split(&line, ':', &owner) || !wf_split(&line, ':', &first) || !is_this_user(owner, user))
            continue;
        range given;
        if (wf_parse_digits(first, 10, &given.first) && wf_parse_digits(wf_trim(line), 10, &given.count))
            return given;
    }
    return (range){0};
}

/* Counts the ids that this process's user namespace has: root, too, may be inside one. */
static uint64_t mapped_ids(void)
{
    WF_AUTO_BUF wf_buf text = {0};
    wf_error ignored;
    uint64_t total = 0;
    if (wf_read_file(&text, "/proc/self/uid_map", MAX_TABLE, &ignored) < 0)
        return UINT32_MAX;
    for (wf_span rest = wf_span_of(wf_buf_text(&text)), line; wf_split(&rest, '\n', &line);) {
        const char *last = memrchr(line.ptr, ' ', line.len);
        uint64_t count;
        if (last &&
            wf_parse_digits((wf_span){last + 1, (size_t)(line.ptr + line.len - last - 1)}, 10, &count))
            total += count;
    }
    return total;
}

uint32_t wf_id_count(void)
{
    uint64_t count;
    if (wf_is_privileged())
        count = mapped_ids();
    else
        count = 1 + WF_MIN(subordinate_range("/etc/subuid").count, subordinate_range("/etc/subgid").count);
    return (uint32_t)WF_MIN(count, UINT32_MAX);
}

/* Starts newuidmap, or without `users` newgidmap, on the process `pid`. Returns its id, or 0 if it cannot be
 * started. It is short-lived and starts nothing, so it needs no supervisor. */
static pid_t start_mapping(wf_arena *arena, pid_t pid, bool users)
{
    range more = subordinate_range(users ? "/etc/subuid" : "/etc/subgid");
    const char *tool = users ? "newuidmap" : "newgidmap";
    unsigned own_id = users ? geteuid() : getegid();
    const char *argv[] = {tool,
                          wf_format(arena, "%d", pid),
                          "0",
                          wf_format(arena, "%u", own_id),
                          "1",
                          "1",
                          wf_format(arena, "%" PRIu64, more.first),
                          wf_format(arena, "%" PRIu64, more.count),
                          NULL};
    const char *path = wf_find_program(arena, &wf_host_fs, MAP_TOOLS, tool);
    WF_AUTO_FD int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    pid_t child;
    if (!path || nothing < 0 || wf_spawn_detached(&child, path, argv, nothing) != 0)
        return 0;
    return child;
}

/* Waits for a tool from start_mapping, which may hang on a directory server. */
static void await_mapping(pid_t tool)
{
    if (!tool)
        return;
    WF_AUTO_FD int ending = (int)syscall(SYS_pidfd_open, tool, 0);
    if (ending >= 0 && TEMP_FAILURE_RETRY(poll(&(struct pollfd){ending, POLLIN, 0}, 1, TOOL_LIMIT_MS)) == 0)
        kill(tool, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(tool, NULL, 0));
}

/* Says whether a map has been written. The tool's own status is lost if the host ignores SIGCHLD. */
static bool has_map(wf_arena *arena, pid_t pid, const char *name)
{
    WF_AUTO_FD int fd = open(wf_format(arena, "/proc/%d/%s", pid, name), O_RDONLY | O_CLOEXEC);
    char byte;
    return fd >= 0 && read(fd, &byte, 1) == 1;
}

/* Maps the subordinate ids into the namespace of `pid`, and sets whether the users, and the groups, could be
 * mapped. The two tools run side by side. */
static void map_many(bool mapped[2], wf_arena *arena, pid_t pid)
{
    pid_t for_users = start_mapping(arena, pid, true);
    pid_t for_groups = start_mapping(arena, pid, false);
    await_mapping(for_users);
    await_mapping(for_groups);
    mapped[0] = has_map(arena, pid, "uid_map");
    mapped[1] = has_map(arena, pid, "gid_map");
}

static int write_map(wf_arena *arena, pid_t pid, const char *name, const char *text, wf_error *err)
{
    WF_AUTO_FD int fd = open(wf_format(arena, "/proc/%d/%s", pid, name), O_WRONLY | O_CLOEXEC);
    if (fd < 0 || wf_write_all(fd, text, strlen(text)) < 0)
        return wf_fail_errno(err, "set up a user namespace");
    return WF_OK;
}

int wf_become_root(uint32_t *count, wf_supervisor *supervisor, bool many, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    pid_t pid = supervisor->child;
    *count = 1;
    if (many)
        *count = wf_id_count();
    if (wf_is_privileged())
        return WF_OK;
    WF_TRY(wf_supervisor_do_one(
        NULL, supervisor, (wf_setup_op){.kind = WF_DO_UNSHARE, .number = CLONE_NEWUSER}, NULL, -1, err));
    bool mapped[2] = {false, false};
    if (*count > 1)
        map_many(mapped, &arena, pid);
    if (!mapped[0] || !mapped[1])
        *count = 1;
    if (!mapped[0])
        WF_TRY(write_map(&arena, pid, "uid_map", wf_format(&arena, "0 %u 1", geteuid()), err));
    if (mapped[1])
        return WF_OK;
    WF_TRY(write_map(&arena, pid, "setgroups", "deny", err));
    return write_map(&arena, pid, "gid_map", wf_format(&arena, "0 %u 1", getegid()), err);
}

/* Starts a supervisor that is root over the subordinate ids, and keeps `lock` open unless that is -1. With
 * `needs_ids` it fails if they cannot be had. */
static int start_as_root(wf_supervisor *supervisor, bool needs_ids, int lock, wf_error *err)
{
    uint32_t count;
    WF_TRY(wf_supervisor_start(supervisor, err));
    WF_TRY(wf_become_root(&count, supervisor, true, err));
    if (needs_ids && count < wf_id_count())
        return wf_fail(err, WF_ESYSTEM, "newuidmap and newgidmap did not give this user its subordinate ids");
    if (lock >= 0)
        wf_supervisor_try(supervisor, WF_DO_HOLD, lock);
    return WF_OK;
}

/* Has one setup op done by such a supervisor. */
static int as_root(wf_setup_op_kind kind, const char *folder, const char *list, int lock, wf_error *err)
{
    WF_AUTO_SUPERVISOR wf_supervisor supervisor = WF_NO_SUPERVISOR;
    WF_AUTO_BUF wf_buf ops = {0};
    WF_TRY(start_as_root(&supervisor, false, lock, err));
    wf_setup_op_add(&ops, (wf_setup_op){.kind = (uint16_t)kind}, folder, list);
    return wf_supervisor_do(NULL, &supervisor, &ops, -1, err);
}

static int change_layer(wf_setup_op_kind kind, const char *layer, int lock, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *root = wf_path_join(&arena, layer, "root");
    const char *list = wf_path_join(&arena, layer, "owners");
    WF_TRY(wf_arena_check(&arena, err));
    return as_root(kind, root, list, lock, err);
}

int wf_layer_own(const char *layer, int lock, wf_error *err)
{
    return change_layer(WF_DO_OWN, layer, lock, err);
}

int wf_layer_disown(const char *layer, wf_error *err)
{
    return change_layer(WF_DO_DISOWN, layer, -1, err);
}

int wf_set_owners(const char *folder, const wf_buf *records, const char *list, int lock, wf_error *err)
{
    WF_AUTO_SUPERVISOR wf_supervisor supervisor = WF_NO_SUPERVISOR;
    WF_AUTO_BUF wf_buf ops = {0};
    WF_TRY(wf_buf_check(records, err));
    WF_TRY(start_as_root(&supervisor, true, lock, err));
    WF_TRY(wf_write_file(list, (wf_span){wf_buf_text(records), records->len}, err));
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_OWN}, folder, list);
    int status = wf_supervisor_do(NULL, &supervisor, &ops, -1, err);
    unlink(list);
    return status;
}

/* A place that is only a supervisor. */
typedef struct root_place {
    wf_place place;
    wf_supervisor *supervisor;
} root_place;

static int spawn_as_root(int *control, wf_place *place, const wf_command *command, const int fds[3],
                         wf_error *err)
{
    return wf_supervisor_spawn(control, ((root_place *)place)->supervisor, command, fds, err);
}

int wf_copy_owned(const char *from, const char *to, int lock, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_SUPERVISOR wf_supervisor supervisor = WF_NO_SUPERVISOR;
    WF_AUTO_BUF wf_buf said = {0};
    WF_TRY(start_as_root(&supervisor, false, lock, err));
    /* With -a alone, it would pass over an attribute that it cannot copy. */
    const char *argv[] = {"cp", "-aT", "--preserve=xattr", "--reflink=auto", "--", from, to, NULL};
    wf_command command = {
        .argv = argv, .env = (const char *[]){NULL}, .cwd = "/", .search_path = SYSTEM_TOOLS};
    root_place place = {.place = {.spawn = spawn_as_root}, .supervisor = &supervisor};
    wf_sink sink = {.write = wf_collect_output, .user = (wf_buf *[]){&said, &said}};
    wf_child child;
    int status = wf_child_start(&child, &place.place, &command, -1, -1, err);
    if (status == WF_OK)
        status = wf_child_wait(&child, stop, &sink, NULL, err);
    wf_child_free(&child);
    WF_TRY(status);
    WF_TRY(wf_stop_fail(stop, err));
    if (child.code)
        return wf_fail(err, WF_ESYSTEM, "cannot copy %s: %.*s", from, (int)strcspn(wf_buf_text(&said), "\n"),
                       wf_buf_text(&said));
    return WF_OK;
}

int wf_remove_owned(const char *path, wf_error *err)
{
    int status = wf_remove_tree(AT_FDCWD, path, err);
    wf_error ignored;
    if (status == 0 || wf_id_count() == 1 || as_root(WF_DO_DISOWN, path, NULL, -1, &ignored) < 0)
        return status;
    return wf_remove_tree(AT_FDCWD, path, err);
}

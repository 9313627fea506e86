/* Namespaces, and the capabilities that are left inside them. */
#include "process/supervisor/internal.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int write_text(const char *path, const char *text)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return -1;
    return 0;
}

/* Forks, and goes on as the first process of the new namespace. The parent stays only to be waited for: its
 * end tells the library that the namespace is gone. */
static int enter_pid_namespace(int32_t *pid)
{
    pid_t child = fork();
    if (child > 0) {
        close(REQUESTS);
        waitpid(child, NULL, 0);
        _exit(0);
    }
    char text[16] = "";
    if (child < 0 || readlink("/proc/self", text, sizeof text - 1) < 0)
        return -1;
    *pid = (int32_t)strtol(text, NULL, 10);
    return 0;
}

static int set_propagation(unsigned long kind)
{
    return mount(NULL, "/", NULL, MS_REC | kind, NULL);
}

int do_unshare(int32_t *pid, int flags)
{
    if (unshare(flags) < 0)
        return -1;
    if (flags & CLONE_NEWNS && set_propagation(MS_PRIVATE) < 0)
        return -1;
    if (flags & CLONE_NEWPID)
        return enter_pid_namespace(pid);
    return 0;
}

int do_join(const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    return setns(fd, 0);
}

int do_map_user(const char *users, const char *groups)
{
    if (unshare(CLONE_NEWUSER) < 0 || write_text("/proc/self/setgroups", "deny") < 0)
        return -1;
    if (write_text("/proc/self/uid_map", users) < 0)
        return -1;
    return write_text("/proc/self/gid_map", groups);
}

/* Only a process that stays outside may write a map with more than one id, so a child does. */
int do_map_users(const char *map)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_FD int self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    pid_t child = fork();
    if (child == 0) {
        char byte;
        close(ends[1]);
        bool is_mapped = read(ends[0], &byte, 1) == 0 && fchdir(self) == 0 &&
                         write_text("uid_map", map) == 0 && write_text("gid_map", map) == 0;
        _exit(is_mapped ? 0 : errno);
    }
    int status = child < 0 ? -1 : unshare(CLONE_NEWUSER);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    int ended = 0;
    if (child < 0 || waitpid(child, &ended, 0) < 0 || status < 0)
        return -1;
    errno = WEXITSTATUS(ended);
    return ended ? -1 : 0;
}

int do_become_root(void)
{
    /* With one id, the groups cannot be changed. */
    if (setgroups(0, NULL) < 0 && errno != EPERM)
        return -1;
    if (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0);
}

int do_copy_mounts(void)
{
    /* A new user namespace may not change the original, which then is itself such a copy. */
    if (set_propagation(MS_SHARED) < 0 && errno != EPERM)
        return -1;
    if (unshare(CLONE_NEWNS) < 0)
        return -1;
    return set_propagation(MS_SLAVE);
}

/* Drops all capabilities but those that act on files and processes in sight. Without CAP_SYS_ADMIN no mount
 * can be undone, and without CAP_MKNOD no disk can be reached. */
int do_confine(void)
{
    static const int kept[] = {
        CAP_CHOWN,     CAP_DAC_OVERRIDE, CAP_FOWNER,           CAP_FSETID,   CAP_KILL,
        CAP_SETGID,    CAP_SETUID,       CAP_SETPCAP,          CAP_SETFCAP,  CAP_SYS_CHROOT,
        CAP_NET_RAW,   CAP_AUDIT_WRITE,  CAP_NET_BIND_SERVICE, CAP_IPC_LOCK, CAP_SYS_NICE,
        CAP_SYS_PTRACE};
    uint32_t mask = 0;
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        mask |= 1U << kept[i];
    for (int capability = 0; capability < 64; capability++) {
        bool is_kept = capability < 32 && mask >> capability & 1;
        if (!is_kept && prctl(PR_CAPBSET_DROP, capability) < 0 && errno != EINVAL)
            return -1;
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct had[2];
    struct __user_cap_data_struct left[2] = {0};
    if (syscall(SYS_capget, &header, had) < 0)
        return -1;
    left[0].permitted = had[0].permitted & mask;
    left[0].effective = left[0].permitted;
    return (int)syscall(SYS_capset, &header, left);
}

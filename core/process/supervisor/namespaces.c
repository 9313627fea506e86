/* Namespaces, and the powers that are left inside them. */
#include "process/supervisor/internal.h"

#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int put(const char *path, const char *text)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : 0;
}

/* The parent stays only to be waited for: its end tells the library that the namespace is gone. */
static int enter_process_space(int32_t *pid)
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

int do_unshare(int32_t *pid, int flags)
{
    if (unshare(flags) < 0 || (flags & CLONE_NEWNS && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0))
        return -1;
    return flags & CLONE_NEWPID ? enter_process_space(pid) : 0;
}

int do_join(const char *path)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -1 : setns(fd, 0);
}

int do_squash(const char *users, const char *groups)
{
    if (unshare(CLONE_NEWUSER) < 0 || put("/proc/self/setgroups", "deny") < 0)
        return -1;
    return put("/proc/self/uid_map", users) < 0 ? -1 : put("/proc/self/gid_map", groups);
}

int do_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo"};
    request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    put("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"); /* as in Docker */
    return fd < 0 ? -1 : ioctl(fd, SIOCSIFFLAGS, &request);
}

/* Abstract sockets have no file to hide. Landlock shuts them out from Linux 6.12 on. */
static void hide_abstract_sockets(void)
{
#ifdef SYS_landlock_create_ruleset
    const uint64_t files_network_scopes[] = {0, 0, 1};
    AUTO_FD int rules =
        (int)syscall(SYS_landlock_create_ruleset, files_network_scopes, sizeof files_network_scopes, 0);
    if (rules >= 0)
        syscall(SYS_landlock_restrict_self, rules, 0);
#endif
}

/* What remains acts on files and processes in sight. Without CAP_SYS_ADMIN no mount can be undone, and
 * without CAP_MKNOD no disk can be reached. */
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
    hide_abstract_sockets();
    for (int power = 0; power < 64; power++)
        if ((power >= 32 || !(mask >> power & 1)) && prctl(PR_CAPBSET_DROP, power) < 0 && errno != EINVAL)
            return -1;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct had[2], left[2] = {0};
    if (syscall(SYS_capget, &header, had) < 0)
        return -1;
    left[0].effective = left[0].permitted = had[0].permitted & mask;
    return (int)syscall(SYS_capset, &header, left);
}

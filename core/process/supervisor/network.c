/* The setup ops for a network namespace. */
#include "process/supervisor/internal.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <linux/capability.h>
#include <linux/if_tun.h>
#include <linux/netlink.h>

/* Changes one of the namespace's settings, unless /proc/sys is read-only. */
static void try_setting(const char *path, const char *value)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "%s", value);
}

int do_loopback(uint32_t id_count)
{
    /* As in Docker, every user may listen on any port, and ping. */
    char groups[32];
    snprintf(groups, sizeof groups, "0 %u", id_count > INT32_MAX ? INT32_MAX : id_count - 1);
    try_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    try_setting("/proc/sys/net/ipv4/ping_group_range", groups);
    struct ifreq request = {.ifr_name = "lo"};
    request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    return ioctl(fd, SIOCSIFFLAGS, &request);
}

int do_tap(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    AUTO_FD int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0)
        return -1;
    return ioctl(fd, TUNSETPERSIST, 1);
}

int do_netlink(void)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
}

int do_socket(uint32_t family_and_type)
{
    int type = (int)(family_and_type >> WF_SOCKET_TYPE_SHIFT);
    return socket((uint16_t)family_and_type, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int do_deny_raw(void)
{
    return prctl(PR_CAPBSET_DROP, CAP_NET_RAW);
}

#include "container/netlink.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

enum { CREATE = NLM_F_CREATE | NLM_F_EXCL, SUBNET_BITS = 24 };

/* One request. Its content is of fixed size but for interface names, so the room always suffices. */
typedef struct message {
    struct nlmsghdr header;
    char body[256];
} message;

/* Appends bytes at the next aligned place, and returns their offset. */
static size_t append(message *request, const void *bytes, size_t size)
{
    size_t offset = request->header.nlmsg_len;
    memcpy((char *)request + offset, bytes, size);
    request->header.nlmsg_len = (uint32_t)(offset + NLMSG_ALIGN(size));
    return offset;
}

static message begin(uint16_t type, uint16_t flags, const void *head, size_t size)
{
    message request = {.header = {.nlmsg_len = sizeof request.header,
                                  .nlmsg_type = type,
                                  .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags}};
    append(&request, head, size);
    return request;
}

/* Starts an attribute. All that is added until close_attribute, which takes the result, is its content. */
static size_t open_attribute(message *request, uint16_t type)
{
    return append(request, &(struct rtattr){.rta_type = type}, sizeof(struct rtattr));
}

static void set_length(message *request, size_t attribute, size_t length)
{
    memcpy((char *)request + attribute, &(uint16_t){(uint16_t)length}, sizeof(uint16_t));
}

static void close_attribute(message *request, size_t attribute)
{
    set_length(request, attribute, request->header.nlmsg_len - attribute);
}

static void add_bytes(message *request, uint16_t type, const void *bytes, size_t size)
{
    set_length(request, open_attribute(request, type), RTA_LENGTH(size));
    append(request, bytes, size);
}

static void add_number(message *request, uint16_t type, uint32_t number)
{
    add_bytes(request, type, &number, sizeof number);
}

static void add_name(message *request, uint16_t type, const char *name)
{
    char text[IFNAMSIZ];
    snprintf(text, sizeof text, "%s", name);
    add_bytes(request, type, text, strlen(text) + 1);
}

/* Sends a request and reads the kernel's verdict. Sets errno and returns -1 on failure. */
static int submit(int netlink, const message *request)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr verdict;
    } reply;
    if (send(netlink, request, request->header.nlmsg_len, 0) < 0 ||
        recv(netlink, &reply, sizeof reply, 0) < 0)
        return -1;
    errno = -reply.verdict.error;
    return errno ? -1 : 0;
}

/* Gives an interface's index, or 0, which the kernel refuses, if there is none of that name. */
static uint32_t index_of(int netlink, const char *name)
{
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    if (ioctl(netlink, SIOCGIFINDEX, &request) < 0)
        return 0;
    return (uint32_t)request.ifr_ifindex;
}

static message begin_link(uint16_t flags, const char *name, bool is_up)
{
    struct ifinfomsg link = {.ifi_flags = is_up ? IFF_UP : 0, .ifi_change = IFF_UP};
    message request = begin(RTM_NEWLINK, flags, &link, sizeof link);
    add_name(&request, IFLA_IFNAME, name);
    return request;
}

/* Submits a request for a new interface, whose driver is the kernel module `kind`. */
static int create_link(int netlink, const message *request, const char *kind, wf_error *err)
{
    if (submit(netlink, request) == 0)
        return WF_OK;
    if (errno == EOPNOTSUPP)
        return wf_fail(err, WF_EINVAL, "the kernel has no %s interfaces; run `sudo modprobe %s`", kind, kind);
    return wf_fail_errno(err, "make a %s interface", kind);
}

int wf_netlink_add_bridge(int netlink, const char *name, wf_error *err)
{
    /* Without an address of its own, a bridge changes to its ports' as they are added. */
    static const unsigned char hardware_address[] = {0x02, 0x77, 0x66, 0, 0, 1};
    message request = begin_link(CREATE, name, true);
    add_bytes(&request, IFLA_ADDRESS, hardware_address, sizeof hardware_address);
    size_t info = open_attribute(&request, IFLA_LINKINFO);
    add_name(&request, IFLA_INFO_KIND, "bridge");
    close_attribute(&request, info);
    return create_link(netlink, &request, "bridge", err);
}

int wf_netlink_add_veth(int netlink, const wf_veth *veth, wf_error *err)
{
    message request = begin_link(CREATE, veth->name, true);
    add_number(&request, IFLA_MASTER, index_of(netlink, veth->bridge));
    size_t info = open_attribute(&request, IFLA_LINKINFO);
    add_name(&request, IFLA_INFO_KIND, "veth");
    size_t data = open_attribute(&request, IFLA_INFO_DATA);
    size_t peer = open_attribute(&request, VETH_INFO_PEER);
    append(&request, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    add_name(&request, IFLA_IFNAME, veth->peer_name);
    add_number(&request, IFLA_NET_NS_PID, (uint32_t)veth->peer_process);
    close_attribute(&request, peer);
    close_attribute(&request, data);
    close_attribute(&request, info);
    return create_link(netlink, &request, "veth", err);
}

int wf_netlink_set_up(int netlink, const char *name, bool is_up, wf_error *err)
{
    message request = begin_link(0, name, is_up);
    if (submit(netlink, &request) < 0)
        return wf_fail_errno(err, "change the state of %s", name);
    return WF_OK;
}

int wf_netlink_add_address(int netlink, const char *name, const char *address, wf_error *err)
{
    struct ifaddrmsg head = {
        .ifa_family = AF_INET, .ifa_prefixlen = SUBNET_BITS, .ifa_index = index_of(netlink, name)};
    message request = begin(RTM_NEWADDR, CREATE, &head, sizeof head);
    add_number(&request, IFA_LOCAL, inet_addr(address));
    add_number(&request, IFA_BROADCAST, inet_addr(address) | htonl(UINT32_MAX >> SUBNET_BITS));
    if (submit(netlink, &request) < 0)
        return wf_fail_errno(err, "give %s the address %s", name, address);
    return WF_OK;
}

int wf_netlink_forward(int netlink, const char *name, wf_error *err)
{
    message settings = begin(RTM_SETLINK, 0, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    add_name(&settings, IFLA_IFNAME, name);
    size_t families = open_attribute(&settings, IFLA_AF_SPEC);
    size_t family = open_attribute(&settings, AF_INET);
    size_t values = open_attribute(&settings, IFLA_INET_CONF);
    add_number(&settings, IPV4_DEVCONF_FORWARDING, 1);
    add_number(&settings, IPV4_DEVCONF_PROXY_ARP, 1);
    close_attribute(&settings, values);
    close_attribute(&settings, family);
    close_attribute(&settings, families);

    message delay =
        begin(RTM_SETNEIGHTBL, 0, &(struct ndtmsg){.ndtm_family = AF_INET}, sizeof(struct ndtmsg));
    add_name(&delay, NDTA_NAME, "arp_cache");
    size_t parameters = open_attribute(&delay, NDTA_PARMS);
    add_number(&delay, NDTPA_IFINDEX, index_of(netlink, name));
    add_bytes(&delay, NDTPA_PROXY_DELAY, &(uint64_t){0}, sizeof(uint64_t));
    close_attribute(&delay, parameters);
    if (submit(netlink, &settings) < 0 || submit(netlink, &delay) < 0)
        return wf_fail_errno(err, "make %s forward packets", name);
    return WF_OK;
}

static message begin_route(unsigned char type, unsigned char prefix_bits)
{
    struct rtmsg route = {.rtm_family = AF_INET,
                          .rtm_dst_len = prefix_bits,
                          .rtm_table = RT_TABLE_MAIN,
                          .rtm_protocol = RTPROT_BOOT,
                          .rtm_type = type};
    return begin(RTM_NEWROUTE, CREATE, &route, sizeof route);
}

int wf_netlink_add_default_route(int netlink, const char *gateway, wf_error *err)
{
    message request = begin_route(RTN_UNICAST, 0);
    add_number(&request, RTA_GATEWAY, inet_addr(gateway));
    if (submit(netlink, &request) < 0)
        return wf_fail_errno(err, "add a route through %s", gateway);
    return WF_OK;
}

int wf_netlink_contain_loopback(int netlink, wf_error *err)
{
    message request = begin_route(RTN_UNREACHABLE, 8);
    add_number(&request, RTA_DST, inet_addr("127.0.0.0"));
    if (submit(netlink, &request) < 0)
        return wf_fail_errno(err, "add a route for the loopback's addresses");
    return WF_OK;
}

/* netlink.h: configures the interfaces and IPv4 routes of a network namespace.
 *
 * `netlink` is a NETLINK_ROUTE socket of that namespace. Addresses are in dotted form. One thread at a time
 * for each socket. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Makes a bridge, and brings it up. */
WF_MUST_USE int wf_netlink_add_bridge(int netlink, const char *name, wf_error *err);

/* A pair of virtual interfaces: one is a port of a bridge, and its peer is in another namespace. */
typedef struct wf_veth {
    const char *name, *bridge, *peer_name;
    pid_t peer_process; /* any in the peer's namespace */
} wf_veth;

/* Makes a pair, and brings up the end that is on the bridge. */
WF_MUST_USE int wf_netlink_add_veth(int netlink, const wf_veth *veth, wf_error *err);
WF_MUST_USE int wf_netlink_set_up(int netlink, const char *name, bool is_up, wf_error *err);
/* Gives an interface an address in a subnet of 256. */
WF_MUST_USE int wf_netlink_add_address(int netlink, const char *name, const char *address, wf_error *err);
/* Makes an interface forward what it receives, and answer ARP at once for the addresses behind the others. */
WF_MUST_USE int wf_netlink_forward(int netlink, const char *name, wf_error *err);
WF_MUST_USE int wf_netlink_add_default_route(int netlink, const char *gateway, wf_error *err);
/* Keeps packets for 127.0.0.0/8 from leaving by the default route, as those of a socket that is bound to an
 * interface otherwise do. */
WF_MUST_USE int wf_netlink_contain_loopback(int netlink, wf_error *err);

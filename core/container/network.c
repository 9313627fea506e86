#include "container/network.h"

#include "container/netlink.h"
#include "process/subids.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>

#define BRIDGE "br0"
#define SERVICE_INTERFACE "eth0"

/* A subnet's addresses, less its own, the broadcast's and the bridge's. */
enum { MAX_ATTACHED = 253 };

int wf_network_attach(wf_network *network, wf_network *router, wf_error *err)
{
    if (router->attached == MAX_ATTACHED)
        return wf_fail(err, WF_EINVAL, "a job can have at most %d services", MAX_ATTACHED);
    router->attached++;
    snprintf(network->address, sizeof network->address, WF_BRIDGE_SUBNET ".%u",
             (uint8_t)(router->attached + 1));
    network->router = router;
    network->loopback_only = router->loopback_only;
    return WF_OK;
}

/* Adds the setup op that enters a namespace of the network's: "user" or "net". */
static void add_join(wf_buf *ops, const wf_network *network, const char *kind)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/ns/%s", network->holder.child, kind);
    if (!wf_streq(kind, "user") || !wf_is_privileged())
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_JOIN}, path, NULL);
}

/* Makes the namespaces, with only a loopback. A service's are in the user namespace of its router. */
static int start_holder(wf_network *network, wf_error *err)
{
    WF_AUTO_BUF wf_buf ops = {0};
    WF_TRY(wf_supervisor_start(&network->holder, err));
    if (network->router) {
        add_join(&ops, network->router, "user");
        network->id_count = network->router->id_count;
    } else {
        WF_TRY(wf_become_root(&network->id_count, &network->holder, true, err));
    }
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_UNSHARE, .number = CLONE_NEWNET}, NULL, NULL);
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_LOOPBACK, .number = network->id_count}, NULL, NULL);
    wf_setup_op_add(&ops, (wf_setup_op){.kind = WF_DO_NETLINK}, NULL, NULL);
    return wf_supervisor_do(&network->netlink, &network->holder, &ops, -1, err);
}

/* Starts the uplink, if this machine can have one. */
static int start_uplink(wf_network *network, const wf_images *images, wf_error *err)
{
    const char *program;
    int status = wf_uplink_find(&program, images->net->env, err);
    if (status == WF_ENOTFOUND) {
        network->uplink.failure = *err;
        return WF_OK;
    }
    WF_TRY(status);
    WF_TRY(wf_netlink_contain_loopback(network->netlink, err));
    /* An interface that the program made would end with it, and its end would wait 40 ms for the kernel. */
    WF_TRY(wf_supervisor_do_one(NULL, &network->holder,
                                (wf_setup_op){.kind = WF_DO_TAP, .flags = WF_MAY_FAIL}, WF_UPLINK_INTERFACE,
                                -1, err));
    network->nameserver = WF_UPLINK_NAMESERVER;
    return wf_uplink_start(&network->uplink, network->holder.child, images->net->env, err);
}

static int add_bridge(wf_network *router, wf_error *err)
{
    WF_TRY(wf_netlink_add_bridge(router->netlink, BRIDGE, err));
    WF_TRY(wf_netlink_add_address(router->netlink, BRIDGE, WF_BRIDGE_ADDRESS, err));
    if (wf_uplink_serves_others(&router->uplink)) {
        WF_TRY(wf_netlink_forward(router->netlink, BRIDGE, err));
        WF_TRY(wf_netlink_forward(router->netlink, WF_UPLINK_INTERFACE, err));
    }
    router->has_bridge = true;
    return WF_OK;
}

/* Connects a service's network to the bridge of its router, and to the outside if that is. */
static int connect_to_router(wf_network *network, const wf_images *images, wf_error *err)
{
    wf_network *router = network->router;
    char port[16];
    snprintf(port, sizeof port, "veth%s", strrchr(network->address, '.') + 1);
    wf_veth veth = {.name = port,
                    .bridge = BRIDGE,
                    .peer_name = SERVICE_INTERFACE,
                    .peer_process = network->holder.child};
    if (!router->has_bridge)
        WF_TRY(add_bridge(router, err));
    WF_TRY(wf_netlink_add_veth(router->netlink, &veth, err));
    WF_TRY(wf_netlink_add_address(network->netlink, SERVICE_INTERFACE, network->address, err));
    WF_TRY(wf_netlink_set_up(network->netlink, SERVICE_INTERFACE, true, err));
    if (!router->uplink.program)
        return WF_OK;
    if (!wf_uplink_serves_others(&router->uplink))
        return start_uplink(network, images, err);
    network->nameserver = router->nameserver;
    return wf_netlink_add_default_route(network->netlink, WF_BRIDGE_ADDRESS, err);
}

static int await_uplink(wf_network *network, const wf_images *images, wf_error *err)
{
    WF_TRY(wf_uplink_await(&network->uplink, images, err));
    if (!network->nameserver || !network->uplink.failure.code)
        return WF_OK;
    /* A program that failed half way may have left routes, on which connections would hang. */
    wf_error missing;
    if (wf_netlink_set_up(network->netlink, WF_UPLINK_INTERFACE, false, &missing) < 0)
        errno = 0;
    return WF_OK;
}

static int make_job_network(wf_network *network, const wf_images *images, wf_error *err)
{
    WF_TRY(start_holder(network, err));
    if (network->loopback_only)
        return WF_OK;
    return start_uplink(network, images, err);
}

static int make_service_network(wf_network *network, const wf_images *images, wf_error *err)
{
    WF_TRY(start_holder(network, err));
    WF_TRY(await_uplink(network->router, images, err));
    return connect_to_router(network, images, err);
}

/* Makes a network with `make`, unless it exists. */
static int ensure(wf_network *network, int (*make)(wf_network *, const wf_images *, wf_error *),
                  const wf_images *images, wf_error *err)
{
    if (network->holder.child)
        return WF_OK;
    int status = make(network, images, err);
    if (status < 0)
        wf_network_free(network);
    return status;
}

/* A job's network and those of its services have one lock. */
static wf_network *job_network_of(wf_network *network)
{
    return network->router ? network->router : network;
}

void wf_network_prepare(wf_network *network, const wf_images *images)
{
    wf_error ignored;
    pthread_mutex_lock(&network->lock);
    ensure(network, make_job_network, images, &ignored);
    pthread_mutex_unlock(&network->lock);
}

int wf_network_join(wf_buf *ops, wf_network *network, const wf_images *images, wf_error *err)
{
    wf_network *jobs = job_network_of(network);
    pthread_mutex_lock(&jobs->lock);
    int status = ensure(jobs, make_job_network, images, err);
    if (status == 0 && network->router)
        status = ensure(network, make_service_network, images, err);
    add_join(ops, network, "user");
    add_join(ops, network, "net");
    /* The uplink would carry a hand-made packet for 127.0.0.1 to this machine's loopback. A router drops it.
     */
    if (!network->router || network->uplink.program)
        wf_setup_op_add(ops, (wf_setup_op){.kind = WF_DO_DENY_RAW}, NULL, NULL);
    pthread_mutex_unlock(&jobs->lock);
    return status;
}

int wf_network_await(wf_network *network, const wf_images *images, wf_error *err)
{
    wf_network *jobs = job_network_of(network);
    pthread_mutex_lock(&jobs->lock);
    int status = await_uplink(network, images, err);
    pthread_mutex_unlock(&jobs->lock);
    return status;
}

int wf_network_add_local_address(wf_network *network, const char *address, wf_error *err)
{
    pthread_mutex_lock(&network->lock);
    int status = wf_netlink_add_address(network->netlink, "lo", address, err);
    pthread_mutex_unlock(&network->lock);
    return status;
}

void wf_network_free(wf_network *network)
{
    wf_uplink_free(&network->uplink);
    wf_close(&network->netlink);
    wf_supervisor_end(&network->holder);
    network->has_bridge = false;
    network->nameserver = NULL;
}

/* network.h: a private network that boxes share.
 *
 * A job's network has a loopback and an uplink. Each service has a network of its own, which a bridge in the
 * job's connects to the other services and to the job, which routes it to the outside. */
#pragma once

#include "container/uplink.h"

/* The job's address as its services see it. */
#define WF_BRIDGE_SUBNET "10.213.87"
#define WF_BRIDGE_ADDRESS WF_BRIDGE_SUBNET ".1"

/* A private network. Initialise it with WF_NETWORK_INIT. */
typedef struct wf_network {
    bool loopback_only;
    char address[16];     /* by which the job's other boxes reach it; "" if they do not */
    char engine_name[64]; /* for Docker's or podman's --network; "" for their default */

    /* For built-in boxes; made when the first one joins. */
    pthread_mutex_t lock;
    struct wf_network *router; /* of a service */
    wf_supervisor holder;      /* runs nothing, but keeps the namespaces alive */
    int netlink;
    wf_uplink uplink;
    unsigned attached; /* how many addresses it has given out */
    bool has_bridge;
    uint32_t id_count;
    const char *nameserver; /* NULL if it cannot have a way out */
} wf_network;

#define WF_NETWORK_INIT(is_loopback_only)                                                                    \
    ((wf_network){.loopback_only = (is_loopback_only),                                                       \
                  .lock = PTHREAD_MUTEX_INITIALIZER,                                                         \
                  .holder = WF_NO_SUPERVISOR,                                                                \
                  .netlink = -1,                                                                             \
                  .uplink = WF_UPLINK_INIT})

/* Gives a network that no box has joined yet an address on the bridge of `router`. */
WF_MUST_USE int wf_network_attach(wf_network *network, wf_network *router, wf_error *err);
/* Makes a job's network ahead of its first use. If that fails, wf_network_join tries again. Any thread. */
void wf_network_prepare(wf_network *network, const wf_images *images);
/* Adds the setup ops by which a fresh supervisor enters the network, and becomes root. The uplink may still
 * be starting. Any thread. */
WF_MUST_USE int wf_network_join(wf_buf *ops, wf_network *network, const wf_images *images, wf_error *err);
/* Waits until the uplink is ready. If there is none though one was wanted, uplink.failure then says why. Any
 * thread. */
WF_MUST_USE int wf_network_await(wf_network *network, const wf_images *images, wf_error *err);
/* Gives a job's network one more address on its loopback. Any thread. */
WF_MUST_USE int wf_network_add_local_address(wf_network *network, const char *address, wf_error *err);
void wf_network_free(wf_network *network);

/* docker_network.h: a network of Docker's or podman's, in which a job's containers reach each other. */
#pragma once

#include "container/docker_command.h"

/* Ends the name of every network that wfrun makes. */
#define WF_DOCKER_NETWORK_SUFFIX "-net"

/* A zeroed one has not been made. */
typedef struct wf_docker_network {
    char name[40];

    /* Private. */
    wf_runtime runtime;
    const wf_value *engine_env;
    const char *mark; /* see wf_docker_mark */
    int mark_lock;
} wf_docker_network;

/* Makes a network, which with `is_internal` has no way out. `arena` must outlast it. Remove it after a
 * failure too. */
WF_MUST_USE int wf_docker_network_create(wf_docker_network *network, wf_arena *arena, wf_runtime runtime,
                                         bool is_internal, const wf_container_host *host, wf_error *err);
/* Gives the bridge of an internal network of podman's a fixed MAC address, where podman uses CNI. One of the
 * network's containers must be running. `blank` is a call without words. Only later networks depend on it, so
 * a failure may be ignored: root's podman refuses, and has no need of it. */
int wf_podman_pin_bridge(const wf_docker_call *blank, const char *network, wf_error *err);
/* Removes a network after its containers. If that fails, the next run tries again. */
void wf_docker_network_remove(wf_docker_network *network);
/* Removes the network of this name, if it exists. */
WF_MUST_USE int wf_docker_delete_network(wf_runtime runtime, const wf_value *env, const char *name,
                                         wf_error *err);

/* Sets network->address to the one that the engine has given a box, if it has given it one. */
WF_MUST_USE int wf_docker_read_address(wf_network *network, wf_box *box, wf_error *err);

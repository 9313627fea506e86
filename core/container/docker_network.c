#include "container/docker_network.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <unistd.h>

enum { CALL_LIMIT_MS = 60000 };

int wf_docker_network_create(wf_docker_network *network, wf_arena *arena, wf_runtime runtime,
                             bool is_internal, const wf_container_host *host, wf_error *err)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return wf_fail_errno(err, "name a network");
    *network = (wf_docker_network){.runtime = runtime, .engine_env = host->images.net->env, .mark_lock = -1};
    snprintf(network->name, sizeof network->name, "wfrun-%016" PRIx64 WF_DOCKER_NETWORK_SUFFIX, random);
    WF_TRY(wf_docker_mark(&network->mark, &network->mark_lock, arena, host,
                          wf_format(arena, "%s.%s", network->name, wf_runtime_name(runtime)), err));
    /* Interrupted half way, the engine could make the network after we have removed it. */
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + CALL_LIMIT_MS};
    wf_docker_call call = {.arena = arena, .runtime = runtime, .env = network->engine_env, .stop = &limit};
    wf_docker_add(&call, "network", "create", "--label=wfrun.network", is_internal ? "--internal" : NULL,
                  NULL);
    wf_docker_add(&call, network->name, NULL);
    if (wf_docker_run(NULL, &call, err) < 0)
        return wf_wrap(err, "cannot make a network for the job's services");
    return WF_OK;
}

/* Rootless podman keeps a removed network's bridge while any container runs, and gives it to the next
 * network. CNI pins the MAC address only of a bridge with a gateway. An internal one's falls to zero with its
 * last port, and the next network's first container then fails with "could not set bridge's mac". */
int wf_podman_pin_bridge(const wf_docker_call *blank, const char *network, wf_error *err)
{
    const char *bridge;
    wf_docker_call query = *blank;
    wf_docker_add(&query, "network", "inspect", "--format={{.NetworkInterface}}", network, NULL);
    WF_TRY(wf_docker_run(&bridge, &query, err));
    WF_TRY(wf_arena_check(blank->arena, err));
    if (!wf_starts_with(bridge, "cni-"))
        return WF_OK;
    wf_docker_call change = *blank;
    wf_docker_add(&change, "unshare", "--rootless-netns", "ip", "link", "set", "dev", bridge, "address",
                  "02:00:00:00:00:01", NULL);
    return wf_docker_run(NULL, &change, err);
}

int wf_docker_delete_network(wf_runtime runtime, const wf_value *env, const char *name, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_stop limit = {.reason = WF_KILLED, .time = wf_now() + CALL_LIMIT_MS};
    wf_docker_call removal = {.arena = &arena, .runtime = runtime, .env = env, .stop = &limit};
    wf_docker_call listing = removal;
    wf_docker_add(&removal, "network", "rm", name, NULL);
    int status = wf_docker_run(NULL, &removal, err);
    if (status == 0)
        return WF_OK;
    const char *names;
    wf_docker_add(&listing, "network", "ls", "--format={{.Name}}", NULL);
    WF_TRY(wf_docker_run(&names, &listing, err));
    WF_TRY(wf_arena_check(&arena, err));
    return strstr(names, name) ? status : WF_OK;
}

void wf_docker_network_remove(wf_docker_network *network)
{
    if (!*network->name)
        return;
    wf_error ignored;
    if (network->mark &&
        wf_docker_delete_network(network->runtime, network->engine_env, network->name, &ignored) == 0)
        unlink(network->mark);
    wf_close(&network->mark_lock);
    *network = (wf_docker_network){0};
}

int wf_docker_read_address(wf_network *network, wf_box *box, wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_box_socket(&fd, box, AF_INET, SOCK_DGRAM, err));
    struct ifreq interfaces[8];
    struct ifconf list = {.ifc_len = sizeof interfaces, .ifc_req = interfaces};
    if (ioctl(fd, SIOCGIFCONF, &list) < 0)
        return wf_fail_errno(err, "list the container's addresses");
    for (size_t i = 0; i < (size_t)list.ifc_len / sizeof *interfaces && !*network->address; i++) {
        struct sockaddr_in address;
        memcpy(&address, &interfaces[i].ifr_addr, sizeof address);
        if (!wf_streq(interfaces[i].ifr_name, "lo"))
            inet_ntop(AF_INET, &address.sin_addr, network->address, sizeof network->address);
    }
    return WF_OK;
}

/* network.h: a private network that several boxes share. */
#pragma once

#include "image/images.h"
#include "process/supervisor.h"

/* A private network. Its helper, pasta or slirp4netns, connects it to the outside. Initialise it with
 * WF_NETWORK_INIT. */
typedef struct wf_network {
    bool loopback_only;
    pthread_mutex_t lock;

    /* For built-in boxes; made when the first one joins. */
    wf_supervisor holder;            /* runs nothing, but keeps the namespaces alive */
    wf_supervisor helper_supervisor; /* runs the helper, outside the namespaces */
    int helper;                      /* the helper's control socket */
    uint32_t id_count;
    const char *nameserver; /* NULL without a helper */

    char first[40]; /* Docker's or podman's container that the others join, which must end last */
} wf_network;

#define WF_NETWORK_INIT(is_loopback_only)                                                                    \
    ((wf_network){.loopback_only = (is_loopback_only),                                                       \
                  .lock = PTHREAD_MUTEX_INITIALIZER,                                                         \
                  .holder = WF_NO_SUPERVISOR,                                                                \
                  .helper_supervisor = WF_NO_SUPERVISOR,                                                     \
                  .helper = -1})

/* Adds the setup ops by which a fresh supervisor enters the network, and becomes root. Any thread. */
WF_MUST_USE int wf_network_join(wf_buf *ops, wf_network *network, const wf_images *images, wf_error *err);
void wf_network_free(wf_network *network);
/* Names the installed helper that a private network would use, or returns NULL. */
const char *wf_network_find_helper(wf_arena *arena, const wf_value *env);

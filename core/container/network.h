/* network.h: a private network that several boxes share. */
#pragma once

#include "image/images.h"
#include "process/supervisor.h"

typedef struct wf_network {
    bool loopback_only; /* it has only its loopback */
    pthread_mutex_t lock;

    /* For built-in boxes; made when the first one joins. */
    wf_supervisor holder, outside;
    int helper; /* the control socket of the way out */
    uint32_t id_count;
    const char *nameserver; /* NULL without a way out */

    char first[40]; /* Docker's or podman's container that the others join, which must end last */
} wf_network;

#define WF_NETWORK_INIT(is_sealed)                                                                           \
    ((wf_network){is_sealed, PTHREAD_MUTEX_INITIALIZER, WF_NO_SUPERVISOR, WF_NO_SUPERVISOR, -1})

/* Adds the chores by which a fresh supervisor enters it, and becomes root. Any thread. */
WF_MUST_USE int wf_network_join(wf_buf *ops, wf_network *network, const wf_images *with, wf_error *err);
void wf_network_free(wf_network *network);
/* The installed program that can give a private network its way out, or NULL. */
const char *wf_network_find_helper(wf_arena *arena, const wf_value *env);

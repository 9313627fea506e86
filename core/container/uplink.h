/* uplink.h: a private network's way out, through a program that turns its packets into this machine's
 * connections: slirp4netns, or else pasta. It does not lead to this machine's loopback. One thread at a time.
 */
#pragma once

#include "image/images.h"
#include "process/supervisor.h"

/* The interface that the program serves. */
#define WF_UPLINK_INTERFACE "tap0"
/* The first three bytes of its subnet. The usual 10.0.2 would hide the hosts of many a company's network. */
#define WF_UPLINK_SUBNET "10.213.86"
/* The address that leads to the first name server of this machine, even one on its loopback. */
#define WF_UPLINK_NAMESERVER WF_UPLINK_SUBNET ".3"

/* One network's way out. Initialise it with WF_UPLINK_INIT. */
typedef struct wf_uplink {
    const struct wf_uplink_program *program; /* that is starting or runs; NULL if none does */
    wf_error failure;                        /* why none does; its code is 0 unless one was wanted */

    /* Private. */
    pid_t holder;
    wf_supervisor supervisor; /* runs the program, outside the namespaces */
    int control, errors;      /* the program's control socket and stderr */
    int ready;                /* its stdout, until it is ready */
} wf_uplink;

#define WF_UPLINK_INIT                                                                                       \
    {                                                                                                        \
        .supervisor = WF_NO_SUPERVISOR, .control = -1, .errors = -1, .ready = -1                             \
    }

/* Names the program that a network would use. Without one, it fails with the cause and the fix. */
WF_MUST_USE int wf_uplink_find(const char **name, const wf_value *env, wf_error *err);
/* Starts the program for the network of the process `holder`, and does not wait for it. A machine that has no
 * way out is no error here or in wf_uplink_await: that sets `failure`. */
WF_MUST_USE int wf_uplink_start(wf_uplink *uplink, pid_t holder, const wf_value *env, wf_error *err);
/* Waits until the program is ready, if one is starting. If it fails, the next is tried. */
WF_MUST_USE int wf_uplink_await(wf_uplink *uplink, const wf_images *images, wf_error *err);
/* Says whether a program runs that also serves the networks which are routed through this one. */
bool wf_uplink_serves_others(const wf_uplink *uplink);
void wf_uplink_free(wf_uplink *uplink);

/* forward.h: carries TCP connections from a port on one box's loopback to a port on another's. A NULL box is
 * this machine. Its thread also carries services' output to their files. */
#pragma once

#include "container/box.h"

/* A thread that serves forwarded ports and outputs. Zero it, add the routes, and then start it. */
typedef struct wf_forwarder {
    wf_buf routes;
    wf_alarm ending;
    pthread_t thread;
    bool started;
} wf_forwarder;

/* Adds a route from `*port` in one box to `to_port` in another, and listens at once. If *port is 0, it is set
 * to a free one. A port that is taken is WF_EEXISTS. */
WF_MUST_USE int wf_forward(wf_forwarder *forwarder, wf_box *from, uint16_t *port, wf_box *to,
                           uint16_t to_port, wf_error *err);
/* Makes a pipe whose content is added to `file`, which stays the caller's. *writer stays the forwarder's. */
WF_MUST_USE int wf_forward_output(int *writer, wf_forwarder *forwarder, int file, wf_error *err);
WF_MUST_USE int wf_forwarder_start(wf_forwarder *forwarder, wf_error *err);
/* Ends the thread and closes the routes. Call it before closing the boxes. */
void wf_forwarder_free(wf_forwarder *forwarder);

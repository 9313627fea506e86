/* forward.h: carries TCP connections and UDP datagrams from a port in one box's network to a port in
 * another's. Its thread also carries services' output to their files. */
#pragma once

#include "container/box.h"

/* A thread that serves forwarded ports and outputs. Zero it, add the routes, and then start it. */
typedef struct wf_forwarder {
    pthread_mutex_t lock; /* between the adding of a route and wf_forwarder_leads_to */
    wf_buf routes;
    wf_alarm ending;
    pthread_t thread;
    bool started;
} wf_forwarder;

/* One end of a route. */
typedef struct wf_endpoint {
    wf_box *box;         /* NULL for this machine */
    const char *address; /* one of that network's own, which outlasts the route; NULL for 127.0.0.1 and ::1 */
    uint16_t port;
} wf_endpoint;

typedef enum wf_transport { WF_TCP, WF_UDP } wf_transport;

/* Adds a route, and listens at once. If from->port is 0, it is set to a free one. A port that is taken is
 * WF_EEXISTS. */
WF_MUST_USE int wf_forward(wf_forwarder *forwarder, wf_transport transport, wf_endpoint *from, wf_endpoint to,
                           wf_error *err);
/* Makes a pipe whose content is added to `file`, which stays the caller's. *writer stays the forwarder's. */
WF_MUST_USE int wf_forward_output(int *writer, wf_forwarder *forwarder, int file, wf_error *err);
/* Says whether a TCP route leads to this address and port of this machine. Any thread. */
bool wf_forwarder_leads_to(wf_forwarder *forwarder, const char *host, uint16_t port);
WF_MUST_USE int wf_forwarder_start(wf_forwarder *forwarder, wf_error *err);
/* Ends the thread and closes the routes. Call it before closing the boxes. */
void wf_forwarder_free(wf_forwarder *forwarder);

/* names.h: how a box finds the addresses of hosts. Any thread. */
#pragma once

#include "container/network.h"

/* What goes into a box's /etc/hosts besides this machine's entries. */
typedef struct wf_box_names {
    const wf_network *network; /* NULL for this machine's */
    const char *hostname;      /* NULL if it has this machine's */
    const char *lines;         /* may be NULL */
} wf_box_names;

/* Gives the text of a box's /etc/hosts. A name that the box defines has no other address there. */
const char *wf_hosts_text(wf_arena *arena, const wf_box_names *names);
/* Gives the text of /etc/resolv.conf for a box in `network`, which is NULL for this machine's. */
const char *wf_resolver_text(wf_arena *arena, const wf_network *network);

/* Two ends of a forwarded port. */
typedef struct wf_local_host {
    const char *in_box;     /* the loopback address that a host's name has in a box */
    const char *on_machine; /* the address that it has on this machine */
} wf_local_host;

/* Says whether a name or an address leads to a box's own loopback, where it meant this machine. It asks no
 * name server. */
bool wf_is_local_host(wf_local_host *out, wf_arena *arena, const char *host);

/* lease.h: exclusive use of devices, across all wfrun processes on a host.
 *
 * A request is a numbered file in a shared folder. It counts while its holder keeps it locked, so a killed
 * process holds nothing. It is granted whole, from what no other holds and no earlier one waits for. */
#pragma once

#include "base/value.h"

/* Asks for `count` of the ids in `candidates`. */
typedef struct wf_lease_request {
    const char *folder;
    const char *kind;
    const char *within; /* the name of the lease that this one divides, or "" */
    const wf_value *candidates;
    size_t count;
    bool passes_queue;  /* for one that holds devices already, which the queue may be waiting for */
    const char *holder; /* for people to read */
} wf_lease_request;

/* A request in the queue, and once `ids` is set, the devices that it holds. */
typedef struct wf_lease {
    wf_arena arena;
    int folder, fd;
    bool passes_queue;
    const char *name; /* unique on the host */
    wf_value *record;
    const wf_value *ids; /* NULL until granted */
} wf_lease;

/* Joins the queue. End with wf_lease_release, also after a failure. */
WF_MUST_USE int wf_lease_ask(wf_lease **out, const wf_lease_request *request, wf_error *err);
/* Sets lease->ids if the lease can be granted now. */
WF_MUST_USE int wf_lease_try(wf_lease *lease, wf_error *err);
/* Gives up a lease or a request, and sets *lease, which may be NULL, to NULL. */
void wf_lease_release(wf_lease **lease);
/* Lists the requests in order: {kind, within, candidates, count, ids, holder, pid}. */
WF_MUST_USE int wf_lease_list(const wf_value **out, wf_arena *arena, const char *folder, wf_error *err);
/* Returns whether a listed request draws on the same devices as one of this kind, within this lease. */
bool wf_lease_competes(const wf_value *request, const char *kind, const char *within);

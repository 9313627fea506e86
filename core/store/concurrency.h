/* concurrency.h: GitHub's concurrency groups, across all wfrun processes that share a state folder.
 *
 * A group is a folder of numbered tickets. A ticket counts while its holder keeps it locked, so a killed
 * process blocks nobody. The lowest one runs, and writing to a ticket cancels its holder. */
#pragma once

#include "base/value.h"

/* What a workflow or a job asks for. */
typedef struct wf_concurrency {
    const char *group;
    bool cancel_in_progress;
    bool queue; /* wait behind the other pending ones, rather than cancel them */
} wf_concurrency;

typedef struct wf_ticket {
    const char *folder;
    uint64_t number;
    int fd;
    bool found_nobody; /* so it is first */
} wf_ticket;

/* `scope` tells repositories apart. */
WF_MUST_USE int wf_ticket_take(wf_ticket *out, wf_arena *arena, const char *state, const char *scope,
                               const wf_concurrency *concurrency, wf_error *err);
bool wf_ticket_is_first(const wf_ticket *ticket);
bool wf_ticket_is_cancelled(const wf_ticket *ticket);
void wf_ticket_return(wf_ticket *ticket);

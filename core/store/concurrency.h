/* concurrency.h: GitHub's concurrency groups, across all wfrun processes that share a state folder.
 *
 * A group is a folder of numbered tickets. A ticket counts while its holder keeps it locked, so a killed
 * process blocks nobody. The lowest one runs, and writing to a ticket cancels its holder. */
#pragma once

#include "base/value.h"

/* Which group to join, and what becomes of its other members. */
typedef struct wf_ticket_options {
    const char *state; /* the state folder */
    const char *scope; /* tells repositories apart */
    const char *group;
    bool cancel_in_progress;
    bool queue; /* wait behind the other pending ones, rather than cancel them */
} wf_ticket_options;

/* A place in a group. */
typedef struct wf_ticket {
    const char *folder; /* the group's */
    uint64_t number;
    int fd;
    bool found_nobody; /* the group was empty, so this ticket is first */
} wf_ticket;

/* Joins a group, and cancels the members that the options say to. */
WF_MUST_USE int wf_ticket_take(wf_ticket *out, wf_arena *arena, const wf_ticket_options *options,
                               wf_error *err);
/* Tells whether no ticket before this one is still held, so that its holder may run. */
bool wf_ticket_is_first(const wf_ticket *ticket);
/* Tells whether a later member has cancelled this one. */
bool wf_ticket_is_cancelled(const wf_ticket *ticket);
/* Leaves the group. */
void wf_ticket_return(wf_ticket *ticket);

/* wait_queue.h: the cells that are ready but for their devices or, beside a cluster's jobs, for room on this
 * machine. They take no --parallel slot. One thread. */
#pragma once

#include "job/places/devices.h"
#include "session/session.h"

typedef struct wf_wait_queue {
    wf_session *session;
    wf_arena *arena;
    wf_schedule *schedule;
    wf_value *skipped; /* gets the ids of the jobs that lack their optional devices, as keys */
    struct wf_waiter *first;
} wf_wait_queue;

/* Queues a cell, or ends it if it can never have its devices. Returns false, and does neither, if the cell
 * can start now. */
bool wf_wait_queue_add(wf_wait_queue *queue, wf_cell *cell, bool has_room);
/* Ends a cell that lacks its optional devices. */
void wf_wait_queue_skip(wf_wait_queue *queue, wf_cell *cell, const char *reason);
/* Marks a cell to be ended by the next wf_wait_queue_next. */
void wf_wait_queue_cancel(wf_wait_queue *queue, const wf_cell *cell);
/* Gives a cell whose lease, if it needs one, has been granted; or NULL. The caller releases *lease. Without
 * `has_room` it only ends the cancelled cells and leaves the host's queue, where a running job might
 * otherwise wait behind it for ever. */
wf_cell *wf_wait_queue_next(wf_lease **lease, wf_wait_queue *queue, bool has_room);

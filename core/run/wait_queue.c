#include "run/wait_queue.h"

typedef struct wf_waiter {
    struct wf_waiter *next;
    wf_cell *cell;
    wf_device_request wanted;
    wf_lease *lease; /* only the first of each kind is in the host's queue */
    bool cancelled, announced;
} waiter;

void wf_wait_queue_skip(wf_wait_queue *queue, wf_cell *cell, const char *reason)
{
    wf_session *session = queue->session;
    wf_set(queue->arena, queue->skipped, cell->id, NULL);
    wf_session_set_flag(session, WF_WORK_LEFT_OUT);
    wf_emit_gap(wf_session_events(session), wf_session_masker(session),
                (wf_gap){.kind = WF_GAP_UNRUN_JOB, .name = cell->name}, "%s was not run: %s", cell->name,
                reason);
    wf_schedule_finish(queue->schedule, cell, WF_SKIPPED, NULL, reason);
}

static void append(wf_wait_queue *queue, wf_cell *cell, const wf_device_request *wanted)
{
    waiter *added = WF_NEW(queue->arena, waiter);
    if (!added) {
        wf_schedule_finish(queue->schedule, cell, WF_FAILURE, NULL, "out of memory");
        return;
    }
    *added = (waiter){.cell = cell, .wanted = *wanted};
    waiter **link = &queue->first;
    while (*link)
        link = &(*link)->next;
    *link = added;
}

bool wf_wait_queue_add(wf_wait_queue *queue, wf_cell *cell, bool has_room)
{
    wf_device_request wanted;
    wf_error err;
    int status = wf_device_request_of(&wanted, queue->arena, queue->session, cell, &err);
    if (status == 0 && !wanted.device_set.kind && has_room)
        return false;
    if (status == 0)
        append(queue, cell, &wanted);
    else if (status == WF_ENOTFOUND && wanted.optional)
        wf_wait_queue_skip(queue, cell, err.message);
    else if (status == WF_ESTOPPED)
        wf_schedule_finish(queue->schedule, cell, WF_RESULT_CANCELLED, NULL, err.message);
    else
        wf_schedule_finish(queue->schedule, cell, WF_FAILURE, NULL, err.message);
    return true;
}

void wf_wait_queue_cancel(wf_wait_queue *queue, const wf_cell *cell)
{
    for (waiter *entry = queue->first; entry; entry = entry->next)
        if (entry->cell == cell)
            entry->cancelled = true;
}

/* Tries to get a waiter its devices, without blocking. It has them once its lease has `ids`. */
static int try_lease(wf_session *session, waiter *entry, wf_error *err)
{
    if (!entry->lease) {
        int status = wf_device_request_enqueue(&entry->lease, session, entry->cell, &entry->wanted, err);
        if (status < 0 || !entry->lease)
            return wf_error_code(err);
    }
    WF_TRY(wf_lease_try(entry->lease, err));
    if (!entry->lease->ids && !entry->announced)
        wf_session_notice(session, "%s waits for %zu of the %s devices", entry->cell->name,
                          entry->wanted.count, entry->wanted.device_set.kind);
    entry->announced = true;
    return WF_OK;
}

/* Takes the waiter at *link out of the queue, and ends its cell. */
static void end_waiter(wf_wait_queue *queue, waiter **link, wf_result result, const char *reason)
{
    waiter *entry = *link;
    wf_lease_release(&entry->lease);
    *link = entry->next;
    wf_schedule_finish(queue->schedule, entry->cell, result, NULL, reason);
}

wf_cell *wf_wait_queue_next(wf_lease **lease, wf_wait_queue *queue, bool has_room)
{
    if (!queue->first)
        return NULL;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *awaited_kinds = wf_map(&scratch); /* those that a waiter further ahead wants, as keys */
    for (waiter **link = &queue->first; *link;) {
        waiter *entry = *link;
        const char *kind = entry->wanted.device_set.kind ? entry->wanted.device_set.kind : "";
        wf_error err;
        if (entry->cancelled) {
            end_waiter(queue, link, WF_RESULT_CANCELLED, NULL);
            continue;
        }
        if (!has_room || wf_find(awaited_kinds, kind)) {
            wf_lease_release(&entry->lease);
        } else if (*kind && try_lease(queue->session, entry, &err) < 0) {
            end_waiter(queue, link, WF_FAILURE, err.message);
            continue;
        } else if (!*kind || entry->lease->ids) {
            *link = entry->next;
            *lease = entry->lease;
            return entry->cell;
        }
        wf_set(&scratch, awaited_kinds, kind, NULL);
        link = &entry->next;
    }
    return NULL;
}

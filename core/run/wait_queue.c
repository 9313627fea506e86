#include "run/wait_queue.h"

typedef struct wf_waiter {
    struct wf_waiter *next;
    wf_cell *cell;
    wf_device_request wanted;
    wf_lease *lease; /* only the first of each kind is in the host's queue */
    bool cancelled, announced;
} waiter;

void wf_wait_queue_skip(wf_wait_queue *wait_queue, wf_cell *cell, const char *reason)
{
    wf_session *session = wait_queue->session;
    wf_set(wait_queue->arena, wait_queue->skipped, cell->id, NULL);
    wf_session_set_flag(session, WF_WORK_LEFT_OUT);
    wf_emit_gap(wf_session_events(session), wf_session_masker(session),
                (wf_gap){WF_GAP_UNRUN_JOB, .name = cell->name}, "%s was not run: %s", cell->name, reason);
    wf_schedule_finish(wait_queue->schedule, cell, WF_SKIPPED, NULL, reason);
}

bool wf_wait_queue_add(wf_wait_queue *wait_queue, wf_cell *cell, bool has_room)
{
    wf_session *session = wait_queue->session;
    wf_device_request wanted;
    wf_error err = {WF_ENOMEM, "out of memory"};
    int status = wf_device_request_of(&wanted, wait_queue->arena, session, cell, &err);
    if (status == 0 && !wanted.device_set.kind && has_room)
        return false;
    waiter *added = status == 0 ? WF_NEW(wait_queue->arena, waiter) : NULL, **link = &wait_queue->first;
    if (added) {
        *added = (waiter){NULL, cell, wanted};
        while (*link)
            link = &(*link)->next;
        *link = added;
        return true;
    }
    if (status == WF_ENOTFOUND && wanted.optional)
        wf_wait_queue_skip(wait_queue, cell, err.message);
    else
        wf_schedule_finish(wait_queue->schedule, cell,
                           status == WF_ESTOPPED ? WF_RESULT_CANCELLED : WF_FAILURE, NULL, err.message);
    return true;
}

void wf_wait_queue_cancel(wf_wait_queue *wait_queue, const wf_cell *cell)
{
    for (waiter *w = wait_queue->first; w; w = w->next)
        w->cancelled |= w->cell == cell;
}

static int try_for(wf_wait_queue *wait_queue, waiter *w, wf_error *err)
{
    wf_session *session = wait_queue->session;
    if (!w->lease &&
        (wf_device_request_enqueue(&w->lease, session, w->cell, &w->wanted, err) < 0 || !w->lease))
        return wf_error_code(err);
    WF_TRY(wf_lease_try(w->lease, err));
    if (!w->lease->ids && !w->announced)
        wf_session_notice(session, "%s waits for %zu of the %s devices", w->cell->name, w->wanted.count,
                          w->wanted.device_set.kind);
    w->announced = true;
    return WF_OK;
}

wf_cell *wf_wait_queue_next(wf_lease **lease, wf_wait_queue *wait_queue, bool has_room)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *blocked = wait_queue->first ? wf_map(&scratch) : NULL;
    for (waiter **link = &wait_queue->first, *w; (w = *link);) {
        wf_error err;
        const char *kind = w->wanted.device_set.kind ? w->wanted.device_set.kind : "";
        bool is_next = has_room && !w->cancelled && !wf_find(blocked, kind);
        bool failed = is_next && *kind && try_for(wait_queue, w, &err) < 0;
        if (is_next && !failed && (!*kind || w->lease->ids)) {
            *link = w->next;
            *lease = w->lease;
            return w->cell;
        }
        if (!is_next || failed)
            wf_lease_release(&w->lease);
        if (failed || w->cancelled) {
            *link = w->next;
            wf_schedule_finish(wait_queue->schedule, w->cell, failed ? WF_FAILURE : WF_RESULT_CANCELLED, NULL,
                               failed ? err.message : NULL);
        } else {
            wf_set(&scratch, blocked, kind, NULL);
            link = &w->next;
        }
    }
    return NULL;
}

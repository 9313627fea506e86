#include "run/wait_queue.h"

typedef struct wf_waiter {
    struct wf_waiter *next;
    wf_cell *cell;
    wf_demand demand;
    wf_lease *lease; /* only the first of each kind is in the host's queue */
    bool cancelled, announced;
} waiter;

void wf_waiting_skip(wf_waiting *waiting, wf_cell *cell, const char *reason)
{
    wf_setup *setup = waiting->setup;
    wf_set(waiting->arena, waiting->skipped, cell->id, NULL);
    atomic_store(&setup->left_out, true);
    wf_emit_gap(&setup->events, setup->masker, (wf_gap){WF_GAP_UNRUN_JOB, .name = cell->name},
                "%s was not run: %s", cell->name, reason);
    wf_schedule_finish(waiting->schedule, cell, WF_SKIPPED, NULL, reason);
}

bool wf_waiting_add(wf_waiting *waiting, wf_cell *cell, bool has_room)
{
    wf_setup *setup = waiting->setup;
    wf_demand demand;
    wf_error err = {WF_ENOMEM, "out of memory"};
    int status = wf_demand_of(&demand, waiting->arena, setup, cell, &err);
    if (status == 0 && !demand.stock.kind && has_room)
        return false;
    waiter *added = status == 0 ? WF_NEW(waiting->arena, waiter) : NULL, **link = &waiting->first;
    if (added) {
        *added = (waiter){NULL, cell, demand};
        while (*link)
            link = &(*link)->next;
        *link = added;
        return true;
    }
    if (status == WF_ENOTFOUND && demand.optional)
        wf_waiting_skip(waiting, cell, err.message);
    else
        wf_schedule_finish(waiting->schedule, cell, status == WF_ESTOPPED ? WF_RESULT_CANCELLED : WF_FAILURE,
                           NULL, err.message);
    return true;
}

void wf_waiting_cancel(wf_waiting *waiting, const wf_cell *cell)
{
    for (waiter *w = waiting->first; w; w = w->next)
        w->cancelled |= w->cell == cell;
}

static int try_for(wf_waiting *waiting, waiter *w, wf_error *err)
{
    wf_setup *setup = waiting->setup;
    if (!w->lease && (wf_demand_ask(&w->lease, setup, w->cell, &w->demand, err) < 0 || !w->lease))
        return wf_error_code(err);
    WF_TRY(wf_lease_try(w->lease, err));
    if (!w->lease->ids && !w->announced)
        wf_emit_message(&setup->events, setup->masker, "notice", "%s waits for %zu of the %s devices",
                        w->cell->name, w->demand.count, w->demand.stock.kind);
    w->announced = true;
    return WF_OK;
}

wf_cell *wf_waiting_next(wf_lease **lease, wf_waiting *waiting, bool has_room)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_value *blocked = waiting->first ? wf_map(&scratch) : NULL;
    for (waiter **link = &waiting->first, *w; (w = *link);) {
        wf_error err;
        const char *kind = w->demand.stock.kind ? w->demand.stock.kind : "";
        bool is_next = has_room && !w->cancelled && !wf_find(blocked, kind);
        bool failed = is_next && *kind && try_for(waiting, w, &err) < 0;
        if (is_next && !failed && (!*kind || w->lease->ids)) {
            *link = w->next;
            *lease = w->lease;
            return w->cell;
        }
        if (!is_next || failed)
            wf_lease_release(&w->lease);
        if (failed || w->cancelled) {
            *link = w->next;
            wf_schedule_finish(waiting->schedule, w->cell, failed ? WF_FAILURE : WF_RESULT_CANCELLED, NULL,
                               failed ? err.message : NULL);
        } else {
            wf_set(&scratch, blocked, kind, NULL);
            link = &w->next;
        }
    }
    return NULL;
}

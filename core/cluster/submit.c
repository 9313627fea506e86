/* One cell's way through the queue and its time on the node. It passes only if the node says so, and the
 * scheduler has nothing to say against it. */
#include "cluster/submit.h"

#include "cluster/job_spec.h"
#include "executor/submitter_link.h"
#include "executor/wire.h"
#include "process/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>

enum {
    TICK_MS = 100,
    QUIET_MS = 4 * WF_BEAT_MS, /* from then on the scheduler is asked about a node */
    DISMISSAL_MS = 2000,       /* for a carrier to give its place back by itself */
    HURRY_MS = 20000,          /* the node's cleanup gets 5 seconds of these */
    RETRY_MS = 2000
};

typedef struct watch {
    wf_stay stay;
    wf_executor *executor;
    wf_stop hurry, cancel;
    wf_buf errors;
    wf_stop_reason heeded;
    int64_t silence; /* for how long we have listened in vain */
    int64_t end_at;  /* when the carrier is ended by force */
    bool is_dismissed;
    wf_standing shown;
    wf_error fault; /* why we gave the job up */
} watch;

static void dismiss(watch *w)
{
    if (w->is_dismissed)
        return;
    w->is_dismissed = true;
    w->end_at = WF_MIN(w->end_at, wf_now() + DISMISSAL_MS);
    wf_carrier_signal(&w->stay.posting->carrier, SIGTERM);
}

/* A job that has started gets the end of its input instead, and so cleans up. */
static void give_up(watch *w, const wf_error *why)
{
    w->fault = w->fault.code ? w->fault : *why;
    wf_carrier *carrier = &w->stay.posting->carrier;
    if (!w->stay.is_greeted) {
        dismiss(w);
        return;
    }
    wf_close(&carrier->input);
    w->end_at = WF_MIN(w->end_at, wf_now() + HURRY_MS);
}

static void heed(watch *w)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_stop_reason reason = wf_stop_check(&w->cancel);
    if (reason <= w->heeded)
        return;
    w->heeded = reason;
    if (!w->stay.posting->has_arrived)
        dismiss(w);
    else
        wf_wire_put(&w->stay.outbox, wf_message(&arena, reason == WF_KILLED ? "hurry" : "cancel"));
    if (reason == WF_KILLED)
        w->end_at = WF_MIN(w->end_at, wf_now() + HURRY_MS);
}

static void show(watch *w, const wf_standing *standing)
{
    const wf_trip *trip = w->stay.trip;
    const char *id = w->stay.posting->id;
    if (standing->state == w->shown.state && wf_streq(standing->why, w->shown.why))
        return;
    w->shown = *standing;
    wf_emit_message(&trip->setup->events, trip->setup->masker, "notice", "%s is %s in %s%s%s%s%s",
                    trip->cell->name, standing->state == WF_QUEUED ? "pending" : "suspended",
                    w->executor->title, *id ? ", as job " : "", id, *standing->why ? ": " : "",
                    standing->why);
}

static void consult(watch *w)
{
    wf_posting *posting = w->stay.posting;
    wf_standing standing = w->executor->ask(posting, w->silence > QUIET_MS && !w->stay.has_ended);
    wf_error why;
    if (standing.state == WF_QUEUED || standing.state == WF_SUSPENDED)
        show(w, &standing);
    if (standing.state == WF_SUSPENDED)
        w->silence = WF_MIN(w->silence, QUIET_MS + 1);
    if (standing.state == WF_DROPPED) {
        wf_error_set(&why, WF_EINVAL, "%s", standing.why);
        give_up(w, &why);
    } else if (posting->has_arrived && (double)w->silence > w->executor->silence_seconds * 1000) {
        if (!w->stay.has_ended && !w->fault.code)
            wf_error_set(&w->fault, WF_ESYSTEM,
                         "the node was lost: %s has not been heard from for %.0f seconds",
                         w->stay.node ? w->stay.node : "it", w->executor->silence_seconds);
        dismiss(w);
    }
}

static void send_some(watch *w)
{
    wf_buf *outbox = &w->stay.outbox;
    ssize_t sent =
        send(w->stay.posting->carrier.input, outbox->ptr, outbox->len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0 || (errno != EAGAIN && errno != EINTR)) /* a carrier that is gone shows at its output */
        wf_buf_drop(outbox, sent < 0 ? outbox->len : (size_t)sent);
}

static void hear_errors(watch *w, bool is_last)
{
    wf_span rest = {wf_buf_text(&w->errors), w->errors.len};
    for (wf_span line; (is_last || memchr(rest.ptr, '\n', rest.len)) && wf_split(&rest, '\n', &line);)
        w->executor->hear(w->stay.posting, line);
    if (rest.len < w->errors.len)
        wf_buf_drop(&w->errors, w->errors.len - rest.len);
}

/* Silence counts only while we listen: a slow console or Ctrl-Z stops us, not the node. */
static void exchange(watch *w)
{
    wf_carrier *carrier = &w->stay.posting->carrier;
    struct pollfd fds[] = {{carrier->output, POLLIN, 0},
                           {carrier->errors, POLLIN, 0},
                           {w->stay.outbox.len ? carrier->input : -1, POLLOUT, 0}};
    wf_sink sink = {wf_collect_output, (wf_buf *[]){&w->stay.inbox, &w->errors}};
    int64_t began = wf_now();
    wf_error err;
    wf_stop_poll(&w->cancel, w->heeded, fds, WF_COUNT(fds), began + TICK_MS);
    w->silence = fds[0].revents ? 0 : w->silence + WF_MIN(wf_now() - began, (int64_t)2 * TICK_MS);
    if (fds[0].revents)
        wf_pipe_read(&carrier->output, WF_STDOUT, &sink);
    if (fds[1].revents)
        wf_pipe_read(&carrier->errors, WF_STDERR, &sink);
    if (fds[2].revents)
        send_some(w);
    hear_errors(w, false);
    if (w->fault.code || (w->is_dismissed && !w->stay.is_greeted))
        wf_buf_free(&w->stay.inbox);
    else if (wf_stay_read(&w->stay, &err) < 0)
        give_up(w, &err);
}

static wf_standing follow(watch *w)
{
    wf_posting *posting = w->stay.posting;
    while ((posting->carrier.output >= 0 || posting->carrier.errors >= 0) && wf_now() < w->end_at) {
        heed(w);
        if (!w->is_dismissed)
            consult(w);
        exchange(w);
    }
    hear_errors(w, true);
    if (*posting->id)
        w->stay.id = wf_strdup(w->stay.arena, posting->id);
    bool as_planned = (w->stay.has_ended && !w->stay.signal) || (w->is_dismissed && !posting->has_arrived);
    return w->executor->settle(posting, as_planned, &w->hurry);
}

static void conclude(watch *w, wf_result result, const char *why, const char *detail)
{
    wf_job_outcome *out = w->stay.outcome;
    const wf_stay *stay = &w->stay;
    const char *where = !stay->id ? ""
                                  : wf_format(stay->arena, " (%s job %s%s%s)", w->executor->title, stay->id,
                                              stay->node ? " on " : "", stay->node ? stay->node : "");
    const char *whole = wf_format(stay->arena, "%s%s%s%s", why, where, *detail ? ": " : "", detail);
    out->result = result;
    out->reason =
        wf_value_text(wf_mask_value(stay->trip->setup->masker, &out->arena, wf_string(stay->arena, whole)));
}

static void judge(watch *w, const wf_standing *standing)
{
    wf_stay *stay = &w->stay;
    bool is_ours = w->is_dismissed || w->heeded; /* so its being cancelled is no news */
    if (standing->state == WF_DROPPED && (stay->is_greeted || !w->fault.code))
        conclude(w, WF_FAILURE, standing->why, "");
    else if (w->fault.code)
        conclude(w, WF_FAILURE, w->fault.message, "");
    else if (standing->state == WF_WITHDRAWN && !is_ours)
        conclude(w, WF_RESULT_CANCELLED, standing->why, "");
    else if (stay->signal && !w->heeded)
        conclude(w, WF_FAILURE,
                 wf_format(stay->arena, "wfrun on the node got SIG%s", sigabbrev_np(stay->signal)), "");
    else if (!stay->has_ended && w->heeded && (!stay->is_greeted || w->heeded == WF_KILLED))
        *stay->outcome = (wf_job_outcome){stay->outcome->arena, WF_RESULT_CANCELLED};
    else if (!stay->has_ended)
        conclude(w, WF_FAILURE,
                 stay->is_greeted ? "the node was lost, or wfrun was killed there"
                 : strstr(standing->why, "execve")
                     ? wf_format(stay->arena, "the node cannot run %s", w->executor->program)
                     : wf_format(stay->arena, "%s did not start it", w->executor->title),
                 standing->why);
    if (!stay->has_ended)
        wf_stay_close_steps(stay);
}

/* Returns whether to try again. */
static bool attempt(wf_stay stay, int64_t began)
{
    const wf_trip *trip = stay.trip;
    wf_arena *arena = stay.arena;
    wf_executor *executor = trip->setup->away->executor;
    watch w = {stay,
               executor,
               {NULL, WF_KILLED, &trip->setup->hurry, 0},
               {&w.hurry, WF_CANCELLED, trip->cancel, 0},
               .end_at = WF_NEVER};
    wf_value *argv = wf_array(arena);
    wf_push(arena, argv, wf_string(arena, executor->program));
    wf_push(arena, argv, wf_string(arena, WF_NODE_COMMAND));
    wf_standing standing = {WF_POSTED};
    if (wf_arena_check(arena, &w.fault) == 0 &&
        executor->post(&w.stay.posting, executor, stay.request, argv, &w.fault) == 0)
        standing = follow(&w);
    bool again = standing.state == WF_RETRY_IT && !w.fault.code && !w.heeded &&
                 (double)(wf_now() - began) < executor->patience_seconds * 1000;
    wf_error stopped;
    if (again) {
        wf_emit_message(&trip->setup->events, trip->setup->masker, "notice", "%s waits for %s: %s",
                        trip->cell->name, executor->title, standing.why);
        again = wf_stop_wait(&w.cancel, -1, 0, wf_now() + RETRY_MS, &stopped) == 0;
        w.heeded = wf_stop_check(&w.cancel);
    }
    if (!again)
        judge(&w, &standing);
    wf_buf_free(&w.errors);
    wf_buf_free(&w.stay.inbox);
    wf_buf_free(&w.stay.outbox);
    return again;
}

void wf_run_away(wf_job_outcome *out, const wf_trip *trip)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_executor *executor = trip->setup->away->executor;
    const wf_value *request;
    wf_needs needs;
    wf_error err;
    *out = (wf_job_outcome){.result = WF_FAILURE};
    if (wf_away_needs(&needs, &arena, trip, &err) < 0) {
        out->reason = wf_strdup(&out->arena, err.message);
    } else if (executor->request(&request, &arena, executor, &needs, &err) < 0) {
        out->result = err.code == WF_ENOTFOUND ? WF_SKIPPED : WF_FAILURE;
        out->reason = wf_strdup(&out->arena, err.message);
    } else {
        wf_stay stay = {trip,
                        out,
                        &arena,
                        request,
                        wf_away_note_needs(&arena, trip->setup, &needs),
                        .open_steps = wf_map(&arena)};
        for (int64_t began = wf_now(); attempt(stay, began);)
            continue;
    }
}

void wf_away_close(wf_setup *setup)
{
    enum { LAST_MS = 3000 };
    wf_executor *executor = setup->away ? setup->away->executor : NULL;
    if (!executor)
        return;
    wf_stop stop = wf_alarm_is_due(&setup->hurry) ? (wf_stop){NULL, WF_KILLED, NULL, wf_now() + LAST_MS}
                                                  : (wf_stop){NULL, WF_KILLED, &setup->hurry, 0};
    wf_error err;
    setup->away->executor = NULL;
    if (executor->close(executor, &stop, &err) < 0)
        wf_emit_message(&setup->events, setup->masker, "warning", "%s", err.message);
}

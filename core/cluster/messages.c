/* Takes what a node says into the run. Only this process writes the run's record and what its jobs share,
 * since appending and locking cannot be trusted across machines. */
#include "cluster/submit.h"

#include "cluster/job_spec.h"
#include "executor/submitter_link.h"
#include "executor/wire.h"
#include "remote/remote.h"

#include <stdio.h>

static int answer(wf_stay *stay, wf_arena *arena, int status, const wf_value *value, wf_error *err)
{
    wf_value *message = wf_message(arena, "answer");
    wf_set(arena, message, "value", value);
    if (status < 0) {
        wf_set_text(arena, message, "error", err->message);
        wf_set_number(arena, message, "code", status);
    }
    wf_wire_put(&stay->outbox, message);
    WF_TRY(wf_arena_check(arena, err));
    return wf_buf_check(&stay->outbox, err);
}

/* No secret goes to a program that has not shown itself to be this one. */
static int greet(wf_stay *stay, wf_arena *arena, const wf_value *hello, wf_error *err)
{
    const wf_trip *trip = stay->trip;
    const wf_away *away = trip->setup->away;
    stay->posting->has_arrived = true;
    if (!wf_streq(wf_text_at(hello, "version"), WF_NODE_VERSION))
        return wf_fail(err, WF_EINVAL, "%s on the node is wfrun %s, but this one is " WF_NODE_VERSION,
                       away->executor->program, wf_text_at(hello, "version"));
    stay->is_greeted = true;
    wf_carrier_release(&stay->posting->carrier);
    wf_value *order = wf_object_clone(arena, away->about);
    wf_set(arena, order, "request", stay->request);
    wf_set(arena, order, "needs", stay->needs);
    wf_set_number(arena, order, "started", away->started);
    wf_order_add_setup(order, arena, trip->setup);
    wf_order_add_cell(order, arena, trip->cell, trip->resumed);
    return answer(stay, arena, WF_OK, order, err);
}

static void note_place(wf_stay *stay, const wf_value *message)
{
    stay->node = wf_strdup(stay->arena, wf_text_at(message, "node"));
    snprintf(stay->posting->id, sizeof stay->posting->id, "%s", wf_text_at(message, "id"));
}

static void start(wf_stay *stay, wf_arena *arena, const wf_value *message)
{
    const wf_trip *trip = stay->trip;
    const wf_executor *executor = trip->setup->away->executor;
    wf_value *place = wf_object(arena);
    note_place(stay, message);
    wf_set_text(arena, place, "executor", executor->name);
    wf_set_text(arena, place, "node", stay->node);
    wf_set_text(arena, place, "executor_id", stay->posting->id);
    if (wf_value_get(message, "devices"))
        wf_set(arena, place, "devices", wf_value_get(message, "devices"));
    trip->arrive(trip->user, place);
    wf_emit_message(&trip->setup->events, trip->setup->masker, "notice", "%s runs on %s, as %s job %s",
                    trip->cell->name, stay->node, executor->title, stay->posting->id);
}

/* The job's own masker has been over it. Times are those of our clock, so that they can be compared. */
static void relay(wf_stay *stay, wf_arena *arena, const wf_value *sent)
{
    wf_setup *setup = stay->trip->setup;
    const char *type = wf_text_at(sent, "type");
    if (wf_streq(type, "log")) {
        wf_emit_output(&setup->events, (int)wf_number_at(sent, "job"), (int)wf_number_at(sent, "step"),
                       wf_value_span(wf_value_get(sent, "text")));
        return;
    }
    wf_value *event = wf_object_clone(arena, sent);
    wf_set_number(arena, event, "time", (double)wf_wall_time());
    if (wf_word_in(type, "step.start step.end"))
        wf_set(stay->arena, stay->open_steps, wf_format(stay->arena, "%.0f", wf_number_at(event, "step")),
               wf_streq(type, "step.start") ? wf_value_copy(stay->arena, event) : NULL);
    if (wf_streq(type, "remote"))
        wf_remotes_adopt(setup, event);
    else
        wf_emit(&setup->events, setup->masker, event);
}

static void end(wf_stay *stay, const wf_value *message)
{
    wf_job_outcome *out = stay->outcome;
    const char *result = wf_text_at(message, "result");
    note_place(stay, message);
    out->result = WF_FAILURE;
    for (wf_result each = WF_SKIPPED; each < WF_FAILURE; each++)
        out->result = wf_streq(result, wf_result_name(each)) ? each : out->result;
    out->outputs = wf_value_copy(&out->arena, wf_value_get(message, "outputs"));
    out->reason = wf_strdup(&out->arena, wf_get_text(message, "reason"));
    out->kept = wf_strdup(&out->arena, wf_get_text(message, "kept"));
    wf_order_take_traces(stay->trip->setup, wf_value_get(message, "traces"));
    stay->signal = (int)wf_number_at(message, "signal");
    stay->has_ended = true;
}

static int serve(wf_stay *stay, wf_arena *arena, const wf_value *question, wf_error *err)
{
    wf_setup *setup = stay->trip->setup;
    const wf_cell *cell = stay->trip->cell;
    const char *say = wf_text_at(question, "say");
    const wf_value *value = NULL;
    int status = WF_OK;
    if (wf_streq(say, "artifact"))
        value = wf_number(arena, wf_next_artifact_id(setup, cell->number));
    else if (wf_streq(say, "timings"))
        status = wf_timings_get(&value, setup, cell, err);
    else if (wf_streq(say, "agree"))
        status =
            wf_timings_agree(setup, cell, wf_text_at(question, "split"), wf_text_at(question, "digest"), err);
    else if (wf_streq(say, "pass"))
        status = wf_timings_pass(setup, cell, wf_value_get(question, "measured"), err);
    else
        return wf_fail(err, WF_EINVAL, "the node sent the unknown message '%s'", say);
    return answer(stay, arena, status, value, err);
}

static int take(wf_stay *stay, wf_arena *arena, const wf_value *message, wf_error *err)
{
    const char *say = wf_text_at(message, "say");
    if (wf_streq(say, "beat") || stay->has_ended)
        return WF_OK;
    if (!stay->is_greeted)
        return greet(stay, arena, message, err);
    if (wf_streq(say, "event"))
        relay(stay, arena, wf_value_get(message, "event"));
    else if (wf_streq(say, "start"))
        start(stay, arena, message);
    else if (wf_streq(say, "end"))
        end(stay, message);
    else
        return serve(stay, arena, message, err);
    WF_TRY(wf_arena_check(&stay->outcome->arena, err));
    return wf_arena_check(arena, err);
}

int wf_stay_read(wf_stay *stay, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_span rest = {wf_buf_text(&stay->inbox), stay->inbox.len}, line;
    const wf_value *message;
    int status;
    while ((status = wf_wire_take(&message, &line, &arena, &rest, err)) == 0) {
        if (message)
            WF_TRY(take(stay, &arena, message, err));
        else
            stay->trip->setup->away->executor->hear(stay->posting, line);
    }
    if (rest.len < stay->inbox.len)
        wf_buf_drop(&stay->inbox, stay->inbox.len - rest.len);
    return status == WF_ENOTFOUND ? wf_buf_check(&stay->inbox, err) : status;
}

void wf_stay_close_steps(wf_stay *stay)
{
    wf_setup *setup = stay->trip->setup;
    wf_arena *arena = stay->arena;
    for (size_t i = wf_value_count(stay->open_steps); i--;) {
        const wf_value *started = wf_value_at(stay->open_steps, i);
        if (!started)
            continue;
        wf_value *event = wf_event(arena, "step.end");
        WF_EACH(entry, started) {
            if (!wf_word_in(entry->key, "type time log_offset"))
                wf_set(arena, event, entry->key, entry->value);
        }
        wf_set_text(arena, event, "outcome", wf_result_name(stay->outcome->result));
        wf_set_text(arena, event, "conclusion", wf_result_name(stay->outcome->result));
        wf_set_number(arena, event, "duration_ms",
                      wf_number_at(event, "time") - wf_number_at(started, "time"));
        wf_set_text(arena, event, "error", stay->outcome->reason);
        wf_emit(&setup->events, setup->masker, event);
    }
}

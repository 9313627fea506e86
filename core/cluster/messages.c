/* Takes what a node says into the run. Only this process writes the run's record and what its jobs share,
 * since appending and locking cannot be trusted across machines. */
#include "cluster/internal.h"

#include "cluster/job_spec.h"
#include "executor/submitter_link.h"
#include "executor/wire.h"
#include "remote/remote.h"
#include "session/claims.h"
#include "session/history.h"
#include "session/timings.h"

#include <stdio.h>

/* Puts an answer into the outbox: `value`, or the error in `err` if `status` is one. */
static int answer(wf_node_connection *connection, wf_arena *arena, int status, const wf_value *value,
                  wf_error *err)
{
    wf_value *message = wf_link_message(arena, "answer");
    wf_set(arena, message, "value", value);
    if (status < 0) {
        wf_set_text(arena, message, "error", err->message);
        wf_set_number(arena, message, "code", status);
    }
    wf_wire_put(&connection->outbox, message);
    WF_TRY(wf_arena_check(arena, err));
    return wf_buf_check(&connection->outbox, err);
}

/* Answers the node's first message with the job spec. No secret goes to a program that has not shown itself
 * to be this one. */
static int greet(wf_node_connection *connection, wf_arena *arena, const wf_value *hello, wf_error *err)
{
    const wf_cluster_job *cluster_job = connection->cluster_job;
    const wf_cluster *cluster = cluster_job->cluster;
    connection->submission->has_arrived = true;
    if (!wf_streq(wf_text_at(hello, "version"), WF_NODE_VERSION))
        return wf_fail(err, WF_EINVAL, "%s on the node is wfrun %s, but this one is " WF_NODE_VERSION,
                       cluster->executor->program, wf_text_at(hello, "version"));
    connection->is_greeted = true;
    wf_launcher_release(&connection->submission->launcher);
    wf_value *spec = wf_object_clone(arena, cluster->about);
    wf_set(arena, spec, "request", connection->request);
    wf_set(arena, spec, "needs", connection->resources);
    wf_set_number(arena, spec, "started", cluster->started);
    wf_job_spec_add_session(spec, arena, cluster->session);
    wf_job_spec_add_cell(spec, arena, cluster_job->cell, cluster_job->resumed);
    return answer(connection, arena, WF_OK, spec, err);
}

static void note_place(wf_node_connection *connection, const wf_value *message)
{
    connection->node = wf_strdup(connection->arena, wf_text_at(message, "node"));
    snprintf(connection->submission->id, sizeof connection->submission->id, "%s", wf_text_at(message, "id"));
}

static void on_start_message(wf_node_connection *connection, wf_arena *arena, const wf_value *message)
{
    const wf_cluster_job *cluster_job = connection->cluster_job;
    const wf_executor *executor = cluster_job->cluster->executor;
    wf_value *place = wf_object(arena);
    note_place(connection, message);
    wf_set_text(arena, place, "executor", executor->name);
    wf_set_text(arena, place, "node", connection->node);
    wf_set_text(arena, place, "executor_id", connection->submission->id);
    if (wf_value_get(message, "devices"))
        wf_set(arena, place, "devices", wf_value_get(message, "devices"));
    cluster_job->on_start(cluster_job->user, place);
    wf_session_notice(cluster_job->cluster->session, "%s runs on %s, as %s job %s", cluster_job->cell->name,
                      connection->node, executor->title, connection->submission->id);
}

/* Sets the entry in `open_steps` for the step that `event` is about. */
static void set_open_step(wf_node_connection *connection, const wf_value *event, const wf_value *start)
{
    const char *number = wf_format(connection->arena, "%.0f", wf_number_at(event, "step"));
    wf_set(connection->arena, connection->open_steps, number, start);
}

/* Emits an event of the node's, which the job's own masker has been over. It gets the time of our clock, so
 * that times can be compared. */
static void on_event_message(wf_node_connection *connection, wf_arena *arena, const wf_value *sent)
{
    wf_session *session = connection->cluster_job->cluster->session;
    const char *type = wf_text_at(sent, "type");
    if (wf_streq(type, "log")) {
        wf_emit_output(wf_session_events(session), (int)wf_number_at(sent, "job"),
                       (int)wf_number_at(sent, "step"), wf_value_span(wf_value_get(sent, "text")));
        return;
    }
    wf_value *event = wf_object_clone(arena, sent);
    wf_set_number(arena, event, "time", (double)wf_wall_time());
    if (wf_streq(type, "step.start"))
        set_open_step(connection, event, wf_value_copy(connection->arena, event));
    else if (wf_streq(type, "step.end"))
        set_open_step(connection, event, NULL);
    if (wf_find(event, "gap") && wf_word_in(wf_text_at(event, "gap"), WF_JOB_GAPS))
        wf_session_note_gap(session, (int)wf_number_at(event, "job"), wf_text_at(event, "gap"));
    if (wf_streq(type, "remote"))
        wf_remotes_adopt(session, event);
    else
        wf_session_emit(session, event);
}

/* Gives the result of this name. An unknown one is a failure. */
static wf_result result_named(const char *name)
{
    for (wf_result result = WF_SKIPPED; result < WF_FAILURE; result++)
        if (wf_streq(name, wf_result_name(result)))
            return result;
    return WF_FAILURE;
}

static void on_end_message(wf_node_connection *connection, const wf_value *message)
{
    wf_job_outcome *out = connection->outcome;
    note_place(connection, message);
    out->result = result_named(wf_text_at(message, "result"));
    out->outputs = wf_value_copy(&out->arena, wf_value_get(message, "outputs"));
    out->reason = wf_strdup(&out->arena, wf_get_text(message, "reason"));
    out->kept = wf_strdup(&out->arena, wf_get_text(message, "kept"));
    wf_job_spec_apply_changes(connection->cluster_job->cluster->session, wf_value_get(message, "traces"));
    connection->signal = (int)wf_number_at(message, "signal");
    connection->has_ended = true;
}

static int claim(const wf_value **out, wf_session *session, const wf_cell *cell, const wf_value *question,
                 wf_error *err)
{
    bool is_own;
    WF_TRY(wf_shard_claim(&is_own, session, cell, wf_text_at(question, "work"), err));
    *out = wf_bool(is_own);
    return WF_OK;
}

static int on_question(wf_node_connection *connection, wf_arena *arena, const wf_value *question,
                       wf_error *err)
{
    wf_session *session = connection->cluster_job->cluster->session;
    const wf_cell *cell = connection->cluster_job->cell;
    const char *say = wf_text_at(question, "say");
    const wf_value *value = NULL;
    int status = WF_OK;
    if (wf_streq(say, "artifact"))
        value = wf_number(arena, wf_next_artifact_id(session, cell->number));
    else if (wf_streq(say, "timings"))
        status = wf_timings_get(&value, session, cell, err);
    else if (wf_streq(say, "agree"))
        status = wf_timings_agree(session, cell, wf_text_at(question, "split"),
                                  wf_text_at(question, "digest"), err);
    else if (wf_streq(say, "claim"))
        status = claim(&value, session, cell, question, err);
    else if (wf_streq(say, "pass"))
        status = wf_timings_pass(session, cell, wf_value_get(question, "measured"), err);
    else if (wf_streq(say, "result"))
        wf_session_record_result(session, cell, wf_value_get(question, "found"));
    else if (wf_streq(say, "metrics"))
        status = wf_session_metrics_at(&value, arena, session, cell, wf_text_at(question, "commit"), err);
    else
        return wf_fail(err, WF_EINVAL, "the node sent the unknown message '%s'", say);
    return answer(connection, arena, status, value, err);
}

static int on_message(wf_node_connection *connection, wf_arena *arena, const wf_value *message, wf_error *err)
{
    const char *say = wf_text_at(message, "say");
    if (wf_streq(say, "beat") || connection->has_ended)
        return WF_OK;
    if (!connection->is_greeted)
        return greet(connection, arena, message, err);
    if (wf_streq(say, "event"))
        on_event_message(connection, arena, wf_value_get(message, "event"));
    else if (wf_streq(say, "start"))
        on_start_message(connection, arena, message);
    else if (wf_streq(say, "end"))
        on_end_message(connection, message);
    else
        return on_question(connection, arena, message, err);
    WF_TRY(wf_arena_check(&connection->outcome->arena, err));
    return wf_arena_check(arena, err);
}

int wf_node_connection_read(wf_node_connection *connection, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_span rest = {wf_buf_text(&connection->inbox), connection->inbox.len};
    wf_span line;
    int status;
    for (;;) {
        const wf_value *message;
        status = wf_wire_take(&message, &line, &arena, &rest, err);
        if (status < 0)
            break;
        if (message)
            WF_TRY(on_message(connection, &arena, message, err));
        else
            connection->cluster_job->cluster->executor->on_line(connection->submission, line);
    }
    if (rest.len < connection->inbox.len)
        wf_buf_drop(&connection->inbox, connection->inbox.len - rest.len);
    if (status != WF_ENOTFOUND)
        return status;
    return wf_buf_check(&connection->inbox, err);
}

void wf_node_connection_close_steps(wf_node_connection *connection)
{
    wf_session *session = connection->cluster_job->cluster->session;
    wf_arena *arena = connection->arena;
    for (size_t i = wf_value_count(connection->open_steps); i--;) {
        const wf_value *started = wf_value_at(connection->open_steps, i);
        if (!started)
            continue;
        wf_value *event = wf_event(arena, "step.end");
        WF_EACH(entry, started) {
            if (!wf_word_in(entry->key, "type time log_offset"))
                wf_set(arena, event, entry->key, entry->value);
        }
        wf_set_text(arena, event, "outcome", wf_result_name(connection->outcome->result));
        wf_set_text(arena, event, "conclusion", wf_result_name(connection->outcome->result));
        wf_set_number(arena, event, "duration_ms",
                      wf_number_at(event, "time") - wf_number_at(started, "time"));
        wf_set_text(arena, event, "error", connection->outcome->reason);
        wf_session_emit(session, event);
    }
}

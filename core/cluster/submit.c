/* Follows one cell through the queue and its time on the node. It passes only if the node says so, and the
 * scheduler has nothing to say against it. */
#include "cluster/internal.h"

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
    LAUNCHER_STOP_MS = 2000,   /* for a launcher to give its place back by itself */
    HURRY_MS = 20000,          /* the node's cleanup gets 5 seconds of these */
    RETRY_MS = 2000
};

/* One submission of a job. There is another only if the scheduler could not be reached. */
typedef struct submit_attempt {
    wf_node_connection connection;
    wf_session *session;
    wf_executor *executor;
    wf_stop hurry, cancel;
    wf_buf errors;               /* what the launcher has printed, until a line is whole */
    wf_stop_reason handled_stop; /* the most urgent that has been acted on */
    int64_t silence;             /* for how long we have listened in vain */
    int64_t end_at;              /* when the launcher is ended by force */
    bool is_stopping;            /* the launcher has had SIGTERM */
    wf_queue_status shown;
    wf_error error; /* why we gave the job up */
} submit_attempt;

static void stop_launcher(submit_attempt *attempt)
{
    if (attempt->is_stopping)
        return;
    attempt->is_stopping = true;
    attempt->end_at = WF_MIN(attempt->end_at, wf_now() + LAUNCHER_STOP_MS);
    wf_launcher_signal(&attempt->connection.submission->launcher, SIGTERM);
}

/* Fails the job. One that has started gets the end of its input instead of a signal, and so cleans up. */
static void give_up(submit_attempt *attempt, const wf_error *why)
{
    if (!attempt->error.code)
        attempt->error = *why;
    wf_launcher *launcher = &attempt->connection.submission->launcher;
    if (!attempt->connection.is_greeted) {
        stop_launcher(attempt);
        return;
    }
    wf_close(&launcher->input);
    attempt->end_at = WF_MIN(attempt->end_at, wf_now() + HURRY_MS);
}

/* Passes a new cancel or hurry on to the node, or withdraws a job that is still queued. */
static void handle_stop(submit_attempt *attempt)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_stop_reason reason = wf_stop_check(&attempt->cancel);
    if (reason <= attempt->handled_stop)
        return;
    attempt->handled_stop = reason;
    if (!attempt->connection.submission->has_arrived)
        stop_launcher(attempt);
    else if (reason == WF_KILLED)
        wf_wire_put(&attempt->connection.outbox, wf_link_message(&arena, "hurry"));
    else
        wf_wire_put(&attempt->connection.outbox, wf_link_message(&arena, "cancel"));
    if (reason == WF_KILLED)
        attempt->end_at = WF_MIN(attempt->end_at, wf_now() + HURRY_MS);
}

/* Emits a notice of why the job waits, if that has changed. */
static void show_status(submit_attempt *attempt, const wf_queue_status *status)
{
    if (status->state == attempt->shown.state && wf_streq(status->why, attempt->shown.why))
        return;
    attempt->shown = *status;
    const char *state = status->state == WF_QUEUED ? "pending" : "suspended";
    const char *id = attempt->connection.submission->id;
    const char *before_id = *id ? ", as job " : "";
    const char *before_why = *status->why ? ": " : "";
    wf_session_notice(attempt->session, "%s is %s in %s%s%s%s%s", attempt->connection.cluster_job->cell->name,
                      state, attempt->executor->title, before_id, id, before_why, status->why);
}

static void lose_node(submit_attempt *attempt)
{
    const wf_node_connection *connection = &attempt->connection;
    if (!connection->has_ended && !attempt->error.code)
        wf_error_set(&attempt->error, WF_ESYSTEM,
                     "the node was lost: %s has not been heard from for %.0f seconds",
                     connection->node ? connection->node : "it", attempt->executor->silence_seconds);
    stop_launcher(attempt);
}

/* Acts on what the scheduler says of the job, and on a node that has been silent for too long. */
static void check_status(submit_attempt *attempt)
{
    wf_submission *submission = attempt->connection.submission;
    bool is_silent = attempt->silence > QUIET_MS && !attempt->connection.has_ended;
    wf_queue_status status = attempt->executor->status(submission, is_silent);
    if (status.state == WF_QUEUED || status.state == WF_SUSPENDED)
        show_status(attempt, &status);
    if (status.state == WF_SUSPENDED)
        attempt->silence = WF_MIN(attempt->silence, QUIET_MS + 1);
    if (status.state == WF_DROPPED) {
        wf_error why;
        wf_error_set(&why, WF_EINVAL, "%s", status.why);
        give_up(attempt, &why);
    } else if (submission->has_arrived &&
               (double)attempt->silence > attempt->executor->silence_seconds * 1000) {
        lose_node(attempt);
    }
}

static void send_some(wf_node_connection *connection)
{
    wf_buf *outbox = &connection->outbox;
    ssize_t sent =
        send(connection->submission->launcher.input, outbox->ptr, outbox->len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0)
        wf_buf_drop(outbox, (size_t)sent);
    else if (errno != EAGAIN && errno != EINTR) /* a launcher that is gone shows at its output */
        wf_buf_drop(outbox, outbox->len);
}

/* Gives the executor the whole lines of the launcher's standard error; and if `is_last`, the rest too. */
static void read_error_lines(submit_attempt *attempt, bool is_last)
{
    wf_buf *errors = &attempt->errors;
    wf_span rest = {wf_buf_text(errors), errors->len};
    for (wf_span line; (is_last || memchr(rest.ptr, '\n', rest.len)) && wf_split(&rest, '\n', &line);)
        attempt->executor->on_line(attempt->connection.submission, line);
    if (rest.len < errors->len)
        wf_buf_drop(errors, errors->len - rest.len);
}

/* Waits for up to a tick, and then reads from the launcher and writes to it. */
static void exchange(submit_attempt *attempt)
{
    wf_launcher *launcher = &attempt->connection.submission->launcher;
    struct pollfd fds[] = {{launcher->output, POLLIN, 0},
                           {launcher->errors, POLLIN, 0},
                           {attempt->connection.outbox.len ? launcher->input : -1, POLLOUT, 0}};
    wf_sink sink = {.write = wf_collect_output,
                    .user = (wf_buf *[]){&attempt->connection.inbox, &attempt->errors}};
    int64_t began = wf_now();
    wf_error err;
    wf_stop_poll(&attempt->cancel, attempt->handled_stop, fds, WF_COUNT(fds), began + TICK_MS);
    /* Silence counts only while we listen: a slow console or Ctrl-Z stops us, not the node. */
    if (fds[0].revents)
        attempt->silence = 0;
    else
        attempt->silence += WF_MIN(wf_now() - began, (int64_t)2 * TICK_MS);
    if (fds[0].revents)
        wf_pipe_read(&launcher->output, WF_STDOUT, &sink);
    if (fds[1].revents)
        wf_pipe_read(&launcher->errors, WF_STDERR, &sink);
    if (fds[2].revents)
        send_some(&attempt->connection);
    read_error_lines(attempt, false);
    if (attempt->error.code || (attempt->is_stopping && !attempt->connection.is_greeted))
        wf_buf_free(&attempt->connection.inbox);
    else if (wf_node_connection_read(&attempt->connection, &err) < 0)
        give_up(attempt, &err);
}

/* Serves a submitted job until its launcher ends. Gives the scheduler's last word on it. */
static wf_queue_status follow(submit_attempt *attempt)
{
    wf_submission *submission = attempt->connection.submission;
    while ((submission->launcher.output >= 0 || submission->launcher.errors >= 0) &&
           wf_now() < attempt->end_at) {
        handle_stop(attempt);
        if (!attempt->is_stopping)
            check_status(attempt);
        exchange(attempt);
    }
    read_error_lines(attempt, true);
    if (*submission->id)
        attempt->connection.id = wf_strdup(attempt->connection.arena, submission->id);
    bool has_finished = attempt->connection.has_ended && !attempt->connection.signal;
    bool was_withdrawn = attempt->is_stopping && !submission->has_arrived;
    return attempt->executor->finish(submission, has_finished || was_withdrawn, &attempt->hurry);
}

/* Gives " (Slurm job ID on NODE)", as far as that is known. */
static const char *describe_place(const submit_attempt *attempt)
{
    const wf_node_connection *connection = &attempt->connection;
    const char *title = attempt->executor->title;
    if (!connection->id)
        return "";
    if (!connection->node)
        return wf_format(connection->arena, " (%s job %s)", title, connection->id);
    return wf_format(connection->arena, " (%s job %s on %s)", title, connection->id, connection->node);
}

static void set_outcome(submit_attempt *attempt, wf_result result, const char *why, const char *detail)
{
    wf_job_outcome *out = attempt->connection.outcome;
    wf_arena *arena = attempt->connection.arena;
    const char *reason =
        wf_format(arena, "%s%s%s%s", why, describe_place(attempt), *detail ? ": " : "", detail);
    out->result = result;
    out->reason = wf_value_text(
        wf_mask_value(wf_session_masker(attempt->session), &out->arena, wf_string(arena, reason)));
}

/* Says why the node never sent the job's end. */
static const char *why_unfinished(const submit_attempt *attempt, const wf_queue_status *status)
{
    wf_arena *arena = attempt->connection.arena;
    if (attempt->connection.is_greeted)
        return "the node was lost, or wfrun was killed there";
    if (status->cannot_execute)
        return wf_format(arena, "the node cannot run %s", attempt->executor->program);
    return wf_format(arena, "%s did not start it", attempt->executor->title);
}

/* Overrides the outcome that the node has sent, if the scheduler or we know better, or there is none. */
static void decide_outcome(submit_attempt *attempt, const wf_queue_status *status)
{
    wf_node_connection *connection = &attempt->connection;
    wf_stop_reason stop = attempt->handled_stop;
    bool was_stopped_by_us = attempt->is_stopping || stop;
    if (status->state == WF_DROPPED && (connection->is_greeted || !attempt->error.code)) {
        set_outcome(attempt, WF_FAILURE, status->why, "");
    } else if (attempt->error.code) {
        set_outcome(attempt, WF_FAILURE, attempt->error.message, "");
    } else if (status->state == WF_WITHDRAWN && !was_stopped_by_us) {
        set_outcome(attempt, WF_RESULT_CANCELLED, status->why, "");
    } else if (connection->signal && !stop) {
        const char *why =
            wf_format(connection->arena, "wfrun on the node got SIG%s", sigabbrev_np(connection->signal));
        set_outcome(attempt, WF_FAILURE, why, "");
    } else if (!connection->has_ended && stop && (!connection->is_greeted || stop == WF_KILLED)) {
        *connection->outcome =
            (wf_job_outcome){.arena = connection->outcome->arena, .result = WF_RESULT_CANCELLED};
    } else if (!connection->has_ended) {
        set_outcome(attempt, WF_FAILURE, why_unfinished(attempt, status), status->why);
    }
    if (!connection->has_ended)
        wf_node_connection_close_steps(connection);
}

static int submit(submit_attempt *attempt, wf_error *err)
{
    wf_node_connection *connection = &attempt->connection;
    wf_executor *executor = attempt->executor;
    wf_arena *arena = connection->arena;
    wf_value *argv = wf_array(arena);
    wf_push(arena, argv, wf_string(arena, executor->program));
    wf_push(arena, argv, wf_string(arena, WF_NODE_COMMAND));
    WF_TRY(wf_arena_check(arena, err));
    return executor->submit(&connection->submission, executor, connection->request, argv, err);
}

/* Waits a moment if the job is worth submitting again, and returns whether it is. `began` is the time of its
 * first submission. */
static bool wait_to_retry(submit_attempt *attempt, const wf_queue_status *status, int64_t began)
{
    if (status->state != WF_RETRY_IT || attempt->error.code || attempt->handled_stop)
        return false;
    bool is_patient = (double)(wf_now() - began) < attempt->executor->patience_seconds * 1000;
    if (!is_patient)
        return false;
    wf_session_notice(attempt->session, "%s waits for %s: %s", attempt->connection.cluster_job->cell->name,
                      attempt->executor->title, status->why);
    wf_error stopped;
    int waited = wf_stop_wait(&attempt->cancel, -1, 0, wf_now() + RETRY_MS, &stopped);
    attempt->handled_stop = wf_stop_check(&attempt->cancel);
    return waited == 0;
}

/* Submits a job and follows it. Returns whether to try again; if not, the job has its outcome. */
static bool try_once(wf_node_connection connection, int64_t began)
{
    const wf_cluster *cluster = connection.cluster_job->cluster;
    submit_attempt attempt = {.connection = connection,
                              .session = cluster->session,
                              .executor = cluster->executor,
                              .end_at = WF_NEVER};
    attempt.hurry = (wf_stop){.reason = WF_KILLED, .alarm = wf_session_hurry_alarm(cluster->session)};
    attempt.cancel =
        (wf_stop){.outer = &attempt.hurry, .reason = WF_CANCELLED, .alarm = connection.cluster_job->cancel};
    wf_queue_status status = {.state = WF_SUBMITTED};
    if (submit(&attempt, &attempt.error) == 0)
        status = follow(&attempt);
    bool retry = wait_to_retry(&attempt, &status, began);
    if (!retry)
        decide_outcome(&attempt, &status);
    wf_buf_free(&attempt.errors);
    wf_buf_free(&attempt.connection.inbox);
    wf_buf_free(&attempt.connection.outbox);
    return retry;
}

void wf_cluster_run_job(wf_job_outcome *out, const wf_cluster_job *cluster_job)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_executor *executor = cluster_job->cluster->executor;
    const wf_value *request;
    wf_resources resources;
    wf_error err;
    *out = (wf_job_outcome){.result = WF_FAILURE};
    if (wf_cluster_resources(&resources, &arena, cluster_job, &err) < 0) {
        out->reason = wf_strdup(&out->arena, err.message);
    } else if (executor->request(&request, &arena, executor, &resources, &err) < 0) {
        out->result = err.code == WF_ENOTFOUND ? WF_SKIPPED : WF_FAILURE;
        out->reason = wf_strdup(&out->arena, err.message);
    } else {
        wf_node_connection connection = {
            .cluster_job = cluster_job,
            .outcome = out,
            .arena = &arena,
            .request = request,
            .resources = wf_cluster_describe_resources(&arena, cluster_job->cluster, &resources),
            .open_steps = wf_map(&arena)};
        int64_t began = wf_now();
        while (try_once(connection, began))
            continue;
    }
}

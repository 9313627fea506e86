/* One cell's way through the queue and its time on the node. It passes only if the node says so, and the
 * scheduler has nothing to say against it. */
#include "cluster/internal.h"

#include "cluster/job_spec.h"
#include "executor/submitter_link.h"
#include "executor/wire.h"
#include "process/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    TICK_MS = 100,
    QUIET_MS = 4 * WF_BEAT_MS, /* from then on the scheduler is asked about a node */
    DISMISSAL_MS = 2000,       /* for a carrier to give its place back by itself */
    HURRY_MS = 20000,          /* the node's cleanup gets 5 seconds of these */
    RETRY_MS = 2000
};

typedef struct watch {
    wf_node_connection connection;
    wf_executor *executor;
    wf_stop hurry, cancel;
    wf_buf errors;
    wf_stop_reason heeded;
    int64_t silence; /* for how long we have listened in vain */
    int64_t end_at;  /* when the carrier is ended by force */
    bool is_dismissed;
    wf_queue_status shown;
    wf_error fault; /* why we gave the job up */
} watch;

static void dismiss(watch *w)
{
    if (w->is_dismissed)
        return;
    w->is_dismissed = true;
    w->end_at = WF_MIN(w->end_at, wf_now() + DISMISSAL_MS);
    wf_launcher_signal(&w->connection.submission->launcher, SIGTERM);
}

/* A job that has started gets the end of its input instead, and so cleans up. */
static void give_up(watch *w, const wf_error *why)
{
    w->fault = w->fault.code ? w->fault : *why;
    wf_launcher *launcher = &w->connection.submission->launcher;
    if (!w->connection.is_greeted) {
        dismiss(w);
        return;
    }
    wf_close(&launcher->input);
    w->end_at = WF_MIN(w->end_at, wf_now() + HURRY_MS);
}

static void heed(watch *w)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_stop_reason reason = wf_stop_check(&w->cancel);
    if (reason <= w->heeded)
        return;
    w->heeded = reason;
    if (!w->connection.submission->has_arrived)
        dismiss(w);
    else
        wf_wire_put(&w->connection.outbox, wf_link_message(&arena, reason == WF_KILLED ? "hurry" : "cancel"));
    if (reason == WF_KILLED)
        w->end_at = WF_MIN(w->end_at, wf_now() + HURRY_MS);
}

static void show(watch *w, const wf_queue_status *queue_status)
{
    const wf_cluster_job *cluster_job = w->connection.cluster_job;
    const char *id = w->connection.submission->id;
    if (queue_status->state == w->shown.state && wf_streq(queue_status->why, w->shown.why))
        return;
    w->shown = *queue_status;
    wf_session_notice(cluster_job->cluster->session, "%s is %s in %s%s%s%s%s", cluster_job->cell->name,
                      queue_status->state == WF_QUEUED ? "pending" : "suspended", w->executor->title,
                      *id ? ", as job " : "", id, *queue_status->why ? ": " : "", queue_status->why);
}

static void consult(watch *w)
{
    wf_submission *submission = w->connection.submission;
    wf_queue_status queue_status =
        w->executor->status(submission, w->silence > QUIET_MS && !w->connection.has_ended);
    wf_error why;
    if (queue_status.state == WF_QUEUED || queue_status.state == WF_SUSPENDED)
        show(w, &queue_status);
    if (queue_status.state == WF_SUSPENDED)
        w->silence = WF_MIN(w->silence, QUIET_MS + 1);
    if (queue_status.state == WF_DROPPED) {
        wf_error_set(&why, WF_EINVAL, "%s", queue_status.why);
        give_up(w, &why);
    } else if (submission->has_arrived && (double)w->silence > w->executor->silence_seconds * 1000) {
        if (!w->connection.has_ended && !w->fault.code)
            wf_error_set(&w->fault, WF_ESYSTEM,
                         "the node was lost: %s has not been heard from for %.0f seconds",
                         w->connection.node ? w->connection.node : "it", w->executor->silence_seconds);
        dismiss(w);
    }
}

static void send_some(watch *w)
{
    wf_buf *outbox = &w->connection.outbox;
    ssize_t sent =
        send(w->connection.submission->launcher.input, outbox->ptr, outbox->len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0 || (errno != EAGAIN && errno != EINTR)) /* a carrier that is gone shows at its output */
        wf_buf_drop(outbox, sent < 0 ? outbox->len : (size_t)sent);
}

static void hear_errors(watch *w, bool is_last)
{
    wf_span rest = {wf_buf_text(&w->errors), w->errors.len};
    for (wf_span line; (is_last || memchr(rest.ptr, '\n', rest.len)) && wf_split(&rest, '\n', &line);)
        w->executor->on_line(w->connection.submission, line);
    if (rest.len < w->errors.len)
        wf_buf_drop(&w->errors, w->errors.len - rest.len);
}

/* Silence counts only while we listen: a slow console or Ctrl-Z stops us, not the node. */
static void exchange(watch *w)
{
    wf_launcher *launcher = &w->connection.submission->launcher;
    struct pollfd fds[] = {{launcher->output, POLLIN, 0},
                           {launcher->errors, POLLIN, 0},
                           {w->connection.outbox.len ? launcher->input : -1, POLLOUT, 0}};
    wf_sink sink = {wf_collect_output, (wf_buf *[]){&w->connection.inbox, &w->errors}};
    int64_t began = wf_now();
    wf_error err;
    wf_stop_poll(&w->cancel, w->heeded, fds, WF_COUNT(fds), began + TICK_MS);
    w->silence = fds[0].revents ? 0 : w->silence + WF_MIN(wf_now() - began, (int64_t)2 * TICK_MS);
    if (fds[0].revents)
        wf_pipe_read(&launcher->output, WF_STDOUT, &sink);
    if (fds[1].revents)
        wf_pipe_read(&launcher->errors, WF_STDERR, &sink);
    if (fds[2].revents)
        send_some(w);
    hear_errors(w, false);
    if (w->fault.code || (w->is_dismissed && !w->connection.is_greeted))
        wf_buf_free(&w->connection.inbox);
    else if (wf_node_connection_read(&w->connection, &err) < 0)
        give_up(w, &err);
}

static wf_queue_status follow(watch *w)
{
    wf_submission *submission = w->connection.submission;
    while ((submission->launcher.output >= 0 || submission->launcher.errors >= 0) && wf_now() < w->end_at) {
        heed(w);
        if (!w->is_dismissed)
            consult(w);
        exchange(w);
    }
    hear_errors(w, true);
    if (*submission->id)
        w->connection.id = wf_strdup(w->connection.arena, submission->id);
    bool as_planned =
        (w->connection.has_ended && !w->connection.signal) || (w->is_dismissed && !submission->has_arrived);
    return w->executor->finish(submission, as_planned, &w->hurry);
}

static void conclude(watch *w, wf_result result, const char *why, const char *detail)
{
    wf_job_outcome *out = w->connection.outcome;
    const wf_node_connection *connection = &w->connection;
    const char *where =
        !connection->id ? ""
                        : wf_format(connection->arena, " (%s job %s%s%s)", w->executor->title, connection->id,
                                    connection->node ? " on " : "", connection->node ? connection->node : "");
    const char *whole = wf_format(connection->arena, "%s%s%s%s", why, where, *detail ? ": " : "", detail);
    out->result = result;
    out->reason = wf_value_text(wf_mask_value(wf_session_masker(connection->cluster_job->cluster->session),
                                              &out->arena, wf_string(connection->arena, whole)));
}

static void judge(watch *w, const wf_queue_status *queue_status)
{
    wf_node_connection *connection = &w->connection;
    bool is_ours = w->is_dismissed || w->heeded; /* so its being cancelled is no news */
    if (queue_status->state == WF_DROPPED && (connection->is_greeted || !w->fault.code))
        conclude(w, WF_FAILURE, queue_status->why, "");
    else if (w->fault.code)
        conclude(w, WF_FAILURE, w->fault.message, "");
    else if (queue_status->state == WF_WITHDRAWN && !is_ours)
        conclude(w, WF_RESULT_CANCELLED, queue_status->why, "");
    else if (connection->signal && !w->heeded)
        conclude(
            w, WF_FAILURE,
            wf_format(connection->arena, "wfrun on the node got SIG%s", sigabbrev_np(connection->signal)),
            "");
    else if (!connection->has_ended && w->heeded && (!connection->is_greeted || w->heeded == WF_KILLED))
        *connection->outcome = (wf_job_outcome){connection->outcome->arena, WF_RESULT_CANCELLED};
    else if (!connection->has_ended)
        conclude(w, WF_FAILURE,
                 connection->is_greeted ? "the node was lost, or wfrun was killed there"
                 : queue_status->cannot_execute
                     ? wf_format(connection->arena, "the node cannot run %s", w->executor->program)
                     : wf_format(connection->arena, "%s did not start it", w->executor->title),
                 queue_status->why);
    if (!connection->has_ended)
        wf_node_connection_close_steps(connection);
}

/* Returns whether to try again. */
static bool attempt(wf_node_connection connection, int64_t began)
{
    const wf_cluster_job *cluster_job = connection.cluster_job;
    wf_arena *arena = connection.arena;
    wf_executor *executor = cluster_job->cluster->executor;
    watch w = {connection,
               executor,
               {NULL, WF_KILLED, wf_session_hurry_alarm(cluster_job->cluster->session), 0},
               {&w.hurry, WF_CANCELLED, cluster_job->cancel, 0},
               .end_at = WF_NEVER};
    wf_value *argv = wf_array(arena);
    wf_push(arena, argv, wf_string(arena, executor->program));
    wf_push(arena, argv, wf_string(arena, WF_NODE_COMMAND));
    wf_queue_status queue_status = {WF_SUBMITTED};
    if (wf_arena_check(arena, &w.fault) == 0 &&
        executor->submit(&w.connection.submission, executor, connection.request, argv, &w.fault) == 0)
        queue_status = follow(&w);
    bool rerun = queue_status.state == WF_RETRY_IT && !w.fault.code && !w.heeded &&
                 (double)(wf_now() - began) < executor->patience_seconds * 1000;
    wf_error stopped;
    if (rerun) {
        wf_session_notice(cluster_job->cluster->session, "%s waits for %s: %s", cluster_job->cell->name,
                          executor->title, queue_status.why);
        rerun = wf_stop_wait(&w.cancel, -1, 0, wf_now() + RETRY_MS, &stopped) == 0;
        w.heeded = wf_stop_check(&w.cancel);
    }
    if (!rerun)
        judge(&w, &queue_status);
    wf_buf_free(&w.errors);
    wf_buf_free(&w.connection.inbox);
    wf_buf_free(&w.connection.outbox);
    return rerun;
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
            cluster_job,
            out,
            &arena,
            request,
            wf_cluster_describe_resources(&arena, cluster_job->cluster, &resources),
            .open_steps = wf_map(&arena)};
        for (int64_t began = wf_now(); attempt(connection, began);)
            continue;
    }
}

static unsigned fit_to_descriptors(wf_session *session, unsigned wanted)
{
    enum { EACH_JOB = 6, RESERVED = 100 }; /* descriptors */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur >= (rlim_t)wanted * EACH_JOB + RESERVED)
        return wanted;
    unsigned most = 1;
    if (files.rlim_cur >= RESERVED + EACH_JOB)
        most = (unsigned)(files.rlim_cur - RESERVED) / EACH_JOB;
    wf_session_notice(session, "at most %u jobs are queued at once; a higher `ulimit -n` allows more", most);
    return most;
}

int wf_cluster_open(wf_cluster **out, wf_arena *arena, wf_session *session, const wf_cluster_options *options,
                    wf_error *err)
{
    wf_cluster *cluster = WF_NEW(arena, wf_cluster);
    if (!cluster)
        return wf_fail_memory(err);
    *cluster = (wf_cluster){.session = session, .about = options->about};
    *out = cluster;
    WF_TRY(wf_executor_open(&cluster->executor, &options->executor, err));
    cluster->most = fit_to_descriptors(session, options->queue_limit);
    wf_set_text(arena, options->about, "program", cluster->executor->program);
    wf_set_text(arena, options->about, "workspaces", cluster->executor->workspaces);
    return wf_arena_check(arena, err);
}

unsigned wf_cluster_queue_limit(const wf_cluster *cluster)
{
    return cluster->most;
}

void wf_cluster_set_run_start(wf_cluster *cluster, double started)
{
    cluster->started = started;
}

void wf_cluster_close(wf_cluster *cluster)
{
    enum { LAST_MS = 3000 };
    wf_executor *executor = cluster ? cluster->executor : NULL;
    if (!executor)
        return;
    wf_stop stop = wf_alarm_is_due(wf_session_hurry_alarm(cluster->session))
                       ? (wf_stop){NULL, WF_KILLED, NULL, wf_now() + LAST_MS}
                       : (wf_stop){NULL, WF_KILLED, wf_session_hurry_alarm(cluster->session), 0};
    wf_error err;
    cluster->executor = NULL;
    if (executor->close(executor, &stop, &err) < 0)
        wf_session_warn(cluster->session, "%s", err.message);
}

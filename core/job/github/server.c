/* A job's server: where it listens, and which handler gets which request. */
#include "job/github/twirp.h"
#include "job/internal.h"
#include "net/acceptor.h"

#include <errno.h>
#include <sys/socket.h>

/* An isolated job has its networks to itself, so its address can be the same in every run. The port is above
 * those that Linux hands out. */
enum { ISOLATED_PORT = 61987 };
enum { NOT_IMPLEMENTED = 501, UNAVAILABLE = 503 };

int wf_github_refuse_unserved(wf_incoming *request)
{
    return wf_refuse(request, NOT_IMPLEMENTED, "wfrun's stand-in for GitHub does not serve this call");
}

static int refuse_unserved(wf_incoming *request, wf_error *err)
{
    (void)err;
    return wf_github_refuse_unserved(request);
}

static int route(wf_incoming *request, wf_error *err)
{
    static const struct {
        const char *prefix;
        wf_handler *handler;
        const char *why_not_reused; /* in a warm run, since the answer depends on the whole run */
    } routes[] = {
        {WF_ORIGIN_PATH "/", wf_github_serve_origin, "it uses origin"},
        {WF_TWIRP_PATH, wf_serve_twirp},
        {WF_BLOBS_PATH, wf_serve_blob},
        {WF_API_PATH, wf_api_handle, "it calls GitHub's API"},
        {WF_GRAPHQL_PATH, wf_api_handle, "it calls GitHub's API"},
        {"", refuse_unserved},
    };
    const wf_job_run *job = request->user;
    if (!atomic_load(&job->github.is_ready))
        return wf_refuse(request, UNAVAILABLE, "the job has not started");
    size_t i = 0;
    while (!wf_starts_with(request->path, routes[i].prefix))
        i++;
    if (routes[i].why_not_reused)
        wf_warm_forbid_reuse(job->warm, routes[i].why_not_reused);
    return routes[i].handler(request, err);
}

/* Names a refused request in the summary, since many actions go on after one without a word. What GitHub too
 * answers in the normal course of a job is left out: that something is missing, is there already or is not
 * valid. So are the transfers that a cancel cuts. */
static void on_refusal(const wf_incoming *request, int status, const char *message)
{
    enum { NOT_FOUND = 404, CONFLICT = 409, UNPROCESSABLE = 422, MAX_WARNINGS = 20, MAX_PATH_SHOWN = 200 };
    wf_job_run *job = request->user;
    if (status == NOT_FOUND || status == CONFLICT || status == UNPROCESSABLE || wf_alarm_is_due(job->cancel))
        return;
    unsigned earlier = atomic_fetch_add(&job->github.refusals, 1);
    if (earlier < MAX_WARNINGS)
        wf_job_warn(job, "%s %s was refused with %d: %s", request->method,
                    wf_excerpt(request->arena, wf_span_of(request->path), MAX_PATH_SHOWN), status, message);
    else if (earlier == MAX_WARNINGS)
        wf_job_warn(job, "more calls to GitHub were refused than these %d", MAX_WARNINGS);
}

static void on_connection(void *user, int connection)
{
    wf_job_run *job = user;
    wf_error err;
    int status;
    if (connection < 0)
        status = wf_fail_errno(&err, "accept a connection");
    else
        status = wf_server_add_connection(&job->github.server, connection, &err);
    if (status < 0 && !atomic_exchange(&job->github.has_warned_of_connection, true))
        wf_job_warn(job, "a call to GitHub got no answer: %s", err.message);
}

int wf_github_listen_in(wf_job_run *job, wf_box *box, const void *owner, wf_error *err)
{
    WF_AUTO_FD int socket = -1;
    WF_TRY(wf_box_socket(&socket, box, AF_INET, SOCK_STREAM, err));
    int status = wf_listen_on_loopback(socket, &job->github.port, err);
    if (status == WF_EEXISTS) /* another of the job's boxes is in that network */
        return WF_OK;
    WF_TRY(status);
    wf_listening listening = {
        .socket = wf_take_fd(&socket), .on_connection = on_connection, .user = job, .owner = owner};
    return wf_acceptor_add(wf_session_acceptor(job->session), listening, err);
}

void wf_github_stop_listening(wf_job_run *job, const void *owner)
{
    wf_acceptor_remove(wf_session_acceptor(job->session), owner);
}

int wf_github_open(wf_job_run *job, wf_error *err)
{
    wf_job_github *github = &job->github;
    github->server = (wf_server){.handler = route, .on_refusal = on_refusal, .user = job};
    github->api = WF_JOB_API_INIT;
    if (wf_job_is_trusted(job)) {
        /* A machine without a loopback can still run a job that makes no call. */
        if (wf_github_listen_in(job, NULL, NULL, err) < 0 && errno != EADDRNOTAVAIL)
            return wf_error_code(err);
    }
    if (!github->port)
        github->port = ISOLATED_PORT;
    github->url = wf_format(&job->sequence.arena, "http://127.0.0.1:%u", github->port);
    return wf_github_make_tokens(job, err);
}

static int open_socket_in_job(void *user)
{
    const wf_job_run *job = user;
    int socket;
    wf_error ignored;
    if (wf_box_socket(&socket, job->places.box, AF_INET, SOCK_STREAM, &ignored) < 0)
        return -1;
    return socket;
}

wf_own_server wf_github_own_server(wf_job_run *job)
{
    const wf_job_github *github = &job->github;
    return (wf_own_server){
        .url = github->url, .token = github->placeholder, .open_socket = open_socket_in_job, .user = job};
}

void wf_github_close(wf_job_run *job)
{
    wf_github_stop_listening(job, job);
    wf_server_close(&job->github.server);
    wf_blobs_free(&job->github.blobs);
    wf_api_close(job);
}

/* Answers git's smart HTTP protocol for `origin`, by running git's own CGI program in the run's copy. */
#include "job/github/pushes.h"
#include "job/internal.h"
#include "process/child.h"

#include <unistd.h>

/* That of a push is GitHub's. A fetch sends only the ids of what it wants and has. */
#define MAX_PUSH (2ULL << 30)
#define MAX_FETCH (64ULL << 20)

/* One request. Its body and its answer are files without a name, so memory does not grow with them. */
typedef struct git_request {
    const char *repository;
    const char *path; /* below the repository */
    bool is_sent;     /* a push that has reached the user's remote already */
    int body, answer;
} git_request;

static void release(wf_incoming *request)
{
    git_request *self = request->state;
    wf_close(&self->body);
    wf_close(&self->answer);
}

/* git shows the text of a refusal only if it is plain. */
static void refuse_in_text(wf_incoming *request, int status, const char *message)
{
    wf_respond(request, status, "text/plain", wf_span_of(wf_format(request->arena, "%s\n", message)));
}

static int add_to_body(wf_incoming *request, wf_span bytes, wf_error *err)
{
    const git_request *self = request->state;
    if (wf_write_all(self->body, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "store what git has sent");
    return WF_OK;
}

/* The client's wish for version 2 of the protocol is not passed on. In that, git sends any object whose id is
 * asked for, be it the user's stash. */
static const wf_value *cgi_variables(const wf_incoming *request)
{
    const git_request *self = request->state;
    wf_arena *arena = request->arena;
    const char *query = strchr(request->target, '?');
    wf_value *env = wf_map(arena);
    wf_set_text(arena, env, "GIT_PROJECT_ROOT", self->repository);
    wf_set_text(arena, env, "GIT_HTTP_EXPORT_ALL", "1");
    wf_set_text(arena, env, "GIT_HTTP_MAX_REQUEST_BUFFER", wf_format(arena, "%llu", MAX_FETCH));
    wf_set_text(arena, env, "REMOTE_USER", "job"); /* without one, pushes are refused */
    wf_set_text(arena, env, "REQUEST_METHOD", request->method);
    wf_set_text(arena, env, "PATH_INFO", self->path);
    wf_set_text(arena, env, "QUERY_STRING", query ? query + 1 : "");
    wf_set_text(arena, env, "CONTENT_TYPE", wf_get_text(request->headers, "content-type"));
    wf_set_text(arena, env, "HTTP_CONTENT_ENCODING", wf_get_text(request->headers, "content-encoding"));
    return env;
}

static void keep_first_errors(void *errors, int stream, wf_span bytes)
{
    enum { MAX_KEPT = 500 };
    (void)stream;
    wf_buf *kept = errors;
    wf_buf_add(kept, bytes.ptr, WF_MIN(bytes.len, MAX_KEPT - kept->len));
}

/* Runs the program from the body's file into the answer's. Its status says nothing: it reports most faults
 * to the client, inside the protocol. */
static int run_backend(wf_buf *errors, const wf_incoming *request, wf_error *err)
{
    const git_request *self = request->state;
    wf_job_run *job = request->user;
    wf_command command =
        wf_github_git_command(request->arena, job, self->repository,
                              (const char *[]){"git", "http-backend", NULL}, cgi_variables(request));
    WF_TRY(wf_arena_check(request->arena, err));
    if (lseek(self->body, 0, SEEK_SET) < 0)
        return wf_fail_errno(err, "read what git has sent");
    wf_place *place;
    wf_child child;
    wf_error ignored;
    WF_TRY(wf_host_open(&place, wf_session_supervisors(job->session), err));
    int status = wf_child_start(&child, place, &command, self->body, self->answer, err);
    if (status == 0)
        status = wf_child_wait(&child, request->stop, &(wf_sink){keep_first_errors, errors}, NULL, err);
    wf_child_free(&child);
    place->close(place, &ignored);
    if (status < 0)
        return wf_wrap(err, "answering for `origin` needs git on the machine that runs wfrun");
    return wf_stop_fail(request->stop, err);
}

/* Answers with what the program has written. Its header has a status only after an error. */
static int pass_on_answer(wf_incoming *request, const wf_buf *errors, wf_error *err)
{
    git_request *self = request->state;
    char head[1024] = "";
    struct stat info;
    if (pread(self->answer, head, sizeof head - 1, 0) < 0 || fstat(self->answer, &info) < 0)
        return wf_fail_errno(err, "read git's answer");
    const char *end = strstr(head, "\r\n\r\n");
    const char *type = strstr(head, "Content-Type: ");
    if (!end || !type || wf_starts_with(head, "Status:")) {
        wf_span cause = wf_trim(wf_span_of(wf_buf_text(errors)));
        return wf_fail(err, WF_EINVAL, "git http-backend: %.*s (%.*s)", (int)cause.len, cause.ptr,
                       (int)strcspn(head, "\r"), head);
    }
    type += strlen("Content-Type: ");
    uint64_t start = (uint64_t)(end - head) + strlen("\r\n\r\n");
    return wf_respond_file(request, 200, wf_strndup(request->arena, type, strcspn(type, "\r")),
                           wf_take_fd(&self->answer), start, (uint64_t)info.st_size - start);
}

static int answer(wf_incoming *request, wf_error *err)
{
    WF_AUTO_BUF wf_buf errors = {0};
    WF_TRY(run_backend(&errors, request, err));
    return pass_on_answer(request, &errors, err);
}

/* A fetch that reaches the edge of a shallow history would succeed with less than GitHub sends. That is sure
 * only of `git fetch --unshallow`, which asks for the greatest depth. */
static int check_depth(wf_incoming *request, wf_error *err)
{
    const git_request *self = request->state;
    wf_job_run *job = request->user;
    const char *remedy =
        "`git fetch --unshallow` in your clone, or `wfrun bundle --history`, gives it the rest";
    char start[4096] = "";
    if (!*wf_text_at(job->config->snapshot, "shallow") || pread(self->body, start, sizeof start - 1, 0) <= 0)
        return WF_OK;
    if (strstr(start, "deepen 2147483647"))
        return wf_fail(err, WF_EINVAL, "the run has only the end of the history; %s", remedy);
    if (!atomic_exchange(&job->github.has_warned_of_depth, true))
        wf_job_warn(job,
                    "a fetch from origin may lack commits, as the run has only the end of the history; %s",
                    remedy);
    return WF_OK;
}

/* Answers a fetch. A partial clone may lack what it asks for, so after a failure that is completed: first the
 * files of the branches, which most fetches want, and then the history. */
static int answer_fetch(wf_incoming *request, wf_error *err)
{
    const git_request *self = request->state;
    wf_job_run *job = request->user;
    WF_AUTO_BUF wf_buf errors = {0};
    WF_TRY(check_depth(request, err));
    WF_TRY(run_backend(&errors, request, err));
    for (int failures = 0; errors.len && failures < 2 && wf_flag_at(job->config->snapshot, "partial");
         failures++) {
        WF_TRY(wf_job_complete_origin(job, failures > 0, request->stop, err));
        wf_buf_free(&errors);
        if (ftruncate(self->answer, 0) < 0 || lseek(self->answer, 0, SEEK_SET) < 0)
            return wf_fail_errno(err, "discard git's answer");
        WF_TRY(run_backend(&errors, request, err));
    }
    return pass_on_answer(request, &errors, err);
}

/* Answers a push, and reports the refs that it has changed. The lock keeps those of two pushes apart. */
static int answer_push(wf_incoming *request, wf_error *err)
{
    const git_request *self = request->state;
    wf_push_context context = {.job = request->user,
                               .arena = request->arena,
                               .stop = request->stop,
                               .repository = self->repository,
                               .is_sent = self->is_sent};
    WF_AUTO_FD int lock = -1;
    WF_TRY(wf_github_lock_writes(&lock, request, err));
    WF_TRY(wf_push_begin(&context, err));
    int status = answer(request, err);
    wf_error later;
    if (wf_push_end(&context, status < 0 ? &later : err) < 0 || status < 0)
        return wf_error_code(err);
    return WF_OK;
}

int wf_github_serve_origin(wf_incoming *request, wf_error *err)
{
    const wf_job_run *job = request->user;
    request->format_refusal = refuse_in_text;
    if (wf_github_credential(request, NULL) != WF_PLACEHOLDER)
        return wf_refuse(request, 403, "the token is not this job's");
    git_request *self = WF_NEW(request->arena, git_request);
    if (!self)
        return wf_fail_memory(err);
    *self = (git_request){.path = request->path + strlen(WF_ORIGIN_PATH), .body = -1, .answer = -1};
    request->state = self;
    request->release = release;
    self->is_sent = wf_github_pushes_to_user(job) && wf_starts_with(self->path, WF_SENT_PATH "/");
    if (self->is_sent)
        self->path += strlen(WF_SENT_PATH);
    /* The other paths are those of git's dumb protocol, which would hand out the user's packs. */
    bool is_listing = wf_streq(self->path, "/info/refs") && wf_find(request->query, "service");
    bool is_push = wf_streq(self->path, "/git-receive-pack");
    if (!is_listing && !is_push && !wf_streq(self->path, "/git-upload-pack"))
        return wf_github_refuse_unserved(request);
    WF_TRY(wf_github_repository(&self->repository, request->arena, job, err));
    WF_TRY(wf_open_nameless_file(&self->body, self->repository, err));
    WF_TRY(wf_open_nameless_file(&self->answer, self->repository, err));
    if (is_push)
        return wf_stream_body(request, MAX_PUSH, add_to_body, answer_push);
    return wf_stream_body(request, MAX_FETCH, add_to_body, answer_fetch);
}

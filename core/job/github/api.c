/* Takes a request to the API to Lua, and sends the answer. */
#include "base/json.h"
#include "job/github/api_addresses.h"
#include "job/github/artifact_service.h"
#include "job/internal.h"
#include "model/secrets.h"

#include <stdio.h>
#include <unistd.h>

enum { MAX_BODY = 8 << 20, MAX_BODY_VALUES = 100000 };
#define MAX_ASSET (UINT64_C(2) << 30) /* as on GitHub */

enum { HTTP_OK = 200, HTTP_FOUND = 302, HTTP_UNAUTHORIZED = 401 };

static bool is_read(const wf_incoming *request)
{
    return wf_word_in(request->method, "GET HEAD");
}

static const char *in_run_folder(const wf_api_call *call, const char *name)
{
    return wf_path_join(call->request->arena, call->job->config->record.folder, name);
}

int wf_api_keep_upload(wf_api_call *call, wf_error *err)
{
    const char *folder = in_run_folder(call, WF_ASSETS_FOLDER);
    const char *path = wf_path_join(call->request->arena, folder, wf_hashed_file_digest(&call->upload).hex);
    WF_TRY(wf_arena_check(call->request->arena, err));
    if (!call->draft)
        return wf_fail(err, WF_EINVAL, "the request has no asset");
    WF_TRY(wf_make_folders(folder, 0700, err));
    if (rename(call->draft, path) < 0)
        return wf_fail_errno(err, "store %s", path);
    call->draft = NULL;
    return WF_OK;
}

/* Asking Lua. */

/* Sets the call's answer. */
static int ask(wf_api_call *call, wf_error *err)
{
    wf_job_run *job = call->job;
    wf_job_api *api = &job->github.api;
    WF_AUTO_FD int lock = -1;
    if (!is_read(call->request))
        WF_TRY(wf_github_lock_writes(&lock, call->request, err));
    pthread_mutex_lock(&api->lock);
    int status = job->config->scripting->answer(&api->script, job->session, call, err);
    pthread_mutex_unlock(&api->lock);
    if (status < 0) /* whatever the code, the request is not at fault */
        return wf_recode(err, WF_ESYSTEM);
    return WF_OK;
}

/* Sending the answer. */

static void format_refusal(wf_incoming *request, int status, const char *message)
{
    const wf_api_call *call = request->state;
    wf_arena *arena = request->arena;
    wf_value *body = wf_map(arena);
    wf_set_text(arena, body, "message", message);
    wf_extend(arena, body, wf_pick(arena, call->answer, "errors"));
    wf_set_text(arena, body, "documentation_url", "https://docs.github.com/rest");
    wf_set_text(arena, body, "status", wf_format(arena, "%d", status));
    wf_respond_json(request, status, body);
}

/* Answers with all of a file, whose descriptor it takes. */
static int send_file(const wf_api_call *call, int *fd, wf_error *err)
{
    struct stat info;
    if (fstat(*fd, &info) < 0)
        return wf_fail_errno(err, "read the answer");
    return wf_respond_file(call->request, HTTP_OK, wf_text_at(call->answer, "type"), wf_take_fd(fd), 0,
                           (uint64_t)info.st_size);
}

static int send_git_output(const wf_api_call *call, wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    WF_TRY(wf_open_nameless_file(&fd, call->job->config->record.folder, err));
    WF_TRY(wf_api_git_to_file(fd, call, wf_value_get(call->answer, "git"), err));
    return send_file(call, &fd, err);
}

static int send_asset(const wf_api_call *call, wf_error *err)
{
    const char *digest = wf_text_at(call->answer, "asset");
    if (!wf_is_sha256(digest)) /* the event may be a bundle's */
        return wf_fail(err, WF_EDAMAGED, "the asset's digest is not valid");
    const char *path = wf_path_join(call->request->arena, in_run_folder(call, WF_ASSETS_FOLDER), digest);
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return wf_fail_errno(err, "read the asset");
    return send_file(call, &fd, err);
}

static int send_to_artifact(const wf_api_call *call, wf_error *err)
{
    const char *url;
    WF_TRY(wf_artifact_download_url(&url, call->request, wf_value_get(call->answer, "artifact"), err));
    wf_set_response_header(call->request, "Location", url);
    return wf_respond(call->request, HTTP_FOUND, NULL, wf_span_of(""));
}

static int send_json(const wf_api_call *call, int status)
{
    wf_incoming *request = call->request;
    const char *json = wf_json_text(request->arena, wf_value_get(call->answer, "json"), 0);
    if (wf_find(call->answer, "links"))
        wf_set_response_header(request, "Link",
                               wf_api_localise_links(call, wf_text_at(call->answer, "links")));
    return wf_respond(request, status, "application/json; charset=utf-8",
                      wf_api_localise_json(call, wf_span_of(json)));
}

/* Forwards the request. If it is a write that GitHub accepts, Lua is asked again, to list it as sent. */
static int forward(wf_api_call *call, wf_error *err)
{
    int status = 0;
    WF_TRY(wf_api_forward(&status, call, err));
    if (!wf_flag_at(call->answer, "is_write") || !wf_http_is_success(status))
        return WF_OK;
    wf_set(call->request->arena, call->question, "was_sent", wf_bool(true));
    if (ask(call, err) < 0)
        wf_job_warn(call->job, "a write was sent to GitHub, but cannot be listed: %s", err->message);
    return WF_OK;
}

static int send_answer(wf_api_call *call, wf_error *err)
{
    const wf_value *answer = call->answer;
    int status = (int)wf_number_at(answer, "status");
    if (wf_find(answer, "forward"))
        return forward(call, err);
    if (wf_find(answer, "unserved"))
        return wf_github_refuse_unserved(call->request);
    if (wf_find(answer, "message"))
        return wf_refuse(call->request, status, "%s", wf_text_at(answer, "message"));
    if (wf_find(answer, "json"))
        return send_json(call, status);
    if (wf_find(answer, "git"))
        return send_git_output(call, err);
    if (wf_find(answer, "asset"))
        return send_asset(call, err);
    if (wf_find(answer, "artifact"))
        return send_to_artifact(call, err);
    return wf_respond(call->request, status, wf_get_text(answer, "type"),
                      wf_value_span(wf_value_get(answer, "text")));
}

/* Reading the request. */

static int answer_request(wf_incoming *request, wf_error *err)
{
    WF_TRY(wf_arena_check(request->arena, err));
    WF_TRY(ask(request->state, err));
    return send_answer(request->state, err);
}

static int on_body(wf_incoming *request, wf_error *err)
{
    wf_api_call *call = request->state;
    const wf_value *body = NULL;
    if (!wf_trim(request->body).len || wf_streq(call->path, "/markdown/raw"))
        return answer_request(request, err);
    if (wf_json_parse_more(&body, request->arena, request->body, WF_JSON_EXACT_KEYS,
                           WF_MAX_VALUES - MAX_BODY_VALUES, err) < 0)
        return wf_wrap(err, "Problems parsing JSON (of at most %d values)", MAX_BODY_VALUES);
    wf_set(request->arena, call->question, "body", body);
    return answer_request(request, err);
}

static int write_upload(wf_incoming *request, wf_span bytes, wf_error *err)
{
    wf_api_call *call = request->state;
    wf_http_sink sink = wf_hashed_file_sink(&call->upload, false);
    return sink.write(sink.user, bytes, err);
}

static int on_upload(wf_incoming *request, wf_error *err)
{
    wf_api_call *call = request->state;
    wf_arena *arena = request->arena;
    wf_value *upload = wf_map(arena);
    wf_set_number(arena, upload, "size", (double)call->upload.size);
    wf_set_text(arena, upload, "sha256", wf_strdup(arena, wf_hashed_file_digest(&call->upload).hex));
    wf_set_text(arena, upload, "content_type", wf_get_text(request->headers, "content-type"));
    wf_set(arena, call->question, "upload", upload);
    return answer_request(request, err);
}

static int read_body(wf_api_call *call, wf_error *err)
{
    wf_incoming *request = call->request;
    if (!wf_streq(request->method, "POST") || !strstr(call->path, "/releases/") ||
        !wf_ends_with(call->path, "/assets"))
        return wf_read_body(request, MAX_BODY, on_body);
    WF_TRY(wf_open_draft_file(&call->upload.fd, &call->draft, request->arena,
                              call->job->config->record.folder, err));
    WF_TRY(wf_hashed_file_start(&call->upload, call->upload.fd, request->stop, err));
    return wf_stream_body(request, MAX_ASSET, write_upload, on_upload);
}

static int read_path(wf_api_call *call, wf_error *err)
{
    const wf_incoming *request = call->request;
    if (wf_streq(request->path, WF_GRAPHQL_PATH)) {
        call->path = "/graphql";
        return WF_OK;
    }
    if (!wf_starts_with(request->target, WF_API_PATH) || !strchr("/?", request->target[strlen(WF_API_PATH)]))
        return wf_fail(err, WF_EINVAL, "the address is not one of the API's");
    if (!wf_is_plain_target(request->target, request->path))
        return wf_fail(err, WF_EINVAL, "the address has a NUL, a '#', or '.' or '..' as a part of its path");
    call->path = request->path + strlen(WF_API_PATH);
    return WF_OK;
}

/* Says why a write would be held even under --publish; NULL if it may be sent. */
static const char *why_never_sent(const wf_api_call *call)
{
    if (call->job->config->net.offline)
        return "the run is --offline";
    if (!call->token)
        return "it came without a real token";
    return NULL;
}

static wf_value *describe_request(const wf_api_call *call, wf_credential credential)
{
    const wf_incoming *request = call->request;
    wf_arena *arena = request->arena;
    wf_value *question = wf_map(arena);
    wf_set_text(arena, question, "method", is_read(request) ? "GET" : request->method);
    wf_set_text(arena, question, "path", call->path);
    wf_set(arena, question, "query", request->query);
    wf_set_text(arena, question, "accept", wf_text_at(request->headers, "accept"));
    wf_set(arena, question, "has_real_token", wf_bool(call->token != NULL));
    /* Any user of this machine can reach the server of a job on the host. */
    wf_set(arena, question, "is_stranger",
           wf_bool(credential == WF_NO_CREDENTIAL && wf_job_is_trusted(call->job)));
    if (call->job->config->publish) {
        wf_set(arena, question, "publishes", wf_bool(!why_never_sent(call)));
        wf_set_text(arena, question, "reason", why_never_sent(call));
    }
    return question;
}

static void release_call(wf_incoming *request)
{
    wf_api_call *call = request->state;
    wf_close(&call->upload.fd);
    if (call->draft)
        unlink(call->draft);
}

int wf_api_handle(wf_incoming *request, wf_error *err)
{
    wf_api_call *call = WF_NEW(request->arena, wf_api_call);
    if (!call)
        return wf_fail_memory(err);
    *call = (wf_api_call){.request = request, .job = request->user, .upload.fd = -1};
    request->state = call;
    request->release = release_call;
    request->format_refusal = format_refusal;

    const char *token;
    wf_credential credential = wf_github_credential(request, &token);
    if (credential == WF_UNKNOWN_TOKEN || credential == WF_RUNTIME_TOKEN)
        return wf_refuse(request, HTTP_UNAUTHORIZED,
                         "Bad credentials: the token is neither github.token nor one of this job's secrets");
    if (credential == WF_NO_CREDENTIAL && !is_read(request))
        return wf_refuse(request, HTTP_UNAUTHORIZED, "Requires authentication: send github.token");
    if (credential == WF_JOBS_SECRET && !wf_holds_placeholder(token))
        call->token = token;
    WF_TRY(read_path(call, err));
    call->question = describe_request(call, credential);
    if (is_read(request))
        return answer_request(request, err);
    return read_body(call, err);
}

void wf_api_close(wf_job_run *job)
{
    wf_job_api *api = &job->github.api;
    if (api->script)
        job->config->scripting->close(api->script);
    if (api->journal.folder)
        wf_journal_close(&api->journal);
    *api = WF_JOB_API_INIT;
}

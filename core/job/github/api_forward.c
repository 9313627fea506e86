/* Passes a request on to the real API. Redirects go back to the caller, so no other host is ever asked. */
#include "base/json.h"
#include "job/github/api_addresses.h"
#include "job/internal.h"
#include "model/secrets.h"
#include "net/url.h"
#include "store/stored_run.h"

#include <unistd.h>

/* Gives one of the real server's addresses from the run's `github` context. */
static const char *run_address(const wf_job_run *job, const char *key)
{
    return wf_text_at(wf_value_get(job->cell->contexts, "github"), key);
}

/* Gives the address below which GitHub takes the assets of releases. */
static const char *uploads_url(wf_arena *arena, const wf_job_run *job)
{
    if (wf_streq(run_address(job, "api_url"), "https://api.github.com"))
        return "https://uploads.github.com";
    return wf_format(arena, "%s/api/uploads", run_address(job, "server_url"));
}

static const char *own_url(wf_arena *arena, const wf_job_run *job)
{
    return wf_format(arena, "%s" WF_API_PATH, job->github.url);
}

wf_span wf_api_localise_json(const wf_api_call *call, wf_span json)
{
    wf_arena *arena = call->request->arena;
    const char *own = own_url(arena, call->job);
    json = wf_rebase_json(arena, json, run_address(call->job, "api_url"), own);
    return wf_rebase_json(arena, json, uploads_url(arena, call->job), own);
}

const char *wf_api_localise_links(const wf_api_call *call, const char *links)
{
    wf_arena *arena = call->request->arena;
    return wf_rebase_links(arena, links, run_address(call->job, "api_url"), own_url(arena, call->job));
}

/* Gives a job's outputs, with `to` in place of `from` at the start of each. */
static const wf_value *rebase_outputs(wf_arena *arena, const wf_value *outputs, const char *from,
                                      const char *to)
{
    wf_value *rebased = wf_object_clone(arena, outputs);
    WF_EACH(output, outputs) {
        const char *text = wf_value_text(output->value);
        if (wf_starts_with(text, from) && text[strlen(from)] == '/')
            wf_set_text(arena, rebased, output->key, wf_format(arena, "%s%s", to, text + strlen(from)));
    }
    return rebased;
}

const wf_value *wf_api_export_outputs(wf_arena *arena, const wf_job_run *job, const wf_value *outputs)
{
    return rebase_outputs(arena, outputs, own_url(arena, job), run_address(job, "api_url"));
}

const wf_value *wf_api_localise_needs(wf_arena *arena, const wf_job_run *job)
{
    wf_value *needs = wf_object_clone(arena, wf_value_get(job->cell->contexts, "needs"));
    WF_EACH(need, needs) {
        const wf_value *outputs = wf_value_get(need->value, "outputs");
        if (!wf_value_count(outputs))
            continue;
        wf_value *local = wf_object_clone(arena, need->value);
        wf_set(arena, local, "outputs",
               rebase_outputs(arena, outputs, run_address(job, "api_url"), own_url(arena, job)));
        wf_set(arena, needs, need->key, local);
    }
    return needs;
}

const wf_value *wf_api_localise_event(wf_arena *arena, const wf_job_run *job)
{
    const char *own = own_url(arena, job);
    const char *uploads = uploads_url(arena, job);
    wf_value *event = wf_object_clone(arena, wf_dig(job->cell->contexts, "github.event"));
    WF_EACH(part, event) {
        if (wf_word_in(part->key, "inputs client_payload")) /* these are the user's own text */
            continue;
        const wf_value *local = wf_rebase_value(arena, part->value, run_address(job, "api_url"), own);
        wf_set(arena, event, part->key, wf_rebase_value(arena, local, uploads, own));
    }
    return event;
}

static const char *real_url(const wf_api_call *call)
{
    if (wf_streq(call->path, "/graphql"))
        return run_address(call->job, "graphql_url");
    const char *base =
        call->draft ? uploads_url(call->request->arena, call->job) : run_address(call->job, "api_url");
    return wf_format(call->request->arena, "%s%s", base, call->request->target + strlen(WF_API_PATH));
}

/* Fails if the run is a bundle's, unless the URL is on GitHub or on the server in the user's settings.
 * Whoever made the bundle chose its addresses, and must not reach this machine's loopback through them. */
static int check_server(const wf_api_call *call, const char *url, wf_error *err)
{
    wf_arena *arena = call->request->arena;
    const wf_run_config *config = call->job->config;
    const char *path = wf_path_join(arena, config->record.folder, WF_IMPORTED);
    if (wf_starts_with(url, "https://api.github.com/") ||
        wf_starts_with(url, "https://uploads.github.com/") ||
        wf_starts_with(url, wf_path_join(arena, config->github_server, "api/")) || !wf_exists(path))
        return WF_OK;
    const wf_value *imported;
    WF_TRY(wf_json_load(&imported, arena, path, err));
    if (!wf_streq(wf_text_at(imported, "from"), "bundle"))
        return WF_OK;
    return wf_fail(err, WF_EUNREACHABLE,
                   "the bundle's server %s is not asked, unless the setting github-server names it",
                   wf_url_server(arena, url));
}

static const wf_value *headers_to_send(const wf_api_call *call)
{
    const wf_incoming *request = call->request;
    wf_value *headers = wf_pick(request->arena, request->headers,
                                "accept content-type if-modified-since if-none-match range time-zone "
                                "user-agent x-github-api-version");
    if (call->token)
        wf_set(request->arena, headers, "authorization", wf_value_get(request->headers, "authorization"));
    return headers;
}

static bool holds_our_token(const wf_api_call *call, const char *text)
{
    return wf_holds_placeholder(text) || strstr(text, call->job->github.runtime_token);
}

static bool would_send_our_token(const wf_api_call *call, const wf_value *headers)
{
    WF_EACH(header, headers) {
        if (holds_our_token(call, wf_value_text(header->value)))
            return true;
    }
    return holds_our_token(call, call->request->target) || holds_our_token(call, call->request->body.ptr);
}

static void pass_headers_back(const wf_api_call *call, const wf_value *headers)
{
    static const char kept[] =
        "accept-ranges content-disposition content-range etag last-modified retry-after "
        "x-accepted-github-permissions x-accepted-oauth-scopes x-github-media-type "
        "x-github-request-id x-oauth-scopes x-poll-interval";
    WF_EACH(header, headers) {
        const char *text = wf_value_text(header->value);
        if (wf_word_in(header->key, "link location"))
            wf_set_response_header(call->request, header->key, wf_api_localise_links(call, text));
        else if (wf_word_in(header->key, kept) || wf_starts_with(header->key, "x-ratelimit-"))
            wf_set_response_header(call->request, header->key, text);
    }
}

static int write_to_spool(void *fd, wf_span bytes, wf_error *err)
{
    if (wf_write_all(*(int *)fd, bytes.ptr, bytes.len) < 0)
        return wf_fail_errno(err, "store the answer");
    return WF_OK;
}

/* Answers with the body in `spool`, and may take that descriptor. */
static int pass_body_back(const wf_api_call *call, const wf_http_response *response, int *spool,
                          wf_error *err)
{
    enum { MAX_LOCALISED = 8 << 20 };
    const char *type = wf_get_text(response->headers, "content-type");
    off_t size = lseek(*spool, 0, SEEK_END);
    if (size < 0 || lseek(*spool, 0, SEEK_SET) < 0)
        return wf_fail_errno(err, "read the answer");
    if (!type || !wf_starts_with(type, "application/json") || size > MAX_LOCALISED)
        return wf_respond_file(call->request, response->status, type, wf_take_fd(spool), 0, (uint64_t)size);
    WF_AUTO_BUF wf_buf json = {0};
    if (wf_read_all(&json, *spool, MAX_LOCALISED) < 0)
        return wf_fail_errno(err, "read the answer");
    wf_span text = wf_value_span(wf_string_from(call->request->arena, &json));
    return wf_respond(call->request, response->status, type, wf_api_localise_json(call, text));
}

int wf_api_forward(int *status, wf_api_call *call, wf_error *err)
{
    wf_incoming *request = call->request;
    if (call->job->config->net.offline)
        return wf_fail(err, WF_EUNREACHABLE, "only the real API could answer this, and the run is --offline");
    WF_AUTO_FD int spool = -1;
    wf_http_sink sink = {.write = write_to_spool, .user = &spool};
    wf_http_request sent = {.net = &call->job->config->net,
                            .stop = request->stop,
                            .method = request->method,
                            .url = real_url(call),
                            .headers = headers_to_send(call),
                            .keeps_redirects = true,
                            .sink = &sink};
    WF_TRY(check_server(call, sent.url, err));
    if (would_send_our_token(call, sent.headers))
        return wf_fail(err, WF_EINVAL,
                       "the request holds a token of wfrun's, so it is not passed on to GitHub");
    if (call->draft)
        sent.body = wf_http_body_file(call->upload.fd, 0, call->upload.size);
    else if (request->body.len)
        sent.body = wf_http_body_text(request->body);
    WF_TRY(wf_arena_check(request->arena, err));
    WF_TRY(wf_open_nameless_file(&spool, call->job->config->record.folder, err));
    wf_http_response response;
    if (wf_http_send(&response, request->arena, &sent, err) < 0)
        return wf_recode(err, WF_EUNREACHABLE);
    *status = response.status;
    pass_headers_back(call, response.headers);
    if (wf_http_is_success(response.status))
        return pass_body_back(call, &response, &spool, err);
    return wf_respond(request, response.status, wf_get_text(response.headers, "content-type"),
                      wf_api_localise_json(call, response.body));
}

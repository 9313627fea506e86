/* ctx:fetch and ctx:http. */
#include "base/json.h"
#include "job/sharing.h"
#include "lua/bind/transfers.h"
#include "lua/workers.h"
#include "net/atomic_copy.h"
#include "net/fetch.h"
#include "net/url.h"

#include <math.h>

enum { MAX_RETRIES = 100, HTTP_RETRIES = 3, BODY_LIMIT = 64 << 20, QUOTED_BYTES = 200 };

/* Gives the call's options. A URL alone will do for them. */
static const wf_value *options_of(wfl_call *call)
{
    if (wf_kind_of(call->args[0]) != WF_STRING)
        return call->args[0];
    wf_value *options = wf_object(call->arena);
    wf_set(call->arena, options, "url", call->args[0]);
    return options;
}

static int read_request(wf_http_request *out, wfl_call *call, const wf_value *options, int usual_retries)
{
    double retries = wf_number_at(options, "retries");
    double stall = wf_number_at(options, "stall-seconds");
    if (!(retries >= 0 && retries <= MAX_RETRIES) || retries != floor(retries))
        return wf_fail(call->err, WF_EINVAL, "'retries' must be a whole number from 0 to %d", MAX_RETRIES);
    if (wf_find(options, "stall-seconds") && !(stall >= 0.001 && stall <= 1e6))
        return wf_fail(call->err, WF_EINVAL, "'stall_seconds' must be a number from 0.001 to 1000000");
    wfl_guard_address(call, wf_text_at(options, "url"),
                      wf_url_shown(call->arena, wf_text_at(options, "url")));
    wf_value *headers = wf_object(call->arena);
    wf_extend(call->arena, headers, wf_value_get(options, "headers"));
    *out = (wf_http_request){.net = wf_step_net(call->arena, call->step),
                             .stop = wf_step_stop(call->step),
                             .url = wf_text_at(options, "url"),
                             .headers = headers,
                             .retries = wf_find(options, "retries") ? (int)retries : usual_retries,
                             .stall_time = (int64_t)(stall * 1000),
                             .messages = wfl_messages(call)};
    return wf_arena_check(call->arena, call->err);
}

static int read_digest(const char **out, wfl_call *call, const wf_value *options)
{
    const char *given = wf_get_text(options, "sha256");
    const char *digest = given ? wf_lower_ascii(call->arena, wf_span_of(given)) : NULL;
    if (digest && !wf_is_sha256(digest))
        return wf_fail(call->err, WF_EINVAL, "'sha256' must be 64 hexadecimal digits, but is '%s'", digest);
    *out = digest;
    return WF_OK;
}

/* Gives the path to fetch to. Without `path`, or in a folder, the file is named as the URL ends. */
static int read_target(const char **out, wfl_call *call, const wf_value *options)
{
    const char *given = wf_text_at(options, "path");
    wf_url url;
    struct stat info;
    WF_TRY(wf_url_parse(&url, call->arena, NULL, wf_text_at(options, "url"), call->err));
    *out = wfl_resolve(call, given);
    if (*given && !wf_ends_with(given, "/") &&
        (wf_fs_stat(wf_step_glob(call->step).fs, *out, true, &info) < 0 || !S_ISDIR(info.st_mode)))
        return WF_OK;
    const char *name = wf_path_name(wf_url_shown(call->arena, url.text));
    if (!*name || wf_word_in(name, ". .."))
        return wf_fail(call->err, WF_EINVAL,
                       "the URL does not end in a file's name, so 'path' must give one");
    *out = wf_path_join(call->arena, *out, name);
    return WF_OK;
}

/* `net` replaces the step's network settings, unless it is NULL. */
static int fetch_through(wfl_call *call, const wf_net *net)
{
    wf_arena *arena = call->arena;
    const wf_value *options = options_of(call);
    wf_glob here = wf_step_glob(call->step);
    wf_atomic_copy copy = {.fs = here.fs,
                           .stop = here.stop,
                           .executable = wf_flag_at(options, "executable"),
                           .keeps_same = wf_warm_download_rewriting(wf_step_warm(call->step)) != NULL};
    wf_http_request request;
    const char *sha256;
    WF_TRY(read_request(&request, call, options, WF_USUAL_RETRIES));
    WF_TRY(read_digest(&sha256, call, options));
    WF_TRY(read_target(&copy.path, call, options));
    if (net)
        request.net = net;
    request.label = wf_format(arena, "fetching %s", wf_path_name(copy.path));

    wf_downloads store = wfl_downloads(call);
    wf_download download;
    wfl_pause(NULL);
    WF_TRY(wf_fetch_url(&download, &store, &request, sha256, call->err));
    WF_AUTO_FD int fd = download.fd;
    WF_TRY(wf_whole_file(&copy.body, fd, call->err));
    WF_TRY(wf_atomic_copy_run(&copy, call->err));

    char size[WF_NUMBER_SIZE];
    wfl_log(call, "fetched %s to %s (%s)", wf_url_shown(arena, request.url),
            wf_path_relative(arena, here.base, copy.path), wf_size_text(size, copy.body.size));
    wf_value *result = wf_object(arena);
    wf_set_text(arena, result, "path", copy.path);
    wf_set_number(arena, result, "size", (double)copy.body.size);
    wf_set_text(arena, result, "sha256", wf_strdup(arena, download.digest.hex));
    call->results[0] = result;
    return WF_OK;
}

static const char *method_of(wfl_call *call, const wf_value *options)
{
    bool has_body = wf_find(options, "body") || wf_find(options, "json");
    if (!wf_find(options, "method"))
        return has_body ? "POST" : "GET";
    WF_AUTO_BUF wf_buf upper = {0};
    wf_fold(&upper, wf_span_of(wf_text_at(options, "method")));
    return wf_buf_keep(&upper, call->arena);
}

static int read_body(wf_http_request *request, wfl_call *call, const wf_value *options)
{
    const wf_value *body = wf_value_get(options, "body");
    const wf_value *json = wf_value_get(options, "json");
    if (body && json)
        return wf_fail(call->err, WF_EINVAL, "'body' and 'json' cannot be used together");
    if (json && !wf_find(request->headers, "content-type"))
        wf_set_text(call->arena, (wf_value *)request->headers, "Content-Type", "application/json");
    if (body)
        request->body = wf_http_body_text(wf_value_span(body));
    else if (json)
        request->body = wf_http_body_text(wf_span_of(wf_json_text(call->arena, json, 0)));
    return wf_arena_check(call->arena, call->err);
}

static const wf_value *describe(wf_arena *arena, const wf_http_response *response)
{
    wf_value *result = wf_object(arena);
    wf_set_number(arena, result, "status", response->status);
    wf_set(arena, result, "headers", response->headers);
    wf_set(arena, result, "body", wf_string_copy(arena, response->body));
    wf_set_text(arena, result, "url", response->url);
    const wf_value *json;
    wf_error ignored;
    if (strstr(wf_text_at(response->headers, "content-type"), "json") &&
        wf_json_parse(&json, arena, response->body, WF_JSON_EXACT_KEYS, &ignored) == WF_OK)
        wf_set(arena, result, "json", json);
    return result;
}

/* Adds the server's own words to an error, unless they are a whole page. */
static int fail_with_body(wfl_call *call, const wf_http_response *response)
{
    wf_span text = wf_trim(response->body);
    wf_error cause = *call->err;
    if (!text.len || *text.ptr == '<')
        return wf_error_code(&cause);
    return wf_fail(call->err, cause.code, "%s: %s", cause.message,
                   wf_excerpt(call->arena, text, QUOTED_BYTES));
}

static int http(wfl_call *call)
{
    const wf_value *options = options_of(call);
    const char *method = method_of(call, options);
    wf_http_request request;
    bool is_idempotent = wf_word_in(method, "GET HEAD PUT DELETE");
    WF_TRY(read_request(&request, call, options, is_idempotent ? HTTP_RETRIES : 0));
    WF_TRY(read_body(&request, call, options));
    request.method = method;
    request.limit = BODY_LIMIT;
    wf_http_response response;
    wfl_pause(NULL);
    WF_TRY(wf_http_send(&response, call->arena, &request, call->err));
    /* Many a server answers a POST with a redirect to its result, so only a page counts against one. */
    bool has_failed = response.status >= 400 || (response.is_diverted && response.is_page);
    if (has_failed && !wfl_is_false(options, "check") && wf_http_check(&response, call->err) < 0)
        return fail_with_body(call, &response);
    call->results[0] = describe(call->arena, &response);
    return WF_OK;
}

static int fetch(wfl_call *call)
{
    return fetch_through(call, NULL);
}

/* As ctx:fetch, with only the user's proxies and certificates. Other runs trust what is stored, so a
 * workflow's variables must not choose who answers. */
static int fetch_as_user(wfl_call *call)
{
    return fetch_through(call, &wf_step_config(call->step)->net);
}

static int is_offline(wfl_call *call)
{
    call->results[0] = wf_bool(wf_session_config(call->invocation->session)->net.offline);
    return WF_OK;
}

/* clang-format off */
#define REQUEST(...) WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_MAPPING, .fields = WF_FIELDS( \
    {"url", &wf_name_schema, WF_REQUIRED}, \
    {"headers", WF_MAPPING_OF(&wf_text_schema)}, \
    {"retries", &wf_number_schema}, \
    {"stall-seconds", &wf_number_schema}, \
    __VA_ARGS__))
/* clang-format on */

static const wf_schema bytes_schema = {.kinds = WF_IS_STRING, .is_binary = true};

const wfl_primitive wfl_net_primitives[] = {
    {"fetch",
     fetch,
     WFL_METHOD,
     {{"options",
       REQUEST({"path", &wf_name_schema}, {"sha256", &wf_name_schema}, {"executable", &wf_bool_schema}),
       WF_REQUIRED}}},
    {"http",
     http,
     WFL_METHOD,
     {{"request",
       REQUEST({"method", &wf_name_schema}, {"body", &bytes_schema}, {"json", &wf_any_schema},
               {"check", &wf_bool_schema}),
       WF_REQUIRED}}},
    {"fetch_as_user",
     fetch_as_user,
     0,
     {{"options", REQUEST({"path", &wf_name_schema}, {"sha256", &wf_name_schema}), WF_REQUIRED}}},
    {"is_offline", is_offline, WFL_ANYWHERE},
    {0},
};

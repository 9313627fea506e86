#include "net/http.h"

#include "base/path.h"
#include "net/exchange.h"
#include "net/libcurl.h"
#include "net/progress.h"
#include "net/url.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    BODY_LIMIT = 16 << 20,
    ERROR_BODY_LIMIT = 64 << 10,
    MOST_REDIRECTS = 20,
    FIRST_DELAY = 500,
    LONGEST_DELAY = 30000,
    LONGEST_RETRY_AFTER = 300000
};

/* A request through all its attempts and redirects. */
typedef struct http_transfer {
    wf_http_request request;
    wf_arena *arena;
    const char *origin;
    wf_http_response response;
    wf_buf body;
    wf_progress progress;
    bool to_sink;          /* the answer that is coming in goes to the sink */
    char opening[64];      /* the start of that answer's body */
    uint64_t held;         /* how many bytes the sink has */
    uint64_t skip;         /* bytes of this answer that the sink has already */
    const char *validator; /* of what the sink holds */
    bool final;            /* another attempt cannot help */
} http_transfer;

/* Gives what If-Range accepts: a strong ETag, or a date. */
static const char *validator_of(const wf_value *headers)
{
    const char *tag = wf_get_text(headers, "etag");
    if (tag && !wf_starts_with(tag, "W/"))
        return tag;
    return wf_get_text(headers, "last-modified");
}

static bool can_resume(const http_transfer *transfer)
{
    return transfer->held && wf_streq(transfer->request.method, "GET") &&
           (transfer->validator || transfer->request.sink->verified) &&
           !wf_find(transfer->request.headers, "range");
}

static int restart(http_transfer *transfer, wf_error *err)
{
    const wf_http_sink *sink = transfer->request.sink;
    transfer->final = !sink->restart;
    if (transfer->final)
        return wf_fail(err, WF_EUNREACHABLE, "the transfer was cut short, and the server cannot resume it");
    transfer->held = 0;
    return sink->restart(sink->user, err);
}

/* Lines up a new answer with what the sink has from earlier ones. */
static int align_with_sink(http_transfer *transfer, const wf_exchange *exchange, wf_error *err)
{
    const char *validator = validator_of(exchange->headers);
    if (exchange->status == 206 && can_resume(transfer)) {
        const char *start = wf_format(transfer->arena, "bytes %" PRIu64 "-", transfer->held);
        if (wf_starts_with(wf_text_at(exchange->headers, "content-range"), start) &&
            (!validator || !transfer->validator || wf_streq(validator, transfer->validator)))
            return WF_OK;
        WF_TRY(restart(transfer, err));
        return wf_fail(err, WF_EUNREACHABLE, "the server did not resume where the transfer had stopped");
    }
    if (!transfer->request.sink->restart &&
        (transfer->request.sink->verified || wf_streq(validator, transfer->validator))) {
        transfer->skip = transfer->held;
        return WF_OK;
    }
    return restart(transfer, err);
}

static int begin_answer(wf_exchange *exchange, wf_error *err)
{
    http_transfer *transfer = exchange->user;
    wf_buf_free(&transfer->body);
    transfer->skip = 0;
    *transfer->opening = '\0';
    transfer->to_sink = transfer->request.sink && wf_http_is_success(exchange->status);
    if (!transfer->to_sink)
        return WF_OK;
    if (transfer->held)
        WF_TRY(align_with_sink(transfer, exchange, err));
    if (!transfer->held)
        transfer->validator = validator_of(exchange->headers);
    uint64_t length = strtoull(wf_text_at(exchange->headers, "content-length"), NULL, 10);
    transfer->progress.total = 0;
    if (length)
        transfer->progress.total = length + transfer->held - transfer->skip;
    return WF_OK;
}

static size_t body_limit(const wf_http_request *request)
{
    if (request->sink)
        return ERROR_BODY_LIMIT;
    return request->limit ? request->limit : BODY_LIMIT;
}

static int keep_bytes(http_transfer *transfer, int status, wf_span bytes, wf_error *err)
{
    size_t limit = body_limit(&transfer->request);
    char size[WF_NUMBER_SIZE];
    if (bytes.len > limit - transfer->body.len && wf_http_is_success(status))
        return wf_fail(err, WF_EINVAL, "the response is larger than %s", wf_size_text(size, limit));
    wf_buf_add(&transfer->body, bytes.ptr, WF_MIN(bytes.len, limit - transfer->body.len));
    return wf_buf_check(&transfer->body, err);
}

static int take_bytes(wf_exchange *exchange, wf_span bytes, wf_error *err)
{
    http_transfer *transfer = exchange->user;
    strncat(transfer->opening, bytes.ptr,
            WF_MIN(bytes.len, sizeof transfer->opening - 1 - strlen(transfer->opening)));
    if (!transfer->to_sink)
        return keep_bytes(transfer, exchange->status, bytes, err);
    size_t skipped = (size_t)WF_MIN(transfer->skip, bytes.len);
    transfer->skip -= skipped;
    bytes = (wf_span){bytes.ptr + skipped, bytes.len - skipped};
    WF_TRY(transfer->request.sink->write(transfer->request.sink->user, bytes, err));
    transfer->held += bytes.len;
    wf_progress_note(&transfer->progress, transfer->held);
    return WF_OK;
}

static void note_sent(wf_exchange *exchange, uint64_t bytes)
{
    http_transfer *transfer = exchange->user;
    transfer->progress.total = transfer->request.body.size;
    wf_progress_note(&transfer->progress, bytes);
}

static bool is_for_own_server(const wf_http_request *hop)
{
    const char *own = hop->net->own_server.url;
    return own && wf_starts_with(hop->url, own) && hop->url[strlen(own)] == '/';
}

/* Readies a hop for any server but our own, whose token it must not take along. */
static int leave_own_server(http_transfer *transfer, wf_http_request *hop, wf_error *err)
{
    if (hop->net->offline) {
        transfer->final = true;
        return wf_fail(err, WF_EUNREACHABLE, "no connection is opened under --offline");
    }
    const char *token = hop->net->own_server.token;
    if (!token)
        return WF_OK;
    wf_value *headers = wf_object(transfer->arena);
    WF_EACH(header, hop->headers) {
        if (!strstr(wf_value_text(header->value), token))
            wf_set(transfer->arena, headers, header->key, header->value);
    }
    hop->headers = headers;
    if (wf_streq(hop->user, token) || wf_streq(hop->password, token))
        hop->user = NULL;
    return WF_OK;
}

static int send_hop(http_transfer *transfer, wf_http_request hop, wf_error *err)
{
    bool is_own = is_for_own_server(&hop);
    if (!is_own)
        WF_TRY(leave_own_server(transfer, &hop, err));
    if (can_resume(transfer)) {
        wf_value *headers = wf_object_clone(transfer->arena, hop.headers);
        wf_set_text(transfer->arena, headers, "Range",
                    wf_format(transfer->arena, "bytes=%" PRIu64 "-", transfer->held));
        wf_set_text(transfer->arena, headers, "If-Range", transfer->validator);
        hop.headers = headers;
    }
    wf_exchange exchange = {.request = &hop,
                            .is_for_own_server = is_own,
                            .arena = transfer->arena,
                            .on_headers = begin_answer,
                            .on_body_bytes = take_bytes,
                            .on_sent = note_sent,
                            .user = transfer};
    transfer->response = (wf_http_response){.url = hop.url};
    WF_TRY(wf_exchange_run(&exchange, err));
    transfer->response.status = exchange.status;
    transfer->response.headers = exchange.headers;
    return WF_OK;
}

static bool is_redirect(const http_transfer *transfer)
{
    int status = transfer->response.status;
    bool redirects = (status >= 301 && status <= 303) || status == 307 || status == 308;
    if (transfer->request.aws_region || transfer->request.keeps_redirects)
        return false;
    return redirects && wf_find(transfer->response.headers, "location");
}

static const char *shown_url(wf_arena *arena, const wf_http_request *request, const char *url)
{
    if (request->secret_path)
        return wf_url_server(arena, url);
    return wf_url_shown(arena, url);
}

/* Parses a URL of the request. The parser's own message is replaced where it would quote a secret path. */
static int parse_url(wf_url *out, wf_arena *arena, const wf_http_request *request, const char *base,
                     const char *text, wf_error *err)
{
    int status = wf_url_parse(out, arena, base, text, err);
    if (status != WF_EINVAL || !request->secret_path)
        return status;
    return wf_fail(err, WF_EINVAL, "the address is not a valid http:// or https:// URL");
}

static bool turns_into_get(int status, const char *method)
{
    if (status == 303)
        return !wf_streq(method, "HEAD");
    return status < 303 && wf_streq(method, "POST");
}

/* Changes `hop` into the request that the redirect asks for. */
static int redirect(http_transfer *transfer, wf_http_request *hop, wf_error *err)
{
    wf_url next;
    if (parse_url(&next, transfer->arena, hop, hop->url, wf_text_at(transfer->response.headers, "location"),
                  err) < 0)
        return wf_wrap(err, "cannot follow a redirect");
    if (wf_starts_with(hop->url, "https:") && !wf_starts_with(next.text, "https:"))
        return wf_fail(err, WF_EINVAL, "refusing a redirect from https to %s",
                       shown_url(transfer->arena, hop, next.text));
    hop->url = next.text;
    if (!wf_streq(next.origin, transfer->origin)) {
        hop->headers = NULL;
        hop->user = NULL;
        hop->password = NULL;
        if (hop->secret_body)
            hop->body = (wf_http_body){0};
    }
    if (turns_into_get(transfer->response.status, hop->method)) {
        hop->method = "GET";
        hop->body = (wf_http_body){0};
    }
    return WF_OK;
}

static bool is_page(const http_transfer *transfer)
{
    const char *type = wf_text_at(transfer->response.headers, "content-type");
    const char *text = transfer->opening + strspn(transfer->opening, " \t\r\n");
    return strcasestr(type, "text/html") || strcasestr(text, "<!doctype html") == text ||
           strcasestr(text, "<html") == text;
}

/* Gives the last part of the URL's path, without a slash after it, and with its escapes undone. */
static const char *name_in(wf_arena *arena, const char *url)
{
    const char *shown = wf_url_shown(arena, url);
    size_t length = strlen(shown);
    if (wf_ends_with(shown, "/"))
        length--;
    char *decoded = dl_curl_easy_unescape(NULL, shown, (int)length, NULL);
    const char *name = wf_strdup(arena, wf_path_name(decoded ? decoded : shown));
    dl_curl_free(decoded);
    return name;
}

/* Sets `is_renamed` and `is_diverted` for the answer that `last` got, at the end of one or more redirects. */
static void check_redirects(http_transfer *transfer, const wf_http_request *last)
{
    const wf_http_request *asked = &transfer->request;
    wf_http_response *response = &transfer->response;
    response->is_renamed =
        !wf_streq(name_in(transfer->arena, asked->url), name_in(transfer->arena, last->url));
    if (!wf_http_is_success(response->status))
        return;
    if (!wf_word_in(asked->method, "GET HEAD OPTIONS"))
        response->is_diverted =
            !wf_streq(last->method, asked->method) || (response->is_page && response->status != 201);
    else if (asked->sink && !asked->sink->verified && !strstr(wf_text_at(asked->headers, "accept"), "html"))
        response->is_diverted = response->is_page && response->is_renamed;
}

static int attempt(http_transfer *transfer, wf_error *err)
{
    wf_http_request hop = transfer->request;
    bool was_redirected = false;
    for (int count = 0; count <= MOST_REDIRECTS; count++) {
        WF_TRY(send_hop(transfer, hop, err));
        if (transfer->response.status == 416 && can_resume(transfer)) {
            WF_TRY(restart(transfer, err));
        } else if (is_redirect(transfer)) {
            WF_TRY(redirect(transfer, &hop, err));
            was_redirected = true;
        } else {
            transfer->response.is_page = is_page(transfer);
            if (was_redirected)
                check_redirects(transfer, &hop);
            return WF_OK;
        }
    }
    return wf_fail(err, WF_EINVAL, "more than %d redirects", MOST_REDIRECTS);
}

/* Gives a delay that doubles each time, with some scatter so that parallel jobs do not come back together.
 * Retry-After can lengthen it. */
static int64_t delay_before_retry(const http_transfer *transfer, int retries_made)
{
    int64_t delay = WF_MIN((int64_t)FIRST_DELAY << WF_MIN(retries_made, 10), LONGEST_DELAY);
    delay += wf_now() % (delay / 4);
    const char *asked = wf_get_text(transfer->response.headers, "retry-after");
    if (!asked)
        return delay;
    uint64_t seconds;
    if (wf_parse_digits(wf_span_of(asked), 10, &seconds))
        return WF_MAX(delay, (int64_t)WF_MIN(seconds, INT32_MAX) * 1000);
    int64_t until_date = (int64_t)dl_curl_getdate(asked, NULL) * 1000 - wf_wall_time();
    return WF_MAX(delay, until_date);
}

/* Whether another attempt may help after one that ended with `status`. */
static bool is_worth_retrying(const http_transfer *transfer, int status)
{
    if (status < 0)
        return status == WF_EUNREACHABLE && !transfer->final;
    int answer = transfer->response.status;
    return wf_http_is_transient(answer) && answer != transfer->request.final_status;
}

static int send_with_retries(http_transfer *transfer, const char *shown, wf_error *err)
{
    for (int retries_made = 0;; retries_made++) {
        int status = attempt(transfer, err);
        if (!is_worth_retrying(transfer, status) || retries_made >= transfer->request.retries)
            return status;
        int64_t delay = delay_before_retry(transfer, retries_made);
        if (delay > LONGEST_RETRY_AFTER)
            return status;
        const char *cause = err->message;
        if (status >= 0)
            cause = wf_format(transfer->arena, "HTTP %d", transfer->response.status);
        wf_say(&transfer->request.messages, false, "%s: %s; trying again in %.1f s", shown, cause,
               (double)delay / 1000);
        WF_TRY(wf_stop_wait(transfer->request.stop, -1, 0, wf_now() + delay, err));
    }
}

static bool is_token(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!wf_is_letter(*c) && !wf_is_digit(*c) && !strchr("!#$%&'*+-.^_`|~", *c))
            return false;
    return *text;
}

static int check_request(const wf_http_request *request, wf_arena *arena, wf_error *err)
{
    if (!is_token(request->method))
        return wf_fail(err, WF_EINVAL, "'%s' is not an HTTP method", request->method);
    WF_EACH(header, request->headers) {
        if (!header->key || !is_token(header->key))
            return wf_fail(err, WF_EINVAL,
                           "a header's name may hold only letters, digits and the like of '-'");
        wf_span value = wf_value_span(wf_stringify(arena, header->value));
        if (value.len && strcspn(value.ptr, "\r\n") < value.len)
            return wf_fail(err, WF_EINVAL, "the header '%s' holds a line break or a NUL", header->key);
    }
    return WF_OK;
}

int wf_http_send(wf_http_response *out, wf_arena *arena, const wf_http_request *request, wf_error *err)
{
    wf_url url;
    WF_TRY(parse_url(&url, arena, request, NULL, request->url, err));
    wf_http_pool pool = {0};
    http_transfer transfer = {.request = *request,
                              .arena = arena,
                              .origin = url.origin,
                              .progress = {.messages = request->messages, .label = request->label}};
    if (request->sink)
        transfer.held = request->sink->held;
    transfer.request.url = url.text;
    if (!request->method)
        transfer.request.method = "GET";
    if (!request->pool)
        transfer.request.pool = &pool;
    if (!request->user && !wf_find(request->headers, "authorization")) {
        transfer.request.user = url.user;
        transfer.request.password = url.password;
    }

    const char *shown = shown_url(arena, request, url.text);
    int status = check_request(&transfer.request, arena, err);
    if (status == WF_OK)
        status = send_with_retries(&transfer, shown, err);
    transfer.response.body =
        (wf_span){wf_strndup(arena, wf_buf_text(&transfer.body), transfer.body.len), transfer.body.len};
    wf_buf_free(&transfer.body);
    wf_http_pool_free(&pool);
    if (status < 0)
        return wf_wrap(err, "%s", shown);
    if (request->secret_path)
        transfer.response.url = wf_url_server(arena, transfer.response.url);
    WF_TRY(wf_arena_check(arena, err));
    *out = transfer.response;
    return WF_OK;
}

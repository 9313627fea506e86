#include "net/http.h"

#include "base/path.h"
#include "net/exchange.h"
#include "net/progress.h"
#include "net/url.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BODY_LIMIT = 16 << 20,
    ERROR_BODY_LIMIT = 64 << 10,
    MOST_REDIRECTS = 20,
    FIRST_DELAY = 500,
    LONGEST_DELAY = 30000,
    LONGEST_RETRY_AFTER = 300000
};

/* A request through all its attempts and redirects. */
typedef struct transfer {
    wf_http_request request;
    wf_arena *arena;
    const char *origin;
    wf_http_response response;
    wf_buf body;
    wf_progress progress;
    bool to_sink;          /* the answer that is coming in */
    char opening[64];      /* of that answer's body */
    uint64_t held;         /* by the sink */
    uint64_t skip;         /* bytes of this answer that the sink has already */
    const char *validator; /* of what the sink holds */
    bool final;            /* another attempt cannot help */
} transfer;

static int read_text(const wf_http_body *body, uint64_t at, char *out, size_t count, wf_error *err)
{
    (void)err;
    memcpy(out, (const char *)body->user + at, count);
    return WF_OK;
}

static int read_file(const wf_http_body *body, uint64_t at, char *out, size_t count, wf_error *err)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = pread(body->fd, out + done, count - done, (off_t)(body->start + at + done));
        if (got == 0)
            return wf_fail(err, WF_ESYSTEM, "the file shrank while it was being sent");
        if (got < 0 && errno != EINTR)
            return wf_fail_errno(err, "read the file to send");
        done += (size_t)WF_MAX(got, 0);
    }
    return WF_OK;
}

wf_http_body wf_http_body_text(wf_span text)
{
    return (wf_http_body){.size = text.len, .read = read_text, .user = text.ptr};
}

wf_http_body wf_http_body_file(int fd, uint64_t start, uint64_t size)
{
    return (wf_http_body){.size = size, .read = read_file, .fd = fd, .start = start};
}

static bool is_success(int status)
{
    return status >= 200 && status < 300;
}

static bool is_passing(int status)
{
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

/* What If-Range accepts: a strong ETag, or a date. */
static const char *validator_of(const wf_value *headers)
{
    const char *tag = wf_get_text(headers, "etag");
    return tag && !wf_starts_with(tag, "W/") ? tag : wf_get_text(headers, "last-modified");
}

static bool can_resume(const transfer *t)
{
    return t->held && wf_streq(t->request.method, "GET") && (t->validator || t->request.sink->verified) &&
           !wf_find(t->request.headers, "range");
}

static int restart(transfer *t, wf_error *err)
{
    const wf_http_sink *sink = t->request.sink;
    t->final = !sink->restart;
    if (t->final)
        return wf_fail(err, WF_EUNREACHABLE, "the transfer was cut short, and the server cannot resume it");
    t->held = 0;
    return sink->restart(sink->user, err);
}

/* Lines up a new answer with what the sink has from earlier ones. */
static int join(transfer *t, const wf_exchange *exchange, wf_error *err)
{
    const char *validator = validator_of(exchange->headers);
    if (exchange->status == 206 && can_resume(t)) {
        const char *start = wf_format(t->arena, "bytes %" PRIu64 "-", t->held);
        if (wf_starts_with(wf_text_at(exchange->headers, "content-range"), start) &&
            (!validator || !t->validator || wf_streq(validator, t->validator)))
            return WF_OK;
        WF_TRY(restart(t, err));
        return wf_fail(err, WF_EUNREACHABLE, "the server did not resume where the transfer had stopped");
    }
    if (!t->request.sink->restart && (t->request.sink->verified || wf_streq(validator, t->validator))) {
        t->skip = t->held;
        return WF_OK;
    }
    return restart(t, err);
}

static int begin_answer(wf_exchange *exchange, wf_error *err)
{
    transfer *t = exchange->user;
    wf_buf_free(&t->body);
    t->skip = 0;
    *t->opening = '\0';
    t->to_sink = t->request.sink && is_success(exchange->status);
    if (!t->to_sink)
        return WF_OK;
    if (t->held)
        WF_TRY(join(t, exchange, err));
    if (!t->held)
        t->validator = validator_of(exchange->headers);
    uint64_t length = strtoull(wf_text_at(exchange->headers, "content-length"), NULL, 10);
    t->progress.total = length ? length + t->held - t->skip : 0;
    return WF_OK;
}

static int keep_bytes(transfer *t, int status, wf_span bytes, wf_error *err)
{
    size_t limit = t->request.sink ? ERROR_BODY_LIMIT : t->request.limit ? t->request.limit : BODY_LIMIT;
    char size[WF_NUMBER_SIZE];
    if (bytes.len > limit - t->body.len && is_success(status))
        return wf_fail(err, WF_EINVAL, "the response is larger than %s", wf_size_text(size, limit));
    wf_buf_add(&t->body, bytes.ptr, WF_MIN(bytes.len, limit - t->body.len));
    return wf_buf_check(&t->body, err);
}

static int take_bytes(wf_exchange *exchange, wf_span bytes, wf_error *err)
{
    transfer *t = exchange->user;
    strncat(t->opening, bytes.ptr, WF_MIN(bytes.len, sizeof t->opening - 1 - strlen(t->opening)));
    if (!t->to_sink)
        return keep_bytes(t, exchange->status, bytes, err);
    size_t skipped = (size_t)WF_MIN(t->skip, bytes.len);
    t->skip -= skipped;
    bytes = (wf_span){bytes.ptr + skipped, bytes.len - skipped};
    WF_TRY(t->request.sink->write(t->request.sink->user, bytes, err));
    t->held += bytes.len;
    wf_progress_note(&t->progress, t->held);
    return WF_OK;
}

static void note_sent(wf_exchange *exchange, uint64_t bytes)
{
    transfer *t = exchange->user;
    t->progress.total = t->request.body.size;
    wf_progress_note(&t->progress, bytes);
}

static int ask(transfer *t, wf_http_request hop, wf_error *err)
{
    if (can_resume(t)) {
        wf_value *headers = wf_object_clone(t->arena, hop.headers);
        wf_set_text(t->arena, headers, "Range", wf_format(t->arena, "bytes=%" PRIu64 "-", t->held));
        wf_set_text(t->arena, headers, "If-Range", t->validator);
        hop.headers = headers;
    }
    wf_exchange exchange = {&hop, t->arena, begin_answer, take_bytes, note_sent, t};
    t->response = (wf_http_response){.url = hop.url};
    WF_TRY(wf_exchange_run(&exchange, err));
    t->response.status = exchange.status;
    t->response.headers = exchange.headers;
    return WF_OK;
}

static bool is_redirect(const transfer *t)
{
    int status = t->response.status;
    return ((status >= 301 && status <= 303) || status == 307 || status == 308) &&
           wf_find(t->response.headers, "location") && !t->request.aws_region;
}

static const char *show(wf_arena *arena, const wf_http_request *request, const char *url)
{
    return (request->secret_path ? wf_url_server : wf_url_shown)(arena, url);
}

/* The parser's own message would quote a secret path. */
static int parse(wf_url *out, wf_arena *arena, const wf_http_request *request, const char *base,
                 const char *text, wf_error *err)
{
    int status = wf_url_parse(out, arena, base, text, err);
    if (status != WF_EINVAL || !request->secret_path)
        return status;
    return wf_fail(err, WF_EINVAL, "the address is not a valid http:// or https:// URL");
}

static int redirect(transfer *t, wf_http_request *hop, wf_error *err)
{
    wf_url next;
    if (parse(&next, t->arena, hop, hop->url, wf_text_at(t->response.headers, "location"), err) < 0)
        return wf_wrap(err, "cannot follow a redirect");
    if (wf_starts_with(hop->url, "https:") && !wf_starts_with(next.text, "https:"))
        return wf_fail(err, WF_EINVAL, "refusing a redirect from https to %s",
                       show(t->arena, hop, next.text));
    hop->url = next.text;
    if (!wf_streq(next.origin, t->origin)) {
        hop->headers = NULL;
        hop->user = hop->password = NULL;
        if (hop->secret_body)
            hop->body = (wf_http_body){0};
    }
    int status = t->response.status;
    if (status == 303 ? !wf_streq(hop->method, "HEAD") : status < 303 && wf_streq(hop->method, "POST")) {
        hop->method = "GET";
        hop->body = (wf_http_body){0};
    }
    return WF_OK;
}

static bool is_page(const transfer *t)
{
    const char *type = wf_text_at(t->response.headers, "content-type");
    const char *text = t->opening + strspn(t->opening, " \t\r\n");
    return strcasestr(type, "text/html") || strcasestr(text, "<!doctype html") == text ||
           strcasestr(text, "<html") == text;
}

/* The last part of the URL's path, without a slash after it, and with its escapes undone. */
static const char *name_in(wf_arena *arena, const char *url)
{
    const char *shown = wf_url_shown(arena, url);
    size_t length = strlen(shown) - wf_ends_with(shown, "/");
    char *decoded = curl_easy_unescape(NULL, shown, (int)length, NULL);
    const char *name = wf_strdup(arena, wf_path_name(decoded ? decoded : shown));
    curl_free(decoded);
    return name;
}

/* Judges the answer that `last` got, at the end of one or more redirects. */
static void judge_redirects(transfer *t, const wf_http_request *last)
{
    const wf_http_request *asked = &t->request;
    wf_http_response *response = &t->response;
    response->is_renamed = !wf_streq(name_in(t->arena, asked->url), name_in(t->arena, last->url));
    if (!is_success(response->status))
        return;
    if (!wf_word_in(asked->method, "GET HEAD OPTIONS"))
        response->is_diverted =
            !wf_streq(last->method, asked->method) || (response->is_page && response->status != 201);
    else if (asked->sink && !asked->sink->verified && !strstr(wf_text_at(asked->headers, "accept"), "html"))
        response->is_diverted = response->is_page && response->is_renamed;
}

static int attempt(transfer *t, wf_error *err)
{
    wf_http_request hop = t->request;
    bool was_redirected = false;
    for (int count = 0; count <= MOST_REDIRECTS; count++) {
        WF_TRY(ask(t, hop, err));
        if (t->response.status == 416 && can_resume(t)) {
            WF_TRY(restart(t, err));
        } else if (is_redirect(t)) {
            WF_TRY(redirect(t, &hop, err));
            was_redirected = true;
        } else {
            t->response.is_page = is_page(t);
            if (was_redirected)
                judge_redirects(t, &hop);
            return WF_OK;
        }
    }
    return wf_fail(err, WF_EINVAL, "more than %d redirects", MOST_REDIRECTS);
}

/* Doubles each time, with some scatter so that parallel jobs do not come back together. */
static int64_t delay_before_retry(const transfer *t, int retries_made)
{
    int64_t delay = WF_MIN((int64_t)FIRST_DELAY << WF_MIN(retries_made, 10), LONGEST_DELAY);
    delay += wf_now() % (delay / 4);
    const char *asked = wf_get_text(t->response.headers, "retry-after");
    uint64_t seconds;
    if (asked && wf_parse_digits(wf_span_of(asked), 10, &seconds))
        return WF_MAX(delay, (int64_t)WF_MIN(seconds, INT32_MAX) * 1000);
    int64_t until_date = asked ? (int64_t)curl_getdate(asked, NULL) * 1000 - wf_wall_time() : 0;
    return WF_MAX(delay, until_date);
}

static int persist(transfer *t, const char *shown, wf_error *err)
{
    for (int retries_made = 0;; retries_made++) {
        int status = attempt(t, err);
        bool passing = status < 0 ? status == WF_EUNREACHABLE && !t->final : is_passing(t->response.status);
        int64_t delay = delay_before_retry(t, retries_made);
        if (status == WF_OK && t->response.status == t->request.final_status)
            return status;
        if (!passing || retries_made >= t->request.retries || delay > LONGEST_RETRY_AFTER)
            return status;
        wf_say(&t->request.messages, false, "%s: %s; trying again in %.1f s", shown,
               status < 0 ? err->message : wf_format(t->arena, "HTTP %d", t->response.status),
               (double)delay / 1000);
        WF_TRY(wf_stop_wait(t->request.stop, -1, 0, wf_now() + delay, err));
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
    if (request->net->offline)
        return wf_fail(err, WF_EUNREACHABLE, "no connection is opened under --offline");
    return WF_OK;
}

int wf_http_send(wf_http_response *out, wf_arena *arena, const wf_http_request *request, wf_error *err)
{
    wf_url url;
    WF_TRY(parse(&url, arena, request, NULL, request->url, err));
    wf_http_pool pool = {0};
    transfer t = {*request, arena, url.origin, .progress = {request->messages, request->label},
                  .held = request->sink ? request->sink->held : 0};
    t.request.url = url.text;
    t.request.method = request->method ? request->method : "GET";
    t.request.pool = request->pool ? request->pool : &pool;
    if (!request->user && !wf_find(request->headers, "authorization")) {
        t.request.user = url.user;
        t.request.password = url.password;
    }

    const char *shown = show(arena, request, url.text);
    int status = check_request(&t.request, arena, err);
    if (status == WF_OK)
        status = persist(&t, shown, err);
    t.response.body = (wf_span){wf_strndup(arena, wf_buf_text(&t.body), t.body.len), t.body.len};
    wf_buf_free(&t.body);
    wf_http_pool_free(&pool);
    if (status < 0)
        return wf_wrap(err, "%s", shown);
    if (request->secret_path)
        t.response.url = wf_url_server(arena, t.response.url);
    WF_TRY(wf_arena_check(arena, err));
    *out = t.response;
    return WF_OK;
}

static const char *meaning_of(int status)
{
    switch (status) {
    case 401:
        return " (credentials are missing or wrong)";
    case 403:
        return " (forbidden)";
    case 404:
        return " (not found)";
    case 429:
        return " (too many requests)";
    case 507:
        return " (the server's disk is full)";
    default:
        return status >= 500 ? " (a fault of the server)" : "";
    }
}

int wf_http_check(const wf_http_response *response, wf_error *err)
{
    int status = response->status;
    if (is_success(status) && !response->is_diverted)
        return WF_OK;
    WF_AUTO_ARENA wf_arena arena = {0};
    if (response->is_diverted)
        return wf_fail(err, WF_EINVAL, "the request was redirected to %s, which %s; is that a sign-in page?",
                       wf_url_shown(&arena, response->url),
                       response->is_page ? "answered with a web page" : "was not sent its content");
    int code = status == 404 || status == 410 ? WF_ENOTFOUND
               : is_passing(status)           ? WF_EUNREACHABLE
                                              : WF_EINVAL;
    return wf_fail(err, code, "%s: HTTP %d%s", wf_url_shown(&arena, response->url), status,
                   meaning_of(status));
}

bool wf_http_is_refusal(int status)
{
    return status >= 300 && (status < 502 || status > 504);
}

#include "net/exchange.h"

#include <curl/curl.h>
#include <stdio.h>
#include <sys/socket.h>

enum { CONNECT_TIME = 15000, STALL_TIME = 60000, STOP_CHECK_TIME = 50, MOST_HEADER_BYTES = 1 << 20 };

typedef struct call {
    wf_exchange *exchange;
    CURL *easy;
    struct curl_slist *header_lines;
    char detail[CURL_ERROR_SIZE];
    wf_error *err;
    int status; /* of the callback that ended the transfer */
    bool begun;
    size_t header_bytes;
    uint64_t sent;
    int64_t active_at; /* 0 until there is a connection */
} call;

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

void wf_http_pool_free(wf_http_pool *pool)
{
    if (pool->multi)
        curl_multi_cleanup(pool->multi);
    pool->multi = NULL;
}

static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)user, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static int on_connected(void *user, char *remote, char *local, int remote_port, int local_port)
{
    (void)remote, (void)local, (void)remote_port, (void)local_port;
    ((call *)user)->active_at = wf_now();
    return CURL_PREREQFUNC_OK;
}

static void keep_header(wf_exchange *exchange, wf_span line)
{
    wf_span name;
    if (!memchr(line.ptr, ':', line.len) || !wf_split(&line, ':', &name))
        return;
    char *key = wf_alloc(exchange->arena, name.len + 1, 1);
    if (!key)
        return;
    for (size_t i = 0; i < name.len; i++)
        key[i] = (char)(name.ptr[i] | (wf_is_letter(name.ptr[i]) ? 0x20 : 0));
    line = wf_trim(line);
    const char *value = wf_strndup(exchange->arena, line.len ? line.ptr : "", line.len);
    const char *earlier = wf_get_text(exchange->headers, key);
    wf_set_text(exchange->arena, exchange->headers, key,
                earlier ? wf_format(exchange->arena, "%s, %s", earlier, value) : value);
}

static size_t on_header(char *bytes, size_t size, size_t count, void *user)
{
    call *c = user;
    wf_span line = {bytes, size * count};
    c->active_at = wf_now();
    /* Joining repeats is quadratic, so short lines count as long ones. */
    c->header_bytes += WF_MAX(line.len, 1024);
    if (c->header_bytes > MOST_HEADER_BYTES) {
        c->status = wf_fail(c->err, WF_EINVAL, "the response has too many headers");
        return 0;
    }
    if (line.len > 5 && memcmp(bytes, "HTTP/", 5) == 0)
        c->exchange->headers = wf_object(c->exchange->arena);
    else
        keep_header(c->exchange, line);
    return line.len;
}

static int begin(call *c)
{
    if (c->begun)
        return WF_OK;
    c->begun = true;
    long status = 0;
    curl_easy_getinfo(c->easy, CURLINFO_RESPONSE_CODE, &status);
    c->exchange->status = (int)status;
    return c->exchange->begin(c->exchange, c->err);
}

static size_t on_body(char *bytes, size_t size, size_t count, void *user)
{
    call *c = user;
    c->status = begin(c);
    if (c->status == WF_OK)
        c->status = wf_stop_fail(c->exchange->request->stop, c->err);
    if (c->status == WF_OK)
        c->status = c->exchange->take(c->exchange, (wf_span){bytes, size * count}, c->err);
    c->active_at = wf_now();
    return c->status < 0 ? 0 : size * count;
}

static size_t on_read(char *out, size_t size, size_t count, void *user)
{
    call *c = user;
    const wf_http_body *body = &c->exchange->request->body;
    size_t length = (size_t)WF_MIN(size * count, body->size - c->sent);
    if (length && (c->status = body->read(body, c->sent, out, length, c->err)) < 0)
        return CURL_READFUNC_ABORT;
    c->sent += length;
    c->exchange->sent(c->exchange, c->sent);
    c->active_at = wf_now();
    return length;
}

static int on_seek(void *user, curl_off_t offset, int origin)
{
    ((call *)user)->sent = (uint64_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

/* The first of the space-separated variables that is set, or `otherwise`. */
static const char *variable(const wf_exchange *exchange, const char *names, const char *otherwise)
{
    wf_span rest = wf_span_of(names), name;
    while (wf_split(&rest, ' ', &name)) {
        const char *value =
            wf_text_at(exchange->request->net->env, wf_strndup(exchange->arena, name.ptr, name.len));
        if (*value)
            return value;
    }
    return otherwise;
}

/* An empty proxy or exception list keeps libcurl from reading the process's environment. */
static void set_route(call *c)
{
    const wf_exchange *exchange = c->exchange;
    const char *proxies = wf_starts_with(exchange->request->url, "https:")
                              ? "https_proxy HTTPS_PROXY all_proxy ALL_PROXY"
                              : "http_proxy HTTP_PROXY all_proxy ALL_PROXY";
    curl_easy_setopt(c->easy, CURLOPT_URL, exchange->request->url);
    curl_easy_setopt(c->easy, CURLOPT_PROXY, variable(exchange, proxies, ""));
    curl_easy_setopt(c->easy, CURLOPT_NOPROXY, variable(exchange, "no_proxy NO_PROXY", ""));
    curl_easy_setopt(c->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);

    const char *bundles = exchange->request->aws_region
                              ? "AWS_CA_BUNDLE CURL_CA_BUNDLE SSL_CERT_FILE REQUESTS_CA_BUNDLE"
                              : "CURL_CA_BUNDLE SSL_CERT_FILE REQUESTS_CA_BUNDLE";
    const char *bundle = variable(exchange, bundles, NULL);
    const char *folder = variable(exchange, "SSL_CERT_DIR", NULL);
    if (bundle) {
        curl_easy_setopt(c->easy, CURLOPT_CAINFO, bundle);
        curl_easy_setopt(c->easy, CURLOPT_PROXY_CAINFO, bundle);
    }
    if (folder) {
        curl_easy_setopt(c->easy, CURLOPT_CAPATH, folder);
        curl_easy_setopt(c->easy, CURLOPT_PROXY_CAPATH, folder);
    }
}

static void set_callbacks(call *c)
{
    curl_easy_setopt(c->easy, CURLOPT_ERRORBUFFER, c->detail);
    curl_easy_setopt(c->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(c->easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(c->easy, CURLOPT_PREREQDATA, c);
    curl_easy_setopt(c->easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(c->easy, CURLOPT_HEADERDATA, c);
    curl_easy_setopt(c->easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(c->easy, CURLOPT_WRITEDATA, c);
    curl_easy_setopt(c->easy, CURLOPT_READFUNCTION, on_read);
    curl_easy_setopt(c->easy, CURLOPT_READDATA, c);
    curl_easy_setopt(c->easy, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(c->easy, CURLOPT_SEEKDATA, c);
}

static void set_manners(call *c)
{
    int64_t connect_time = c->exchange->request->connect_time;
    curl_easy_setopt(c->easy, CURLOPT_CONNECTTIMEOUT_MS, (long)(connect_time ? connect_time : CONNECT_TIME));
    curl_easy_setopt(c->easy, CURLOPT_EXPECT_100_TIMEOUT_MS, 300L);
    curl_easy_setopt(c->easy, CURLOPT_USERAGENT, "wfrun/" WF_VERSION);
    curl_easy_setopt(c->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(c->easy, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(c->easy, CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
#if LIBCURL_VERSION_NUM >= 0x075700
    curl_easy_setopt(c->easy, CURLOPT_QUICK_EXIT, 1L); /* a cancellation does not wait for a name lookup */
#endif
}

static void set_request(call *c)
{
    const wf_http_request *request = c->exchange->request;
    if (wf_streq(request->method, "HEAD")) {
        curl_easy_setopt(c->easy, CURLOPT_NOBODY, 1L);
    } else if (request->body.read || wf_word_in(request->method, "POST PUT PATCH")) {
        curl_easy_setopt(c->easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(c->easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body.size);
    }
    curl_easy_setopt(c->easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->user) {
        curl_easy_setopt(c->easy, CURLOPT_USERNAME, request->user);
        curl_easy_setopt(c->easy, CURLOPT_PASSWORD, request->password ? request->password : "");
    }
    if (request->user && request->aws_region)
        curl_easy_setopt(c->easy, CURLOPT_AWS_SIGV4,
                         wf_format(c->exchange->arena, "aws:amz:%s:s3", request->aws_region));
}

static int add_header_line(call *c, const char *line)
{
    struct curl_slist *longer = curl_slist_append(c->header_lines, line);
    if (!longer)
        return wf_fail_memory(c->err);
    c->header_lines = longer;
    return WF_OK;
}

static int set_headers(call *c)
{
    wf_arena *arena = c->exchange->arena;
    WF_EACH(header, c->exchange->request->headers) {
        const char *value = wf_to_text(arena, header->value);
        WF_TRY(add_header_line(c, wf_format(arena, "%s%s%s", header->key, *value ? ": " : ";", value)));
    }
    /* Asking before sending a body pays only for a large one. libcurl would sign this line, yet not send it.
     */
    if (c->exchange->request->body.size < 1 << 20 && !c->exchange->request->aws_region)
        WF_TRY(add_header_line(c, "Expect:"));
    curl_easy_setopt(c->easy, CURLOPT_HTTPHEADER, c->header_lines);
    return WF_OK;
}

static int explain(const call *c, CURLcode code)
{
    const char *detail = *c->detail ? c->detail : curl_easy_strerror(code);
    switch (code) {
    case CURLE_OUT_OF_MEMORY:
        return wf_fail_memory(c->err);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return wf_fail(c->err, WF_EINVAL, "%s (SSL_CERT_FILE names the certificates to trust)", detail);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_BAD_FUNCTION_ARGUMENT:
        return wf_fail(c->err, WF_EINVAL, "%s", curl_easy_strerror(code));
    case CURLE_COULDNT_RESOLVE_PROXY: /* the detail may quote the proxy's URL, password and all */
        return wf_fail(c->err, WF_EUNREACHABLE, "the proxy is unknown, or its address is malformed");
    case CURLE_PARTIAL_FILE:
        return wf_fail(c->err, WF_EUNREACHABLE, "the transfer was cut short: %s", detail);
    default:
        return wf_fail(c->err, WF_EUNREACHABLE, "%s", detail);
    }
}

static int drive(call *c, CURLM *multi)
{
    const wf_http_request *request = c->exchange->request;
    int64_t stall_time = request->stall_time ? request->stall_time : STALL_TIME;
    for (int running = 1;;) {
        WF_TRY(wf_stop_fail(request->stop, c->err));
        CURLMcode code = curl_multi_perform(multi, &running);
        if (code == CURLM_OK && !running)
            break;
        if (c->active_at && wf_now() - c->active_at > stall_time)
            return wf_fail(c->err, WF_EUNREACHABLE, "the transfer stalled: timed out after %g s of silence",
                           (double)stall_time / 1000);
        if (code == CURLM_OK)
            code = curl_multi_poll(multi, NULL, 0, STOP_CHECK_TIME, NULL);
        if (code != CURLM_OK)
            return wf_fail(c->err, WF_ESYSTEM, "%s", curl_multi_strerror(code));
    }
    int left;
    const CURLMsg *message = curl_multi_info_read(multi, &left);
    CURLcode result = message ? message->data.result : CURLE_FAILED_INIT;
    if (c->status < 0)
        return c->status;
    return result == CURLE_OK ? begin(c) : explain(c, result);
}

static int perform(call *c, CURLM *multi)
{
    set_route(c);
    set_callbacks(c);
    set_manners(c);
    set_request(c);
    WF_TRY(set_headers(c));
    WF_TRY(wf_arena_check(c->exchange->arena, c->err));
    if (curl_multi_add_handle(multi, c->easy) != CURLM_OK)
        return wf_fail_memory(c->err);
    int status = drive(c, multi);
    curl_multi_remove_handle(multi, c->easy);
    return status;
}

int wf_exchange_run(wf_exchange *exchange, wf_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);

    wf_http_pool *pool = exchange->request->pool;
    if (!pool->multi)
        pool->multi = curl_multi_init();
    call c = {.exchange = exchange, .easy = curl_easy_init(), .err = err};
    int status = c.easy && pool->multi ? perform(&c, pool->multi) : wf_fail_memory(err);
    curl_easy_cleanup(c.easy);
    curl_slist_free_all(c.header_lines);
    return status;
}

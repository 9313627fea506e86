#include "net/exchange.h"

#include "net/libcurl.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>

enum { CONNECT_TIME = 15000, STALL_TIME = 60000, STOP_CHECK_TIME = 50, MOST_HEADER_BYTES = 1 << 20 };

/* An exchange while libcurl works on it. */
typedef struct easy_call {
    wf_exchange *exchange;
    CURL *easy;
    struct curl_slist *header_lines;
    char detail[CURL_ERROR_SIZE];
    wf_error *err;
    int status; /* of the callback that ended the transfer */
    bool begun;
    size_t header_bytes;
    uint64_t sent;
    int64_t active_at;    /* 0 until there is a connection */
    uint16_t closed_port; /* of the loopback, which the guard has refused; or 0 */
    bool has_socket;
} easy_call;

void wf_http_pool_free(wf_http_pool *pool)
{
    if (pool->multi)
        dl_curl_multi_cleanup(pool->multi);
    pool->multi = NULL;
}

/* Says whether a connection to an address stays on this machine's loopback, and then gives where it arrives.
 */
static bool leads_to_loopback(char text[INET6_ADDRSTRLEN], uint16_t *port, const struct curl_sockaddr *to)
{
    struct sockaddr_in four = {0};
    struct sockaddr_in6 six = {0};
    if (to->family == AF_INET) {
        memcpy(&four, &to->addr, sizeof four);
        *port = ntohs(four.sin_port);
    } else {
        memcpy(&six, (const char *)to + offsetof(struct curl_sockaddr, addr), sizeof six);
        *port = ntohs(six.sin6_port);
        if (!IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
            inet_ntop(AF_INET6, &in6addr_loopback, text, INET6_ADDRSTRLEN);
            return IN6_IS_ADDR_LOOPBACK(&six.sin6_addr) || IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr);
        }
        memcpy(&four.sin_addr, &six.sin6_addr.s6_addr[12], sizeof four.sin_addr);
    }
    if (four.sin_addr.s_addr == htonl(INADDR_ANY))
        four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    inet_ntop(AF_INET, &four.sin_addr, text, INET6_ADDRSTRLEN);
    return ntohl(four.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static bool passes_guard(easy_call *call, const struct curl_sockaddr *to)
{
    const wf_loopback_guard *guard = &call->exchange->request->net->guard;
    char address[INET6_ADDRSTRLEN];
    uint16_t port;
    if (!guard->allows || !leads_to_loopback(address, &port, to) || guard->allows(guard->user, address, port))
        return true;
    call->closed_port = port;
    return false;
}

static curl_socket_t open_socket(void *user, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    easy_call *call = user;
    const wf_exchange *exchange = call->exchange;
    const wf_own_server *own = &exchange->request->net->own_server;
    if (exchange->is_for_own_server)
        return own->open_socket(own->user);
    if (!passes_guard(call, address))
        return CURL_SOCKET_BAD;
    call->has_socket = true;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static int on_connected(void *user, char *remote, char *local, int remote_port, int local_port)
{
    (void)remote;
    (void)local;
    (void)remote_port;
    (void)local_port;
    ((easy_call *)user)->active_at = wf_now();
    return CURL_PREREQFUNC_OK;
}

static void keep_header(wf_exchange *exchange, wf_span line)
{
    wf_span name;
    if (!memchr(line.ptr, ':', line.len) || !wf_split(&line, ':', &name))
        return;
    const char *key = wf_lower_ascii(exchange->arena, name);
    line = wf_trim(line);
    const char *value = wf_strndup(exchange->arena, line.len ? line.ptr : "", line.len);
    const char *earlier = wf_get_text(exchange->headers, key);
    if (earlier)
        value = wf_format(exchange->arena, "%s, %s", earlier, value);
    wf_set_text(exchange->arena, exchange->headers, key, value);
}

static size_t on_header(char *bytes, size_t size, size_t count, void *user)
{
    easy_call *call = user;
    wf_span line = {bytes, size * count};
    call->active_at = wf_now();
    /* Joining repeats is quadratic, so short lines count as long ones. */
    call->header_bytes += WF_MAX(line.len, 1024);
    if (call->header_bytes > MOST_HEADER_BYTES) {
        call->status = wf_fail(call->err, WF_EINVAL, "the response has too many headers");
        return 0;
    }
    if (line.len > 5 && memcmp(bytes, "HTTP/", 5) == 0)
        call->exchange->headers = wf_object(call->exchange->arena);
    else
        keep_header(call->exchange, line);
    return line.len;
}

/* Calls the exchange's on_headers, unless that has been done. */
static int finish_headers(easy_call *call)
{
    if (call->begun)
        return WF_OK;
    call->begun = true;
    long status = 0;
    dl_curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    call->exchange->status = (int)status;
    return call->exchange->on_headers(call->exchange, call->err);
}

static size_t on_body(char *bytes, size_t size, size_t count, void *user)
{
    easy_call *call = user;
    call->status = finish_headers(call);
    if (call->status == WF_OK)
        call->status = wf_stop_fail(call->exchange->request->stop, call->err);
    if (call->status == WF_OK)
        call->status =
            call->exchange->on_body_bytes(call->exchange, (wf_span){bytes, size * count}, call->err);
    call->active_at = wf_now();
    if (call->status < 0)
        return 0;
    return size * count;
}

static size_t on_read(char *out, size_t size, size_t count, void *user)
{
    easy_call *call = user;
    const wf_http_body *body = &call->exchange->request->body;
    size_t length = (size_t)WF_MIN(size * count, body->size - call->sent);
    if (length) {
        call->status = body->read(body, call->sent, out, length, call->err);
        if (call->status < 0)
            return CURL_READFUNC_ABORT;
    }
    call->sent += length;
    call->exchange->on_sent(call->exchange, call->sent);
    call->active_at = wf_now();
    return length;
}

static int on_seek(void *user, curl_off_t offset, int origin)
{
    ((easy_call *)user)->sent = (uint64_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

/* Gives the first of the space-separated variables that is set, or `otherwise`. */
static const char *variable(const wf_exchange *exchange, const char *names, const char *otherwise)
{
    wf_span rest = wf_span_of(names);
    wf_span name;
    while (wf_split(&rest, ' ', &name)) {
        const char *value =
            wf_text_at(exchange->request->net->env, wf_strndup(exchange->arena, name.ptr, name.len));
        if (*value)
            return value;
    }
    return otherwise;
}

/* Sets the URL, the proxy and the certificates. An empty proxy or exception list keeps libcurl from reading
 * the process's environment. */
static void set_route(easy_call *call)
{
    const wf_exchange *exchange = call->exchange;
    const char *proxies = "http_proxy HTTP_PROXY all_proxy ALL_PROXY";
    if (wf_starts_with(exchange->request->url, "https:"))
        proxies = "https_proxy HTTPS_PROXY all_proxy ALL_PROXY";
    if (exchange->is_for_own_server)
        proxies = "";
    dl_curl_easy_setopt(call->easy, CURLOPT_URL, exchange->request->url);
    dl_curl_easy_setopt(call->easy, CURLOPT_PROXY, variable(exchange, proxies, ""));
    dl_curl_easy_setopt(call->easy, CURLOPT_NOPROXY, variable(exchange, "no_proxy NO_PROXY", ""));
    dl_curl_easy_setopt(call->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);

    const char *bundles = "CURL_CA_BUNDLE SSL_CERT_FILE REQUESTS_CA_BUNDLE";
    if (exchange->request->aws_region)
        bundles = "AWS_CA_BUNDLE CURL_CA_BUNDLE SSL_CERT_FILE REQUESTS_CA_BUNDLE";
    const char *bundle = variable(exchange, bundles, NULL);
    const char *folder = variable(exchange, "SSL_CERT_DIR", NULL);
    if (bundle) {
        dl_curl_easy_setopt(call->easy, CURLOPT_CAINFO, bundle);
        dl_curl_easy_setopt(call->easy, CURLOPT_PROXY_CAINFO, bundle);
    }
    if (folder) {
        dl_curl_easy_setopt(call->easy, CURLOPT_CAPATH, folder);
        dl_curl_easy_setopt(call->easy, CURLOPT_PROXY_CAPATH, folder);
    }
}

static void set_callbacks(easy_call *call)
{
    dl_curl_easy_setopt(call->easy, CURLOPT_ERRORBUFFER, call->detail);
    dl_curl_easy_setopt(call->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    dl_curl_easy_setopt(call->easy, CURLOPT_OPENSOCKETDATA, call);
    dl_curl_easy_setopt(call->easy, CURLOPT_PREREQFUNCTION, on_connected);
    dl_curl_easy_setopt(call->easy, CURLOPT_PREREQDATA, call);
    dl_curl_easy_setopt(call->easy, CURLOPT_HEADERFUNCTION, on_header);
    dl_curl_easy_setopt(call->easy, CURLOPT_HEADERDATA, call);
    dl_curl_easy_setopt(call->easy, CURLOPT_WRITEFUNCTION, on_body);
    dl_curl_easy_setopt(call->easy, CURLOPT_WRITEDATA, call);
    dl_curl_easy_setopt(call->easy, CURLOPT_READFUNCTION, on_read);
    dl_curl_easy_setopt(call->easy, CURLOPT_READDATA, call);
    dl_curl_easy_setopt(call->easy, CURLOPT_SEEKFUNCTION, on_seek);
    dl_curl_easy_setopt(call->easy, CURLOPT_SEEKDATA, call);
}

static void set_tuning(easy_call *call)
{
    int64_t connect_time = call->exchange->request->connect_time;
    dl_curl_easy_setopt(call->easy, CURLOPT_CONNECTTIMEOUT_MS,
                        (long)(connect_time ? connect_time : CONNECT_TIME));
    dl_curl_easy_setopt(call->easy, CURLOPT_EXPECT_100_TIMEOUT_MS, 300L);
    dl_curl_easy_setopt(call->easy, CURLOPT_USERAGENT, "wfrun/" WF_VERSION);
    dl_curl_easy_setopt(call->easy, CURLOPT_NOSIGNAL, 1L);
    dl_curl_easy_setopt(call->easy, CURLOPT_BUFFERSIZE, 256L << 10);
    dl_curl_easy_setopt(call->easy, CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
#if LIBCURL_VERSION_NUM >= 0x075700
    dl_curl_easy_setopt(call->easy, CURLOPT_QUICK_EXIT,
                        1L); /* a cancellation does not wait for a name lookup */
#endif
}

static void set_request(easy_call *call)
{
    const wf_http_request *request = call->exchange->request;
    if (wf_streq(request->method, "HEAD")) {
        dl_curl_easy_setopt(call->easy, CURLOPT_NOBODY, 1L);
    } else if (request->body.read || wf_word_in(request->method, "POST PUT PATCH")) {
        dl_curl_easy_setopt(call->easy, CURLOPT_UPLOAD, 1L);
        dl_curl_easy_setopt(call->easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body.size);
    }
    dl_curl_easy_setopt(call->easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->user) {
        dl_curl_easy_setopt(call->easy, CURLOPT_USERNAME, request->user);
        dl_curl_easy_setopt(call->easy, CURLOPT_PASSWORD, request->password ? request->password : "");
    }
    if (request->user && request->aws_region)
        dl_curl_easy_setopt(call->easy, CURLOPT_AWS_SIGV4,
                            wf_format(call->exchange->arena, "aws:amz:%s:s3", request->aws_region));
}

static int add_header_line(easy_call *call, const char *line)
{
    struct curl_slist *longer = dl_curl_slist_append(call->header_lines, line);
    if (!longer)
        return wf_fail_memory(call->err);
    call->header_lines = longer;
    return WF_OK;
}

static int set_headers(easy_call *call)
{
    wf_arena *arena = call->exchange->arena;
    WF_EACH(header, call->exchange->request->headers) {
        const char *value = wf_to_text(arena, header->value);
        WF_TRY(add_header_line(call, wf_format(arena, "%s%s%s", header->key, *value ? ": " : ";", value)));
    }
    /* Asking before sending a body pays only for a large one. For S3, libcurl would sign this line, yet not
     * send it. */
    if (call->exchange->request->body.size < 1 << 20 && !call->exchange->request->aws_region)
        WF_TRY(add_header_line(call, "Expect:"));
    dl_curl_easy_setopt(call->easy, CURLOPT_HTTPHEADER, call->header_lines);
    return WF_OK;
}

static int fail_by_code(const easy_call *call, CURLcode code)
{
    const char *detail = *call->detail ? call->detail : dl_curl_easy_strerror(code);
    if (call->closed_port && !call->has_socket)
        return wf_fail(call->err, WF_EINVAL,
                       "that leads to port %u of this machine's loopback, which is out of the job's reach "
                       "without --host-port",
                       call->closed_port);
    switch (code) {
    case CURLE_OUT_OF_MEMORY:
        return wf_fail_memory(call->err);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return wf_fail(call->err, WF_EINVAL, "%s (SSL_CERT_FILE names the certificates to trust)", detail);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_BAD_FUNCTION_ARGUMENT:
        return wf_fail(call->err, WF_EINVAL, "%s", dl_curl_easy_strerror(code));
    case CURLE_COULDNT_RESOLVE_PROXY: /* the detail may quote the proxy's URL, password and all */
        return wf_fail(call->err, WF_EUNREACHABLE, "the proxy is unknown, or its address is malformed");
    case CURLE_PARTIAL_FILE:
        return wf_fail(call->err, WF_EUNREACHABLE, "the transfer was cut short: %s", detail);
    default:
        return wf_fail(call->err, WF_EUNREACHABLE, "%s", detail);
    }
}

static int run_until_done(easy_call *call, CURLM *multi)
{
    const wf_http_request *request = call->exchange->request;
    int64_t stall_time = request->stall_time ? request->stall_time : STALL_TIME;
    for (int running = 1;;) {
        WF_TRY(wf_stop_fail(request->stop, call->err));
        CURLMcode code = dl_curl_multi_perform(multi, &running);
        if (code == CURLM_OK && !running)
            break;
        if (call->active_at && wf_now() - call->active_at > stall_time)
            return wf_fail(call->err, WF_EUNREACHABLE,
                           "the transfer stalled: timed out after %g s of silence",
                           (double)stall_time / 1000);
        if (code == CURLM_OK)
            code = dl_curl_multi_poll(multi, NULL, 0, STOP_CHECK_TIME, NULL);
        if (code != CURLM_OK)
            return wf_fail(call->err, WF_ESYSTEM, "%s", dl_curl_multi_strerror(code));
    }
    int left;
    const CURLMsg *message = dl_curl_multi_info_read(multi, &left);
    CURLcode result = message ? message->data.result : CURLE_FAILED_INIT;
    if (call->status < 0)
        return call->status;
    if (result != CURLE_OK)
        return fail_by_code(call, result);
    return finish_headers(call);
}

static int perform(easy_call *call, CURLM *multi)
{
    if (!call->easy || !multi)
        return wf_fail_memory(call->err);
    set_route(call);
    set_callbacks(call);
    set_tuning(call);
    set_request(call);
    WF_TRY(set_headers(call));
    WF_TRY(wf_arena_check(call->exchange->arena, call->err));
    if (dl_curl_multi_add_handle(multi, call->easy) != CURLM_OK)
        return wf_fail_memory(call->err);
    int status = run_until_done(call, multi);
    dl_curl_multi_remove_handle(multi, call->easy);
    return status;
}

int wf_exchange_run(wf_exchange *exchange, wf_error *err)
{
    WF_TRY(wf_libcurl_load(err));
    wf_http_pool *pool = exchange->request->pool;
    if (!pool->multi)
        pool->multi = dl_curl_multi_init();
    easy_call call = {.exchange = exchange, .easy = dl_curl_easy_init(), .err = err};
    int status = perform(&call, pool->multi);
    dl_curl_easy_cleanup(call.easy);
    dl_curl_slist_free_all(call.header_lines);
    return status;
}

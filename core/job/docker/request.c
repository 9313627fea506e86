#include "job/docker/request.h"

#include "base/file.h"
#include "base/json.h"
#include "job/docker/duplex.h"
#include "job/docker/request_syntax.h"
#include "job/internal.h"
#include "net/url.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BLOCK_SIZE = 64 << 10, MAX_JSON = 4 << 20, LINGER_MS = 2000 };

typedef struct wf_relay_connection {
    wf_docker_request request;
    wf_request_head head;
    int client;
    wf_buf input; /* what has been received, and not yet read or passed on */
    int body;     /* the file that holds the whole body, once a filter has asked for it; else -1 */
    wf_value *json;
    bool is_answered;          /* by a filter */
    bool is_streaming;         /* that answer has chunks */
    const char *added_headers; /* for the engine's answer; may be NULL */
} relay_connection;

/* Sends all of a buffer to the client. One that has gone needs no answer. */
static void send_to_client(const relay_connection *connection, const wf_buf *text)
{
    wf_error ignored;
    for (size_t done = 0; done < text->len && !text->failed;) {
        ssize_t sent = send(connection->client, text->ptr + done, text->len - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN ||
                 wf_stop_wait(connection->request.stop, connection->client, POLLOUT, WF_NEVER, &ignored) < 0)
            return;
    }
}

static void send_text(const relay_connection *connection, const char *text)
{
    WF_AUTO_BUF wf_buf copy = {0};
    wf_buf_puts(&copy, text);
    send_to_client(connection, &copy);
}

/* Adds at least one byte to the input. */
static int receive(relay_connection *connection, wf_error *err)
{
    wf_buf *input = &connection->input;
    if (input->len >= WF_MAX_REQUEST_HEAD)
        return wf_fail(err, WF_EINVAL, "its head or one of its lines is longer than 1 MiB");
    char *room = wf_buf_reserve(input, BLOCK_SIZE);
    if (!room)
        return wf_fail_memory(err);
    ssize_t count;
    while ((count = recv(connection->client, room, BLOCK_SIZE, 0)) < 0 && errno == EAGAIN)
        WF_TRY(wf_stop_wait(connection->request.stop, connection->client, POLLIN, WF_NEVER, err));
    if (count <= 0)
        return wf_fail(err, WF_EINVAL, "it ends too soon");
    wf_buf_resize(input, input->len + (size_t)count);
    return WF_OK;
}

static int read_head(relay_connection *connection, wf_error *err)
{
    wf_buf *input = &connection->input;
    size_t length = 0;
    while (!length) {
        size_t seen = input->len;
        WF_TRY(receive(connection, err));
        length = wf_request_head_length((wf_span){input->ptr, input->len}, seen);
    }
    wf_docker_request *request = &connection->request;
    WF_TRY(wf_request_head_parse(&connection->head, request->arena, (wf_span){input->ptr, length}, err));
    wf_buf_drop(input, length);
    request->method = connection->head.method;
    request->path = connection->head.path;
    request->query = connection->head.query;
    request->headers = connection->head.headers;
    return WF_OK;
}

const char *wf_docker_request_parameter(const wf_docker_request *request, const char *name)
{
    const wf_value *first = wf_value_at(wf_value_get(request->query, name), 0);
    return first ? wf_value_text(first) : "";
}

/* Moves what the input has of the body to a file. */
static int store_input(relay_connection *connection, int file, wf_error *err)
{
    wf_span data, rest = {wf_buf_text(&connection->input), connection->input.len};
    do {
        WF_TRY(wf_body_read(&data, &connection->head.body, &rest, err));
        if (wf_write_all(file, data.ptr, data.len) < 0)
            return wf_fail_errno(err, "store its body");
    } while (data.len);
    wf_buf_drop(&connection->input, connection->input.len - rest.len);
    return WF_OK;
}

static int store_body(relay_connection *connection, wf_error *err)
{
    WF_AUTO_FD int file = -1;
    WF_TRY(wf_open_nameless_file(&file, connection->request.job->docker.folder, err));
    if (wf_equal_folded(wf_text_at(connection->head.headers, "expect"), "100-continue"))
        send_text(connection, "HTTP/1.1 100 Continue\r\n\r\n");
    WF_TRY(store_input(connection, file, err));
    while (connection->head.body.next != WF_BODY_END) {
        WF_TRY(wf_stop_fail(connection->request.stop, err));
        WF_TRY(receive(connection, err));
        WF_TRY(store_input(connection, file, err));
    }
    connection->body = wf_take_fd(&file);
    return WF_OK;
}

int wf_docker_request_body(int *out, wf_docker_request *request, wf_error *err)
{
    relay_connection *connection = request->connection;
    if (connection->body < 0 && store_body(connection, err) < 0)
        return wf_wrap(err, "cannot read the request");
    lseek(connection->body, 0, SEEK_SET);
    *out = connection->body;
    return WF_OK;
}

static int read_json(wf_docker_request *request, wf_error *err)
{
    int file;
    WF_TRY(wf_docker_request_body(&file, request, err));
    WF_AUTO_BUF wf_buf text = {0};
    if (wf_read_all(&text, file, MAX_JSON) < 0)
        return wf_fail_errno(err, "read the request's JSON, which may have up to 4 MiB");
    wf_span kept = {wf_buf_keep(&text, request->arena), text.len};
    WF_TRY(wf_arena_check(request->arena, err));
    const wf_value *json = NULL;
    if (kept.len &&
        wf_json_parse(&json, request->arena, kept, WF_JSON_EXACT_KEYS | WF_JSON_LOSSLESS, err) < 0)
        return wf_wrap(err, "the request's body is not JSON");
    if (wf_kind_of(json) != WF_OBJECT && wf_kind_of(json) != WF_NULL)
        return wf_fail(err, WF_EINVAL, "the request's body is not a JSON object");
    request->connection->json = wf_object_clone(request->arena, json);
    return wf_arena_check(request->arena, err);
}

int wf_docker_request_json(wf_value **out, wf_docker_request *request, wf_error *err)
{
    if (!request->connection->json)
        WF_TRY(read_json(request, err));
    *out = request->connection->json;
    return WF_OK;
}

#define JSON_HEADERS "Content-Type: application/json\r\nConnection: close\r\n"

void wf_docker_request_answer(wf_docker_request *request, const wf_value *line)
{
    relay_connection *connection = request->connection;
    WF_AUTO_BUF wf_buf json = {0};
    WF_AUTO_BUF wf_buf text = {0};
    if (!connection->is_answered)
        wf_buf_puts(&text, "HTTP/1.1 200 OK\r\n" JSON_HEADERS "Transfer-Encoding: chunked\r\n\r\n");
    connection->is_answered = connection->is_streaming = true;
    /* Docker's library for Python takes each chunk for one object. */
    if (line) {
        wf_json_write(&json, line, 0);
        wf_buf_printf(&text, "%zx\r\n%s\r\n\r\n", json.len + 2, wf_buf_text(&json));
    }
    send_to_client(connection, &text);
}

void wf_docker_request_answer_file(wf_docker_request *request, const char *headers, int file)
{
    WF_AUTO_BUF wf_buf text = {0};
    request->connection->is_answered = true;
    wf_buf_printf(&text, "HTTP/1.1 200 OK\r\n%sContent-Length: %" PRId64 "\r\nConnection: close\r\n\r\n",
                  headers, (int64_t)lseek(file, 0, SEEK_END));
    lseek(file, 0, SEEK_SET);
    while (text.len && wf_stop_check(request->stop) == WF_GO_ON) {
        send_to_client(request->connection, &text);
        wf_buf_resize(&text, 0);
        char *room = wf_buf_reserve(&text, BLOCK_SIZE);
        ssize_t count = room ? read(file, room, BLOCK_SIZE) : 0;
        wf_buf_resize(&text, (size_t)WF_MAX(count, 0));
    }
}

void wf_docker_request_answer_upgrade(wf_docker_request *request)
{
    request->connection->is_answered = true;
    send_text(request->connection, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n");
}

void wf_docker_request_add_headers(wf_docker_request *request, const char *lines)
{
    request->connection->added_headers = lines;
}

bool wf_docker_request_is_answered(const wf_docker_request *request)
{
    return request->connection->is_answered;
}

/* Ends the stream of a filter's answer, with its `failure` unless that is NULL. */
static void end_answer(relay_connection *connection, const wf_error *failure)
{
    if (failure) {
        wf_arena *arena = connection->request.arena;
        wf_value *line = wf_map(arena), *detail = wf_map(arena);
        wf_set_text(arena, detail, "message", failure->message);
        wf_set(arena, line, "errorDetail", detail);
        wf_set_text(arena, line, "error", failure->message);
        wf_docker_request_answer(&connection->request, line);
        if (arena->failed)
            return; /* without its last chunk, the stream cannot pass for a success */
    }
    send_text(connection, "0\r\n\r\n");
}

static void write_error(wf_buf *out, const char *method, const char *status, const wf_error *why)
{
    WF_AUTO_BUF wf_buf body = {0};
    wf_buf_puts(&body, "{\"message\":");
    wf_json_write_string(&body, wf_span_of(why->message), 0);
    wf_buf_puts(&body, "}\n");
    wf_buf_printf(out, "HTTP/1.1 %s\r\n" JSON_HEADERS "Content-Length: %zu\r\n\r\n", status, body.len);
    if (!wf_streq(method, "HEAD"))
        wf_buf_puts(out, wf_buf_text(&body));
}

#define SERVER_ERROR "500 Internal Server Error"

static void send_error(const relay_connection *connection, const char *status, const wf_error *why)
{
    WF_AUTO_BUF wf_buf text = {0};
    write_error(&text, connection->request.method, status, why);
    send_to_client(connection, &text);
}

void wf_docker_request_refuse(int client, const wf_error *why)
{
    WF_AUTO_BUF wf_buf text = {0};
    write_error(&text, NULL, "503 Service Unavailable", why);
    send(client, wf_buf_text(&text), text.len, MSG_NOSIGNAL);
}

/* Writes the path and the query, as they came unless a filter has replaced one. */
static void write_target(wf_buf *out, const relay_connection *connection)
{
    const wf_docker_request *request = &connection->request;
    if (request->path == connection->head.path && request->query == connection->head.query) {
        wf_buf_puts(out, connection->head.target);
        return;
    }
    wf_buf_puts(out, wf_url_escape(request->arena, connection->head.version, "/"));
    wf_buf_puts(out, wf_url_escape(request->arena, request->path, "/:@"));
    char separator = '?';
    WF_EACH(parameter, request->query) {
        WF_EACH(item, parameter->value) {
            wf_buf_printf(out, "%c%s=%s", separator, wf_url_escape(request->arena, parameter->key, ""),
                          wf_url_escape(request->arena, wf_value_text(item->value), ""));
            separator = '&';
        }
    }
}

/* Writes the head that the engine gets, for a body of `length` bytes if that has been read. An upgrade's
 * `Connection` stays the first, which is the one that podman looks at. The second ends the connection if the
 * engine declines to upgrade it. */
static void write_head(wf_buf *out, const relay_connection *connection, uint64_t length)
{
    bool is_read = connection->body >= 0;
    bool is_upgrade = wf_find(connection->head.headers, "upgrade");
    wf_buf_printf(out, "%s ", connection->head.method);
    write_target(out, connection);
    wf_buf_printf(out, " %s\r\n", connection->head.protocol);
    WF_EACH(field, connection->head.fields) {
        const char *name = wf_text_at(field->value, "name");
        if (is_read && wf_word_in(name, "content-length transfer-encoding trailer expect"))
            continue;
        if (is_upgrade || !wf_streq(name, "connection"))
            wf_buf_printf(out, "%s\r\n", wf_text_at(field->value, "line"));
    }
    if (is_read)
        wf_buf_printf(out, "Content-Length: %" PRIu64 "\r\n", length);
    wf_buf_puts(out, "Connection: close\r\n\r\n");
}

static int pass_on(relay_connection *connection, wf_error *err)
{
    WF_AUTO_BUF wf_buf head = {0};
    WF_AUTO_BUF wf_buf json = {0};
    wf_duplex duplex = {.client = connection->client,
                        .file = -1,
                        .second_line = connection->added_headers,
                        .stop = connection->request.stop};
    uint64_t length = 0;
    if (connection->json) {
        wf_json_write(&json, connection->json, WF_JSON_LOSSLESS | WF_JSON_BYTES);
        length = json.len;
    } else if (connection->body >= 0) {
        length = (uint64_t)lseek(connection->body, 0, SEEK_END);
        lseek(connection->body, 0, SEEK_SET);
        duplex.file = connection->body;
    }
    write_head(&head, connection, length);
    wf_buf_add(&head, wf_buf_text(&json), json.len);
    if (duplex.file < 0)
        wf_buf_add(&head, wf_buf_text(&connection->input), connection->input.len);
    WF_TRY(wf_arena_check(connection->request.arena, err));
    WF_TRY(wf_buf_check(&json, err));
    WF_TRY(wf_buf_check(&head, err));
    duplex.start = (wf_span){head.ptr, head.len};

    WF_AUTO_FD int engine = -1;
    WF_TRY(wf_job_docker_connect(&engine, connection->request.job, err));
    duplex.server = engine;
    return wf_duplex_copy(&duplex, err);
}

/* Docker's client begins with HEAD /_ping, whose answer can hold no message. So that passes, and the client
 * goes on to a request whose error it shows. */
static void report_missing_engine(const relay_connection *connection, const wf_error *why)
{
    if (wf_streq(connection->head.method, "HEAD") && wf_streq(connection->head.path, "/_ping"))
        send_text(connection,
                  "HTTP/1.1 200 OK\r\nApi-Version: 1.44\r\nOstype: linux\r\nConnection: close\r\n\r\n");
    else
        send_error(connection, SERVER_ERROR, why);
}

static void serve(relay_connection *connection)
{
    wf_error err;
    if (read_head(connection, &err) < 0) {
        wf_error_prefix(&err, "cannot read the request");
        send_error(connection, "400 Bad Request", &err);
        return;
    }
    if (wf_job_docker_start(connection->request.job, &err) < 0) {
        report_missing_engine(connection, &err);
        return;
    }
    int status = wf_docker_filter_request(&connection->request, &err);
    if (connection->is_streaming)
        end_answer(connection, status < 0 ? &err : NULL);
    if (connection->is_answered)
        return;
    if (status == WF_ENOTFOUND)
        send_error(connection, "404 Not Found", &err);
    else if (status == WF_EEXISTS)
        send_error(connection, "409 Conflict", &err);
    else if (status < 0 || pass_on(connection, &err) < 0)
        send_error(connection, SERVER_ERROR, &err);
}

/* Lets a client finish sending. If its writes failed, it would report that and not the answer. */
static void linger(relay_connection *connection)
{
    wf_error ignored;
    wf_stop deadline = {connection->request.stop, WF_TIMED_OUT, NULL, wf_now() + LINGER_MS};
    connection->request.stop = &deadline;
    shutdown(connection->client, SHUT_WR);
    do
        wf_buf_drop(&connection->input, connection->input.len);
    while (wf_stop_check(&deadline) == WF_GO_ON && receive(connection, &ignored) == WF_OK);
    connection->request.stop = deadline.outer;
}

void wf_docker_request_serve(wf_job_run *job, struct wf_container_filters *containers, int client,
                             const wf_stop *stop)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    relay_connection connection = {.client = client, .body = -1};
    connection.request = (wf_docker_request){
        .job = job, .arena = &arena, .stop = stop, .containers = containers, .connection = &connection};
    serve(&connection);
    wf_close(&connection.body);
    linger(&connection);
    wf_buf_free(&connection.input);
}

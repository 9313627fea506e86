#include "net/server.h"

#include "base/file.h"
#include "base/json.h"
#include "net/libmicrohttpd.h"

#include <netinet/in.h>
#include <stdlib.h>

/* Half of a connection's memory is the buffer through which a body is read. */
enum { MAX_CONNECTIONS = 256, CONNECTION_MEMORY = 128 << 10 };

/* A request with its answer. */
typedef struct exchange {
    wf_incoming request; /* first, so that a request leads to its exchange */
    wf_arena arena;
    wf_server *server;

    wf_handler *next; /* while a body is wanted */
    wf_body_writer *writer;
    uint64_t limit, received;
    wf_buf body;

    int status; /* 0 until there is an answer */
    wf_value *headers;
    wf_span text;
    int fd;                   /* in place of `text`, or -1 */
    wf_answer_reader *reader; /* in place of either, or NULL */
    uint64_t start, size;
} exchange;

static exchange *exchange_of(wf_incoming *request)
{
    return (exchange *)request;
}

void wf_set_response_header(wf_incoming *request, const char *name, const char *value)
{
    wf_set_text(request->arena, exchange_of(request)->headers, name, value);
}

int wf_respond(wf_incoming *request, int status, const char *type, wf_span body)
{
    exchange *current = exchange_of(request);
    wf_close(&current->fd);
    current->next = NULL;
    current->reader = NULL;
    current->status = status;
    current->text = body;
    wf_set_response_header(request, "Content-Type", type);
    return WF_OK;
}

int wf_respond_json(wf_incoming *request, int status, const wf_value *body)
{
    return wf_respond(request, status, "application/json; charset=utf-8",
                      wf_span_of(wf_json_text(request->arena, body, 0)));
}

int wf_respond_file(wf_incoming *request, int status, const char *type, int fd, uint64_t start, uint64_t size)
{
    exchange *current = exchange_of(request);
    wf_respond(request, status, type, wf_span_of(""));
    current->fd = fd;
    current->start = start;
    current->size = size;
    return WF_OK;
}

int wf_respond_stream(wf_incoming *request, int status, const char *type, uint64_t size,
                      wf_answer_reader *reader)
{
    wf_respond_file(request, status, type, -1, 0, size);
    exchange_of(request)->reader = reader;
    return WF_OK;
}

static void refuse_in_json(wf_incoming *request, int status, const char *message)
{
    wf_value *body = wf_object(request->arena);
    wf_set_text(request->arena, body, "message", message);
    wf_respond_json(request, status, body);
}

int wf_refuse(wf_incoming *request, int status, const char *format, ...)
{
    const wf_server *server = exchange_of(request)->server;
    va_list args;
    va_start(args, format);
    const char *message = wf_vformat(request->arena, format, args);
    va_end(args);
    if (server->on_refusal)
        server->on_refusal(request, status, message);
    if (request->format_refusal)
        request->format_refusal(request, status, message);
    else
        refuse_in_json(request, status, message);
    return WF_OK;
}

static void refuse_for_error(wf_incoming *request, const wf_error *err)
{
    static const struct {
        int code, status;
    } statuses[] = {{WF_EINVAL, MHD_HTTP_BAD_REQUEST},
                    {WF_ENOTFOUND, MHD_HTTP_NOT_FOUND},
                    {WF_EEXISTS, MHD_HTTP_CONFLICT},
                    {WF_EUNREACHABLE, MHD_HTTP_BAD_GATEWAY}};
    int status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    for (size_t i = 0; i < WF_COUNT(statuses); i++) {
        if (statuses[i].code == err->code)
            status = statuses[i].status;
    }
    wf_refuse(request, status, "%s", err->message);
}

static int refuse_too_large(exchange *current)
{
    enum { CONTENT_TOO_LARGE = 413 };
    char size[WF_NUMBER_SIZE];
    return wf_refuse(&current->request, CONTENT_TOO_LARGE,
                     "the request's body is larger than the limit of %s", wf_size_text(size, current->limit));
}

/* Gives the body's length as the request states it, or 0. */
static uint64_t stated_length(const wf_incoming *request)
{
    uint64_t length = 0;
    if (!wf_parse_digits(wf_span_of(wf_text_at(request->headers, "content-length")), 10, &length))
        return 0;
    return length;
}

int wf_stream_body(wf_incoming *request, uint64_t limit, wf_body_writer *writer, wf_handler *next)
{
    exchange *current = exchange_of(request);
    current->limit = limit;
    if (stated_length(request) > limit)
        return refuse_too_large(current);
    current->writer = writer;
    current->next = next;
    return WF_OK;
}

static int add_to_body(wf_incoming *request, wf_span bytes, wf_error *err)
{
    wf_buf *body = &exchange_of(request)->body;
    wf_buf_add(body, bytes.ptr, bytes.len);
    request->body = (wf_span){wf_buf_text(body), body->len};
    return wf_buf_check(body, err);
}

int wf_read_body(wf_incoming *request, size_t limit, wf_handler *next)
{
    return wf_stream_body(request, limit, add_to_body, next);
}

static void call_handler(exchange *current, wf_handler *handler)
{
    wf_error err;
    current->next = NULL;
    if (wf_arena_check(&current->arena, &err) < 0 || handler(&current->request, &err) < 0)
        refuse_for_error(&current->request, &err);
}

/* Passes on a piece of the body, or drops it if the request has been answered. Returns whether to read on.
 * libmicrohttpd sends no answer in the middle of a body, so one that goes on far past its limit can only lose
 * its connection. */
static bool take_piece(exchange *current, wf_span bytes)
{
    enum { MAX_EXCESS = 16 << 20 };
    wf_error err;
    current->received += bytes.len;
    if (current->next && current->received > current->limit)
        refuse_too_large(current);
    else if (current->next && current->writer(&current->request, bytes, &err) < 0)
        refuse_for_error(&current->request, &err);
    return current->received <= current->limit + MAX_EXCESS;
}

static ssize_t read_answer(void *state, uint64_t position, char *bytes, size_t room)
{
    exchange *current = state;
    size_t size = (size_t)WF_MIN(room, current->size - position);
    wf_error err;
    if (current->reader(&current->request, bytes, size, &err) < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    return (ssize_t)size;
}

static enum MHD_Result send_answer(exchange *current, struct MHD_Connection *connection)
{
    if (current->arena.failed || !current->status)
        return MHD_NO;
    struct MHD_Response *response;
    if (current->reader)
        response = dl_MHD_create_response_from_callback(current->size, CONNECTION_MEMORY, read_answer,
                                                        current, NULL);
    else if (current->fd >= 0)
        response = dl_MHD_create_response_from_fd_at_offset64(current->size, current->fd, current->start);
    else
        response = dl_MHD_create_response_from_buffer(current->text.len, (void *)current->text.ptr,
                                                      MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    current->fd = -1; /* the response closes it */
    WF_EACH(header, current->headers)
        dl_MHD_add_response_header(response, header->key, wf_value_text(header->value));
    enum MHD_Result result = dl_MHD_queue_response(connection, (unsigned)current->status, response);
    dl_MHD_destroy_response(response);
    return result;
}

static enum MHD_Result add_pair(void *user, enum MHD_ValueKind kind, const char *name, const char *value)
{
    wf_incoming *request = user;
    wf_arena *arena = request->arena;
    const char *text = wf_strdup(arena, value ? value : "");
    if (kind == MHD_HEADER_KIND)
        wf_set_text(arena, (wf_value *)request->headers, wf_lower_ascii(arena, wf_span_of(name)), text);
    else
        wf_set_text(arena, (wf_value *)request->query, wf_strdup(arena, name), text);
    return MHD_YES;
}

static void read_head(wf_incoming *request, struct MHD_Connection *connection, const char *method,
                      const char *path)
{
    request->method = wf_strdup(request->arena, method);
    request->path = wf_strdup(request->arena, path);
    request->headers = wf_map(request->arena);
    request->query = wf_map(request->arena);
    dl_MHD_get_connection_values(connection, MHD_HEADER_KIND, add_pair, request);
    dl_MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_pair, request);
}

/* libmicrohttpd calls this for the head, for each piece of the body, and once more at its end. */
static enum MHD_Result on_progress(void *server, struct MHD_Connection *connection, const char *path,
                                   const char *method, const char *version, const char *piece,
                                   size_t *piece_size, void **state)
{
    /* An answer to the head alone closes the connection, which a client that is still sending may take for a
     * fault of the network. So a small body is read, and dropped, first. */
    enum { MAX_DROPPED = 1 << 20 };
    (void)version;
    exchange *current = *state;
    if (!current)
        return MHD_NO;
    if (!current->request.method) {
        read_head(&current->request, connection, method, path);
        call_handler(current, ((wf_server *)server)->handler);
        if (!current->next && stated_length(&current->request) > MAX_DROPPED)
            return send_answer(current, connection);
        return MHD_YES;
    }
    if (*piece_size) {
        wf_span bytes = {piece, *piece_size};
        *piece_size = 0;
        return take_piece(current, bytes) ? MHD_YES : MHD_NO;
    }
    if (current->next)
        call_handler(current, current->next);
    return send_answer(current, connection);
}

/* Makes the exchange for a request whose first line has come. NULL when out of memory. */
static void *begin_exchange(void *user, const char *target, struct MHD_Connection *connection)
{
    (void)connection;
    wf_server *server = user;
    uselocale(wf_c_locale()); /* the thread is libmicrohttpd's */
    exchange *current = malloc(sizeof *current);
    if (!current)
        return NULL;
    *current = (exchange){.server = server, .fd = -1};
    current->headers = wf_object(&current->arena);
    current->request = (wf_incoming){.arena = &current->arena,
                                     .user = server->user,
                                     .stop = &server->stop,
                                     .target = wf_strdup(&current->arena, target),
                                     .body = wf_span_of("")};
    return current;
}

static void end_exchange(void *user, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode cause)
{
    (void)user;
    (void)connection;
    (void)cause;
    exchange *current = *state;
    if (!current)
        return;
    if (current->next)
        wf_refuse(&current->request, MHD_HTTP_BAD_REQUEST, "the request's body was cut short");
    if (current->request.release)
        current->request.release(&current->request);
    wf_close(&current->fd);
    wf_buf_free(&current->body);
    wf_arena_free(&current->arena);
    free(current);
    *state = NULL;
}

static int start(wf_server *server, wf_error *err)
{
    WF_TRY(wf_libmicrohttpd_load(err));
    WF_TRY(wf_alarm_init(&server->closing, err));
    server->stop = (wf_stop){.reason = WF_KILLED, .alarm = &server->closing};
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL |
                     MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC;
    /* clang-format off */
    server->daemon = dl_MHD_start_daemon(flags, 0, NULL, NULL, on_progress, server,
                                         MHD_OPTION_URI_LOG_CALLBACK, begin_exchange, server,
                                         MHD_OPTION_NOTIFY_COMPLETED, end_exchange, NULL,
                                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
                                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
                                         MHD_OPTION_END);
    /* clang-format on */
    if (server->daemon)
        return WF_OK;
    wf_alarm_free(&server->closing);
    return wf_fail(err, WF_ESYSTEM, "libmicrohttpd could not start a server");
}

int wf_server_add_connection(wf_server *server, int socket, wf_error *err)
{
    WF_AUTO_FD int owned = socket;
    struct sockaddr_in peer = {.sin_family = AF_INET};
    if (!server->daemon)
        WF_TRY(start(server, err));
    if (dl_MHD_add_connection(server->daemon, wf_take_fd(&owned), (struct sockaddr *)&peer, sizeof peer) !=
        MHD_YES)
        return wf_fail_errno(err, "serve a connection (the limit is %d at a time)", MAX_CONNECTIONS);
    return WF_OK;
}

void wf_server_close(wf_server *server)
{
    if (!server->daemon)
        return;
    wf_alarm_ring(&server->closing);
    dl_MHD_stop_daemon(server->daemon);
    server->daemon = NULL;
    wf_alarm_free(&server->closing);
}

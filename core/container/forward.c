#include "container/forward.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_CONNECTIONS = 400, BUFFER = 32 * 1024, CONNECT_LIMIT_MS = 3000 };

/* A listening socket and where its connections lead, or a pipe and the file that it leads to. */
typedef struct route {
    int listener;
    wf_box *to;
    uint16_t port;
    int writer, file; /* without a port, the listener is a pipe with this other end, and leads to this file */
} route;

/* One side of a connection, with what has been read from it and not yet passed on. */
typedef struct side {
    int fd;
    size_t start, end;
    bool ended;
    char bytes[BUFFER];
} side;

typedef union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} address;

static address loopback(int family, uint16_t port)
{
    if (family == AF_INET6)
        return (address){
            .six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    return (address){
        .four = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}}};
}

static int add_route(wf_forwarder *forwarder, wf_box *from, int family, uint16_t *port, route to,
                     wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    address at = loopback(family, *port);
    WF_TRY(wf_box_socket(&fd, from, family, err));
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &at.any, sizeof at) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &at.any, &(socklen_t){sizeof at}) < 0) {
        if (errno == EADDRINUSE)
            return wf_fail(err, WF_EEXISTS, "the port %u is in use", *port);
        return wf_fail_errno(err, "listen on the port %u", *port);
    }
    if (!wf_buf_reserve(&forwarder->routes, sizeof to))
        return wf_fail_memory(err);
    *port = ntohs(at.four.sin_port);
    to.listener = wf_take_fd(&fd);
    wf_buf_add(&forwarder->routes, &to, sizeof to);
    return WF_OK;
}

int wf_forward(wf_forwarder *forwarder, wf_box *from, uint16_t *port, wf_box *to, uint16_t to_port,
               wf_error *err)
{
    route target = {.listener = -1, .to = to, .port = to_port};
    bool is_fixed = *port != 0;
    WF_TRY(add_route(forwarder, from, AF_INET, port, target, err));
    /* Some clients try only ::1 for localhost; not every machine has it. Another's server there would get
     * them. */
    int status = add_route(forwarder, from, AF_INET6, port, target, err);
    if (status == WF_EEXISTS && is_fixed)
        return WF_EEXISTS;
    return WF_OK;
}

int wf_forward_output(int *writer, wf_forwarder *forwarder, int file, wf_error *err)
{
    int ends[2];
    if (!wf_buf_reserve(&forwarder->routes, sizeof(route)))
        return wf_fail_memory(err);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return wf_fail_errno(err, "make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    wf_buf_add(&forwarder->routes, &(route){.listener = ends[0], .writer = ends[1], .file = file},
               sizeof(route));
    *writer = ends[1];
    return WF_OK;
}

/* Copies a pipe's content to its file. It takes no more than the pipe holds now, so that a busy writer holds
 * nothing up. */
static void store_output(const route *via)
{
    char bytes[BUFFER];
    int waiting = 0;
    ioctl(via->listener, FIONREAD, &waiting);
    while (waiting > 0) {
        ssize_t got = read(via->listener, bytes, sizeof bytes);
        if (got <= 0 || wf_write_all(via->file, bytes, (size_t)got) < 0)
            return;
        waiting -= (int)got;
    }
}

static int connect_to(const route *via, int family)
{
    WF_AUTO_FD int fd = -1;
    address at = loopback(family, via->port);
    wf_error ignored;
    if (wf_box_socket(&fd, via->to, family, &ignored) < 0)
        return -1;
    if (connect(fd, &at.any, sizeof at) < 0 && errno != EINPROGRESS)
        return -1;
    if (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, CONNECT_LIMIT_MS) < 1)
        return -1;
    int cause = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0 || cause)
        return -1;
    return wf_take_fd(&fd);
}

/* Accepts a client and connects to its server. Returns the two sides, or NULL. */
static side *accept_connection(const route *via)
{
    WF_AUTO_FD int client = accept4(via->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0) {
        poll(NULL, 0, errno == EAGAIN ? 0 : 20); /* out of descriptors, it would spin */
        return NULL;
    }
    WF_AUTO_FD int server = connect_to(via, AF_INET);
    if (server < 0)
        server = connect_to(via, AF_INET6);
    if (server < 0)
        return NULL;
    side *connection = calloc(2, sizeof *connection);
    if (!connection)
        return NULL;
    connection[0].fd = wf_take_fd(&client);
    connection[1].fd = wf_take_fd(&server);
    for (int i = 0; i < 2; i++)
        setsockopt(connection[i].fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connection;
}

/* Moves bytes one way through a connection. Returns false if the connection is broken. */
static bool pass_on(side *from, const side *to)
{
    if (from->start == from->end && !from->ended) {
        ssize_t got = read(from->fd, from->bytes, sizeof from->bytes);
        if (got < 0)
            return errno == EAGAIN;
        from->start = 0;
        from->end = (size_t)got;
        from->ended = got == 0;
        if (from->ended)
            shutdown(to->fd, SHUT_WR);
    }
    if (from->start == from->end)
        return true;
    ssize_t sent = send(to->fd, from->bytes + from->start, from->end - from->start, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    from->start += (size_t)sent;
    return true;
}

/* Says what to wait for on one side of a connection. */
static struct pollfd interest(const side *own, const side *other)
{
    short events = 0;
    if (own->start == own->end && !own->ended)
        events |= POLLIN;
    if (other->start < other->end)
        events |= POLLOUT;
    return (struct pollfd){events ? own->fd : -1, events, 0};
}

static void close_connection(side *connection)
{
    wf_close(&connection[0].fd);
    wf_close(&connection[1].fd);
    free(connection);
}

/* Moves bytes both ways. Returns false once the connection is broken, or both sides have ended. */
static bool exchange(side *connection)
{
    if (!pass_on(&connection[0], &connection[1]) || !pass_on(&connection[1], &connection[0]))
        return false;
    return !connection[0].ended || !connection[1].ended;
}

static void *serve(void *argument)
{
    const wf_forwarder *forwarder = argument;
    const route *routes = (const route *)forwarder->routes.ptr;
    size_t route_count = forwarder->routes.len / sizeof *routes;
    side *connections[MAX_CONNECTIONS];
    size_t count = 0;
    struct pollfd *watch = calloc(1 + route_count + 2 * (size_t)MAX_CONNECTIONS, sizeof *watch);
    if (!watch)
        return NULL;
    struct pollfd *listeners = watch + 1;
    struct pollfd *sides = listeners + route_count;
    while (!wf_alarm_is_due(&forwarder->ending)) {
        watch[0] = (struct pollfd){forwarder->ending.fd, POLLIN, 0};
        for (size_t i = 0; i < route_count; i++) {
            bool can_serve = count < MAX_CONNECTIONS || !routes[i].port;
            listeners[i] = (struct pollfd){can_serve ? routes[i].listener : -1, POLLIN, 0};
        }
        for (size_t i = 0; i < count; i++) {
            sides[2 * i] = interest(&connections[i][0], &connections[i][1]);
            sides[2 * i + 1] = interest(&connections[i][1], &connections[i][0]);
        }
        poll(watch, 1 + route_count + 2 * count, -1);
        for (size_t i = count; i--;) {
            bool is_ready = sides[2 * i].revents || sides[2 * i + 1].revents;
            if (is_ready && !exchange(connections[i])) {
                close_connection(connections[i]);
                connections[i] = connections[--count];
            }
        }
        for (size_t i = 0; i < route_count; i++) {
            if (!listeners[i].revents)
                continue;
            if (!routes[i].port) {
                store_output(&routes[i]);
            } else if (count < MAX_CONNECTIONS) {
                side *accepted = accept_connection(&routes[i]);
                if (accepted)
                    connections[count++] = accepted;
            }
        }
    }
    while (count)
        close_connection(connections[--count]);
    free(watch);
    return NULL;
}

int wf_forwarder_start(wf_forwarder *forwarder, wf_error *err)
{
    if (!forwarder->routes.len)
        return WF_OK;
    WF_TRY(wf_alarm_init(&forwarder->ending, err));
    int status = wf_thread_start(&forwarder->thread, serve, forwarder, err);
    forwarder->started = status == 0;
    if (!forwarder->started)
        wf_alarm_free(&forwarder->ending);
    return status;
}

void wf_forwarder_free(wf_forwarder *forwarder)
{
    if (forwarder->started) {
        wf_alarm_ring(&forwarder->ending);
        pthread_join(forwarder->thread, NULL);
        wf_alarm_free(&forwarder->ending);
    }
    for (size_t i = 0; i < forwarder->routes.len / sizeof(route); i++) {
        route *via = (route *)forwarder->routes.ptr + i;
        if (!via->port) {
            store_output(via);
            wf_close(&via->writer);
        }
        wf_close(&via->listener);
    }
    wf_buf_free(&forwarder->routes);
    forwarder->started = false;
}

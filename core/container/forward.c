#include "container/forward.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_CONNECTIONS = 400, MAX_FLOWS = 64, BUFFER = 32 * 1024, MAX_DATAGRAM = 65535 };
enum { CONNECT_LIMIT_MS = 3000 };

/* A listening socket and where it leads, or a pipe and the file that it leads to. */
typedef struct route {
    int listener;
    wf_transport transport;
    wf_endpoint to;
    int writer,
        file; /* without to.port, the listener is a pipe with this other end, and leads to this file */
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

/* The datagrams between one client and a route's server. */
typedef struct flow {
    const route *via; /* NULL if it is unused */
    address client;
    int server;
    int64_t used_at;
} flow;

/* What the thread serves. */
typedef struct traffic {
    const route *routes;
    size_t route_count;
    side *connections[MAX_CONNECTIONS];
    size_t connection_count;
    flow flows[MAX_FLOWS];
} traffic;

static address address_of(const char *text, uint16_t port)
{
    address at = {.six = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (inet_pton(AF_INET6, text, &at.six.sin6_addr) == 1)
        return at;
    return (address){.four = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(text)}}};
}

static int open_socket(int *out, wf_box *box, const address *at, wf_transport transport, wf_error *err)
{
    return wf_box_socket(out, box, at->any.sa_family, transport == WF_UDP ? SOCK_DGRAM : SOCK_STREAM, err);
}

static int make_room(wf_forwarder *forwarder, wf_error *err)
{
    pthread_mutex_lock(&forwarder->lock);
    bool has_room = wf_buf_reserve(&forwarder->routes, sizeof(route)) != NULL;
    pthread_mutex_unlock(&forwarder->lock);
    return has_room ? WF_OK : wf_fail_memory(err);
}

static void append_route(wf_forwarder *forwarder, route via)
{
    pthread_mutex_lock(&forwarder->lock);
    wf_buf_add(&forwarder->routes, &via, sizeof via);
    pthread_mutex_unlock(&forwarder->lock);
}

static int add_route(wf_forwarder *forwarder, wf_endpoint *from, const char *from_address, route via,
                     wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    address at = address_of(from_address, from->port);
    bool is_tcp = via.transport == WF_TCP;
    WF_TRY(open_socket(&fd, from->box, &at, via.transport, err));
    if (is_tcp)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &at.any, sizeof at) < 0 || (is_tcp && listen(fd, SOMAXCONN) < 0) ||
        getsockname(fd, &at.any, &(socklen_t){sizeof at}) < 0) {
        if (errno == EADDRINUSE)
            return wf_fail(err, WF_EEXISTS, "the port %u is in use", from->port);
        return wf_fail_errno(err, "listen on the port %u", from->port);
    }
    WF_TRY(make_room(forwarder, err));
    from->port = ntohs(at.four.sin_port);
    via.listener = wf_take_fd(&fd);
    append_route(forwarder, via);
    return WF_OK;
}

int wf_forward(wf_forwarder *forwarder, wf_transport transport, wf_endpoint *from, wf_endpoint to,
               wf_error *err)
{
    route via = {.listener = -1, .transport = transport, .to = to};
    if (from->address)
        return add_route(forwarder, from, from->address, via, err);
    bool is_fixed = from->port != 0;
    WF_TRY(add_route(forwarder, from, "127.0.0.1", via, err));
    /* Some clients try only ::1 for localhost; not every machine has it. Another's server there would get
     * them. */
    int status = add_route(forwarder, from, "::1", via, err);
    if (status == WF_EEXISTS && is_fixed)
        return WF_EEXISTS;
    return WF_OK;
}

bool wf_forwarder_leads_to(wf_forwarder *forwarder, const char *host, uint16_t port)
{
    bool is_found = false;
    pthread_mutex_lock(&forwarder->lock);
    const route *routes = (const route *)forwarder->routes.ptr;
    for (size_t i = 0; port && !is_found && i < forwarder->routes.len / sizeof *routes; i++) {
        const wf_endpoint *to = &routes[i].to;
        is_found = routes[i].transport == WF_TCP && !to->box && to->port == port &&
                   wf_word_in(host, to->address ? to->address : "127.0.0.1 ::1");
    }
    pthread_mutex_unlock(&forwarder->lock);
    return is_found;
}

int wf_forward_output(int *writer, wf_forwarder *forwarder, int file, wf_error *err)
{
    int ends[2];
    WF_TRY(make_room(forwarder, err));
    if (pipe2(ends, O_CLOEXEC) < 0)
        return wf_fail_errno(err, "make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    append_route(forwarder, (route){.listener = ends[0], .writer = ends[1], .file = file});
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

static int connect_to(const route *via, const char *to_address)
{
    WF_AUTO_FD int fd = -1;
    address at = address_of(to_address, via->to.port);
    wf_error ignored;
    if (open_socket(&fd, via->to.box, &at, via->transport, &ignored) < 0)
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

/* Gives a socket that is connected to a route's server, or -1. */
static int connect_to_server(const route *via)
{
    if (via->to.address)
        return connect_to(via, via->to.address);
    int server = connect_to(via, "127.0.0.1");
    if (server >= 0)
        return server;
    return connect_to(via, "::1");
}

/* Accepts a client and connects to its server. Returns the two sides, or NULL. */
static side *accept_connection(const route *via)
{
    WF_AUTO_FD int client = accept4(via->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0) {
        poll(NULL, 0, errno == EAGAIN ? 0 : 20); /* out of descriptors, it would spin */
        return NULL;
    }
    WF_AUTO_FD int server = connect_to_server(via);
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

/* Gives a client's flow. A new one replaces that which has been idle longest. Returns NULL on failure. */
static flow *flow_of(traffic *all, const route *via, const address *client)
{
    flow *oldest = all->flows;
    for (flow *each = all->flows; each < all->flows + MAX_FLOWS; each++) {
        if (each->via == via && memcmp(&each->client.six, &client->six, sizeof client->six) == 0)
            return each;
        if (each->used_at < oldest->used_at)
            oldest = each;
    }
    int server = connect_to_server(via);
    if (server < 0)
        return NULL;
    wf_close(&oldest->server);
    *oldest = (flow){.via = via, .client = *client, .server = server};
    return oldest;
}

static void pass_datagram_to_server(traffic *all, const route *via)
{
    char bytes[MAX_DATAGRAM];
    address client = {.six = {0}};
    ssize_t got = recvfrom(via->listener, bytes, sizeof bytes, 0, &client.any, &(socklen_t){sizeof client});
    flow *own = got < 0 ? NULL : flow_of(all, via, &client);
    if (!own)
        return;
    own->used_at = wf_now();
    send(own->server, bytes, (size_t)got, 0);
}

static void pass_datagram_to_client(flow *own)
{
    char bytes[MAX_DATAGRAM];
    ssize_t got = recv(own->server, bytes, sizeof bytes, 0);
    if (got < 0)
        return;
    own->used_at = wf_now();
    sendto(own->via->listener, bytes, (size_t)got, 0, &own->client.any, sizeof own->client);
}

static bool has_room_for(const traffic *all, const route *via)
{
    return !via->to.port || via->transport == WF_UDP || all->connection_count < MAX_CONNECTIONS;
}

static void serve_route(traffic *all, const route *via)
{
    if (!via->to.port) {
        store_output(via);
    } else if (via->transport == WF_UDP) {
        pass_datagram_to_server(all, via);
    } else if (has_room_for(all, via)) {
        side *accepted = accept_connection(via);
        if (accepted)
            all->connections[all->connection_count++] = accepted;
    }
}

/* Waits until something is ready or `ending` is, and serves it. `watch` has room for all the descriptors. */
static void serve_once(traffic *all, struct pollfd *watch, int ending)
{
    struct pollfd *listeners = watch + 1;
    struct pollfd *servers = listeners + all->route_count;
    size_t flow_count = 0;
    watch[0] = (struct pollfd){ending, POLLIN, 0};
    for (size_t i = 0; i < all->route_count; i++)
        listeners[i] =
            (struct pollfd){has_room_for(all, &all->routes[i]) ? all->routes[i].listener : -1, POLLIN, 0};
    for (; flow_count < MAX_FLOWS && all->flows[flow_count].via; flow_count++)
        servers[flow_count] = (struct pollfd){all->flows[flow_count].server, POLLIN, 0};
    struct pollfd *sides = servers + flow_count;
    for (size_t i = 0; i < all->connection_count; i++) {
        sides[2 * i] = interest(&all->connections[i][0], &all->connections[i][1]);
        sides[2 * i + 1] = interest(&all->connections[i][1], &all->connections[i][0]);
    }
    poll(watch, (size_t)(sides - watch) + 2 * all->connection_count, -1);

    for (size_t i = all->connection_count; i--;) {
        bool is_ready = sides[2 * i].revents || sides[2 * i + 1].revents;
        if (is_ready && !exchange(all->connections[i])) {
            close_connection(all->connections[i]);
            all->connections[i] = all->connections[--all->connection_count];
        }
    }
    for (size_t i = 0; i < flow_count; i++)
        if (servers[i].revents)
            pass_datagram_to_client(&all->flows[i]);
    for (size_t i = 0; i < all->route_count; i++)
        if (listeners[i].revents)
            serve_route(all, &all->routes[i]);
}

static void *serve(void *argument)
{
    const wf_forwarder *forwarder = argument;
    traffic all = {.routes = (const route *)forwarder->routes.ptr,
                   .route_count = forwarder->routes.len / sizeof(route)};
    for (size_t i = 0; i < MAX_FLOWS; i++)
        all.flows[i].server = -1;
    struct pollfd *watch =
        calloc(1 + all.route_count + MAX_FLOWS + 2 * (size_t)MAX_CONNECTIONS, sizeof *watch);
    while (watch && !wf_alarm_is_due(&forwarder->ending))
        serve_once(&all, watch, forwarder->ending.fd);
    while (all.connection_count)
        close_connection(all.connections[--all.connection_count]);
    for (size_t i = 0; i < MAX_FLOWS; i++)
        wf_close(&all.flows[i].server);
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
        if (!via->to.port) {
            store_output(via);
            wf_close(&via->writer);
        }
        wf_close(&via->listener);
    }
    wf_buf_free(&forwarder->routes);
    forwarder->started = false;
}

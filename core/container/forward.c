#include "container/forward.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MAX_LINKS = 400, BUFFER = 32 * 1024, CONNECT_LIMIT_MS = 3000 };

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
        return (address){.six = {AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT}};
    return (address){.four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}};
}

static int add_route(wf_forwarder *forwarder, wf_box *from, int family, uint16_t *port, route to,
                     wf_error *err)
{
    WF_AUTO_FD int fd = -1;
    address at = loopback(family, *port);
    WF_TRY(wf_box_socket(&fd, from, family, err));
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &at.any, sizeof at) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &at.any, &(socklen_t){sizeof at}) < 0)
        return errno == EADDRINUSE ? wf_fail(err, WF_EEXISTS, "the port %u is in use", *port)
                                   : wf_fail_errno(err, "listen on the port %u", *port);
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
    route target = {-1, to, to_port};
    bool is_fixed = *port != 0;
    WF_TRY(add_route(forwarder, from, AF_INET, port, target, err));
    /* Some clients try only ::1 for localhost; not every machine has it. Another's server there would get
     * them. */
    return add_route(forwarder, from, AF_INET6, port, target, err) == WF_EEXISTS && is_fixed ? WF_EEXISTS
                                                                                             : WF_OK;
}

int wf_forward_output(int *writer, wf_forwarder *forwarder, int file, wf_error *err)
{
    int ends[2];
    if (!wf_buf_reserve(&forwarder->routes, sizeof(route)))
        return wf_fail_memory(err);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return wf_fail_errno(err, "make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    wf_buf_add(&forwarder->routes, &(route){ends[0], .writer = ends[1], .file = file}, sizeof(route));
    *writer = ends[1];
    return WF_OK;
}

/* Takes no more than the pipe holds now, so that a busy writer holds nothing up. */
static void store_output(const route *way)
{
    char bytes[BUFFER];
    int waiting = 0;
    ioctl(way->listener, FIONREAD, &waiting);
    for (ssize_t got; waiting > 0 && (got = read(way->listener, bytes, sizeof bytes)) > 0;
         waiting -= (int)got)
        if (wf_write_all(way->file, bytes, (size_t)got) < 0)
            return;
}

static int dial(const route *way, int family)
{
    WF_AUTO_FD int fd = -1;
    address at = loopback(family, way->port);
    wf_error ignored;
    int cause = 0;
    if (wf_box_socket(&fd, way->to, family, &ignored) < 0 ||
        (connect(fd, &at.any, sizeof at) < 0 && errno != EINPROGRESS) ||
        poll(&(struct pollfd){fd, POLLOUT, 0}, 1, CONNECT_LIMIT_MS) < 1 ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0 || cause)
        return -1;
    return wf_take_fd(&fd);
}

static side *take_call(const route *way)
{
    WF_AUTO_FD int caller = accept4(way->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (caller < 0)
        poll(NULL, 0, errno == EAGAIN ? 0 : 20); /* out of descriptors, it would spin */
    WF_AUTO_FD int called = caller < 0 ? -1 : dial(way, AF_INET);
    called = caller >= 0 && called < 0 ? dial(way, AF_INET6) : called;
    side *link = called < 0 ? NULL : calloc(2, sizeof *link);
    for (int i = 0; link && i < 2; i++) {
        link[i].fd = wf_take_fd(i ? &called : &caller);
        setsockopt(link[i].fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return link;
}

/* False if the connection is broken. */
static bool pass_on(side *from, const side *to)
{
    if (from->start == from->end && !from->ended) {
        ssize_t got = read(from->fd, from->bytes, sizeof from->bytes);
        if (got < 0)
            return errno == EAGAIN;
        from->start = 0;
        from->end = (size_t)got;
        if ((from->ended = !got))
            shutdown(to->fd, SHUT_WR);
    }
    ssize_t sent = from->start < from->end
                       ? send(to->fd, from->bytes + from->start, from->end - from->start, MSG_NOSIGNAL)
                       : 0;
    from->start += (size_t)WF_MAX(sent, 0);
    return sent >= 0 || errno == EAGAIN;
}

static struct pollfd interest(const side *own, const side *other)
{
    short events = (short)((own->start == own->end && !own->ended ? POLLIN : 0) |
                           (other->start < other->end ? POLLOUT : 0));
    return (struct pollfd){events ? own->fd : -1, events, 0};
}

static void hang_up(side *link)
{
    wf_close(&link[0].fd);
    wf_close(&link[1].fd);
    free(link);
}

static void *serve(void *argument)
{
    const wf_forwarder *forwarder = argument;
    const route *routes = (const route *)forwarder->routes.ptr;
    size_t route_count = forwarder->routes.len / sizeof *routes, count = 0;
    side *links[MAX_LINKS];
    struct pollfd *watch = calloc(1 + route_count + 2 * (size_t)MAX_LINKS, sizeof *watch);
    while (watch && !wf_alarm_is_due(&forwarder->ending)) {
        struct pollfd *sides = watch + 1 + route_count;
        watch[0] = (struct pollfd){forwarder->ending.fd, POLLIN, 0};
        for (size_t i = 0; i < route_count; i++)
            watch[1 + i] =
                (struct pollfd){count < MAX_LINKS || !routes[i].port ? routes[i].listener : -1, POLLIN, 0};
        for (size_t i = 0; i < 2 * count; i++)
            sides[i] = interest(&links[i / 2][i % 2], &links[i / 2][1 - i % 2]);
        poll(watch, 1 + route_count + 2 * count, -1);
        for (size_t i = count; i--;) {
            side *link = links[i];
            if ((sides[2 * i].revents || sides[2 * i + 1].revents) &&
                (!pass_on(&link[0], &link[1]) || !pass_on(&link[1], &link[0]) ||
                 (link[0].ended && link[1].ended))) {
                hang_up(link);
                links[i] = links[--count];
            }
        }
        for (size_t i = 0; i < route_count; i++)
            if (watch[1 + i].revents && !routes[i].port)
                store_output(&routes[i]);
            else if (watch[1 + i].revents && count < MAX_LINKS && (links[count] = take_call(&routes[i])))
                count++;
    }
    while (count)
        hang_up(links[--count]);
    free(watch);
    return NULL;
}

int wf_forwarder_start(wf_forwarder *forwarder, wf_error *err)
{
    if (!forwarder->routes.len)
        return WF_OK;
    WF_TRY(wf_alarm_init(&forwarder->ending, err));
    int status = wf_thread_start(&forwarder->thread, serve, forwarder, err);
    if (!(forwarder->started = status == 0))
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
        route *way = (route *)forwarder->routes.ptr + i;
        if (!way->port) {
            store_output(way);
            wf_close(&way->writer);
        }
        wf_close(&way->listener);
    }
    wf_buf_free(&forwarder->routes);
    forwarder->started = false;
}

#include "net/acceptor.h"

#include "base/file.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/epoll.h>

int wf_listen_on_loopback(int socket, uint16_t *port, wf_error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int reuse = 1;
    /* Otherwise a connection that has just ended would keep a port that is asked for by its number. */
    if (*port)
        setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    if (bind(socket, (struct sockaddr *)&address, size) < 0 || listen(socket, SOMAXCONN) < 0 ||
        getsockname(socket, (struct sockaddr *)&address, &size) < 0) {
        wf_error_set_errno(err, "listen at 127.0.0.1:%u", *port);
        return wf_recode(err, errno == EADDRINUSE ? WF_EEXISTS : wf_error_code(err));
    }
    *port = ntohs(address.sin_port);
    return WF_OK;
}

static wf_listening *listeners_of(const wf_acceptor *acceptor, size_t *count)
{
    *count = acceptor->listeners.len / sizeof(wf_listening);
    return (wf_listening *)(void *)acceptor->listeners.ptr;
}

/* Accepts one connection, unless the socket has been removed meanwhile. Returns false if that failed for want
 * of descriptors or memory. */
static bool accept_one(wf_acceptor *acceptor, int socket)
{
    bool has_run_out = false;
    size_t count;
    pthread_mutex_lock(&acceptor->lock);
    const wf_listening *listeners = listeners_of(acceptor, &count);
    for (size_t i = 0; i < count; i++) {
        if (listeners[i].socket != socket)
            continue;
        int connection = accept4(socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        has_run_out = connection < 0 && wf_is_resource_error(errno);
        if (connection >= 0 || has_run_out)
            listeners[i].on_connection(listeners[i].user, connection);
    }
    pthread_mutex_unlock(&acceptor->lock);
    return !has_run_out;
}

static void *accept_connections(void *user)
{
    enum { RETRY_MS = 200 };
    wf_acceptor *acceptor = user;
    while (!wf_alarm_is_due(&acceptor->ending)) {
        struct epoll_event event;
        if (epoll_wait(acceptor->epoll, &event, 1, -1) == 1 && !accept_one(acceptor, event.data.fd))
            poll(&(struct pollfd){.fd = acceptor->ending.fd, .events = POLLIN}, 1, RETRY_MS);
    }
    return NULL;
}

static int watch(const wf_acceptor *acceptor, int fd, wf_error *err)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (acceptor->epoll < 0 || epoll_ctl(acceptor->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
        return wf_fail_errno(err, "wait for connections");
    return WF_OK;
}

static int start(wf_acceptor *acceptor, wf_error *err)
{
    WF_TRY(wf_alarm_init(&acceptor->ending, err));
    acceptor->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (watch(acceptor, acceptor->ending.fd, err) < 0 ||
        wf_thread_start(&acceptor->thread, accept_connections, acceptor, err) < 0) {
        wf_close(&acceptor->epoll);
        wf_alarm_free(&acceptor->ending);
        return wf_error_code(err);
    }
    acceptor->is_started = true;
    return WF_OK;
}

static int add(wf_acceptor *acceptor, const wf_listening *listener, wf_error *err)
{
    if (!acceptor->is_started)
        WF_TRY(start(acceptor, err));
    if (!wf_buf_reserve(&acceptor->listeners, sizeof *listener))
        return wf_fail_memory(err);
    WF_TRY(watch(acceptor, listener->socket, err));
    wf_buf_add(&acceptor->listeners, listener, sizeof *listener);
    return WF_OK;
}

int wf_acceptor_add(wf_acceptor *acceptor, wf_listening listener, wf_error *err)
{
    pthread_mutex_lock(&acceptor->lock);
    int status = add(acceptor, &listener, err);
    pthread_mutex_unlock(&acceptor->lock);
    if (status < 0)
        wf_close(&listener.socket);
    return status;
}

void wf_acceptor_remove(wf_acceptor *acceptor, const void *user_or_owner)
{
    size_t count;
    pthread_mutex_lock(&acceptor->lock);
    wf_listening *listeners = listeners_of(acceptor, &count);
    for (size_t i = count; i--;) {
        if (listeners[i].user != user_or_owner && listeners[i].owner != user_or_owner)
            continue;
        /* Closing is not enough while a process that is being started has a copy of the socket. */
        epoll_ctl(acceptor->epoll, EPOLL_CTL_DEL, listeners[i].socket, NULL);
        wf_close(&listeners[i].socket);
        listeners[i] = listeners[--count];
        wf_buf_resize(&acceptor->listeners, count * sizeof *listeners);
    }
    pthread_mutex_unlock(&acceptor->lock);
}

void wf_acceptor_free(wf_acceptor *acceptor)
{
    if (!acceptor->is_started)
        return;
    wf_alarm_ring(&acceptor->ending);
    pthread_join(acceptor->thread, NULL);
    wf_alarm_free(&acceptor->ending);
    wf_close(&acceptor->epoll);
    wf_buf_free(&acceptor->listeners);
    acceptor->is_started = false;
}

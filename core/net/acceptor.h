/* acceptor.h: one thread that accepts the connections of many listening sockets, so that a socket to which
 * nobody connects costs no thread of its own. Any thread may add and remove sockets. */
#pragma once

#include "base/buf.h"
#include "base/stop.h"

/* Initialise it with WF_ACCEPTOR_INIT. Its thread starts with the first socket. */
typedef struct wf_acceptor {
    pthread_mutex_t lock;
    wf_buf listeners; /* of wf_listening */
    bool is_started;
    int epoll;
    wf_alarm ending;
    pthread_t thread;
} wf_acceptor;

#define WF_ACCEPTOR_INIT ((wf_acceptor){.lock = PTHREAD_MUTEX_INITIALIZER})

/* A listening socket, and who gets its connections. */
typedef struct wf_listening {
    int socket;
    /* Takes over a connection, on the acceptor's thread. If none could be accepted, that is -1 with errno. */
    void (*on_connection)(void *user, int connection);
    void *user;
    const void *owner; /* what it goes with, if that ends sooner than `user`; may be NULL */
} wf_listening;

/* Has a TCP socket listen at 127.0.0.1 in its network. A *port of 0 is set to a free one. One that is taken
 * is WF_EEXISTS. */
WF_MUST_USE int wf_listen_on_loopback(int socket, uint16_t *port, wf_error *err);
/* Adds a listener whose socket is non-blocking, and takes that over. */
WF_MUST_USE int wf_acceptor_add(wf_acceptor *acceptor, wf_listening listener, wf_error *err);
/* Closes the listeners that have this `user` or `owner`. Their callbacks have ended when it returns. */
void wf_acceptor_remove(wf_acceptor *acceptor, const void *user_or_owner);
/* Ends the thread. No listener may be left. The acceptor can be used again. */
void wf_acceptor_free(wf_acceptor *acceptor);

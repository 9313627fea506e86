#include "job/docker/relay.h"

#include "base/file.h"
#include "job/docker/container_filters.h"
#include "job/docker/request.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_CLIENTS = 256, RETRY_MS = 200, SERVED = -1 };

/* A connection, and the thread that serves it. */
typedef struct relay_client {
    wf_relay *relay;
    int socket;
    wf_alarm gone;
    pthread_t thread;
    atomic_bool is_served;
} relay_client;

/* Its thread accepts clients, sees them go, and joins their threads. No other touches `clients`. */
struct wf_relay {
    struct wf_job_run *job;
    wf_container_filters containers;
    int listener;
    int notices[2]; /* a pipe of ints: a socket to serve, or SERVED when a client's thread ends */
    wf_alarm ending;
    pthread_t thread;
    relay_client *clients[MAX_CLIENTS];
    size_t count;
};

static bool notify(const wf_relay *relay, int notice)
{
    return write(relay->notices[1], &notice, sizeof notice) == sizeof notice;
}

static void *serve_client(void *user)
{
    relay_client *client = user;
    wf_stop ending = {NULL, WF_KILLED, &client->relay->ending, 0};
    wf_stop gone = {&ending, WF_CANCELLED, &client->gone, 0};
    wf_docker_request_serve(client->relay->job, &client->relay->containers, client->socket, &gone);
    client->is_served = true;
    notify(client->relay, SERVED);
    return NULL;
}

/* Takes the socket over if it succeeds. */
static int add_client(wf_relay *relay, int socket, wf_error *err)
{
    if (relay->count == MAX_CLIENTS)
        return wf_fail(err, WF_EINVAL, "the job has %d connections to its Docker engine, which is the most",
                       MAX_CLIENTS);
    relay_client *client = malloc(sizeof *client);
    if (!client)
        return wf_fail_memory(err);
    *client = (relay_client){.relay = relay, .socket = socket};
    if (wf_alarm_init(&client->gone, err) < 0 ||
        wf_thread_start(&client->thread, serve_client, client, err) < 0) {
        wf_alarm_free(&client->gone);
        free(client);
        return wf_error_code(err);
    }
    relay->clients[relay->count++] = client;
    return WF_OK;
}

static void remove_client(wf_relay *relay, size_t index)
{
    relay_client *client = relay->clients[index];
    pthread_join(client->thread, NULL);
    wf_close(&client->socket);
    wf_alarm_free(&client->gone);
    free(client);
    relay->clients[index] = relay->clients[--relay->count];
}

static void admit(wf_relay *relay, int socket)
{
    wf_error err;
    if (add_client(relay, socket, &err) < 0) {
        wf_docker_request_refuse(socket, &err);
        close(socket);
    }
}

static void accept_client(wf_relay *relay)
{
    int socket = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket >= 0)
        admit(relay, socket);
    else if (errno != EAGAIN)
        poll(&(struct pollfd){.fd = relay->ending.fd, .events = POLLIN}, 1, RETRY_MS);
}

static void read_notices(wf_relay *relay)
{
    for (int notice; read(relay->notices[0], &notice, sizeof notice) == sizeof notice;) {
        if (notice != SERVED)
            admit(relay, notice);
    }
}

/* Waits for something to happen, and deals with it. */
static void attend(wf_relay *relay)
{
    enum { LISTENER, NOTICES, ENDING, CLIENTS };
    struct pollfd fds[CLIENTS + MAX_CLIENTS] = {
        {relay->listener, POLLIN, 0}, {relay->notices[0], POLLIN, 0}, {relay->ending.fd, POLLIN, 0}};
    /* With no events asked for, a socket reports only that it is closed in both directions. */
    for (size_t i = 0; i < relay->count; i++)
        fds[CLIENTS + i].fd = wf_alarm_is_due(&relay->clients[i]->gone) ? -1 : relay->clients[i]->socket;
    poll(fds, CLIENTS + relay->count, -1);
    for (size_t i = 0; i < relay->count; i++) {
        if (fds[CLIENTS + i].revents)
            wf_alarm_ring(&relay->clients[i]->gone);
    }
    read_notices(relay);
    for (size_t i = relay->count; i--;) {
        if (relay->clients[i]->is_served)
            remove_client(relay, i);
    }
    if (fds[LISTENER].revents)
        accept_client(relay);
}

static void *run_relay(void *user)
{
    wf_relay *relay = user;
    while (!wf_alarm_is_due(&relay->ending))
        attend(relay);
    wf_close(&relay->listener);
    read_notices(relay);
    while (relay->count)
        remove_client(relay, 0);
    wf_health_checks_end(&relay->containers);
    return NULL;
}

static void free_relay(wf_relay *relay)
{
    wf_close(&relay->listener);
    wf_close(&relay->notices[0]);
    wf_close(&relay->notices[1]);
    wf_alarm_free(&relay->ending);
    wf_arena_free(&relay->containers.arena);
    free(relay);
}

static int start_relay(wf_relay *relay, wf_error *err)
{
    WF_TRY(wf_alarm_init(&relay->ending, err));
    if (pipe2(relay->notices, O_CLOEXEC | O_NONBLOCK) < 0 || fcntl(relay->listener, F_SETFL, O_NONBLOCK) < 0)
        return wf_fail_errno(err, "wait for connections to %s", WF_DOCKER_SOCKET);
    return wf_thread_start(&relay->thread, run_relay, relay, err);
}

int wf_relay_start(wf_relay **out, struct wf_job_run *job, int listener, wf_error *err)
{
    wf_relay *relay = malloc(sizeof *relay);
    if (!relay) {
        wf_close(&listener);
        return wf_fail_memory(err);
    }
    *relay = (wf_relay){
        .job = job, .containers = WF_CONTAINER_FILTERS_INIT, .listener = listener, .notices = {-1, -1}};
    if (start_relay(relay, err) < 0) {
        free_relay(relay);
        return wf_error_code(err);
    }
    *out = relay;
    return WF_OK;
}

int wf_relay_connect(int *out, wf_relay *relay, wf_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return wf_fail_errno(err, "make a socket");
    if (fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0 || !notify(relay, ends[1])) {
        wf_close(&ends[0]);
        wf_close(&ends[1]);
        return wf_fail_errno(err, "connect to %s", WF_DOCKER_SOCKET);
    }
    *out = ends[0];
    return WF_OK;
}

void wf_relay_end(wf_relay *relay)
{
    if (!relay)
        return;
    wf_alarm_ring(&relay->ending);
    pthread_join(relay->thread, NULL);
    free_relay(relay);
}

#include "base/stop.h"

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t wf_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t wf_wall_time(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t wf_later(int64_t moment, double delay)
{
    if (moment == WF_NEVER || !(delay < 1e15))
        return WF_NEVER;
    return moment + (int64_t)WF_MAX(delay, 0);
}

/* Lua's limit on nested C calls, and ours on nested values, count on more than a host's default may be. */
enum { LEAST_STACK = 8 << 20 };

typedef struct thread_start {
    void *(*body)(void *);
    void *argument;
} thread_start;

static void *enter_thread(void *boxed)
{
    thread_start start = *(thread_start *)boxed;
    free(boxed);
    uselocale(wf_c_locale());
    return start.body(start.argument);
}

size_t wf_count_processors(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 0;
    return (size_t)CPU_COUNT(&allowed);
}

int wf_thread_start(pthread_t *out, void *(*body)(void *), void *argument, wf_error *err)
{
    thread_start *start = malloc(sizeof *start);
    if (!start)
        return wf_fail_memory(err);
    *start = (thread_start){.body = body, .argument = argument};

    /* With SIGPIPE and SIGXFSZ blocked, the thread's failed writes are plain errors. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_attr_t attributes;
    size_t stack = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack);
    pthread_attr_setstacksize(&attributes, WF_MAX(stack, (size_t)LEAST_STACK));
    errno = 0;
    int failure = pthread_create(out, &attributes, enter_thread, start);
    if (failure && errno == ENOMEM)
        failure = ENOMEM; /* which glibc returns as EAGAIN */
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!failure)
        return WF_OK;
    free(start);
    errno = failure;
    return wf_fail_errno(err, "start a thread");
}

int wf_alarm_init(wf_alarm *alarm, wf_error *err)
{
    atomic_init(&alarm->at, WF_NEVER);
    alarm->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (alarm->fd < 0)
        return wf_fail_errno(err, "make an event descriptor");
    return WF_OK;
}

void wf_alarm_set(wf_alarm *alarm, int64_t at)
{
    int64_t current = atomic_load(&alarm->at);
    while (at < current && !atomic_compare_exchange_weak(&alarm->at, &current, at))
        continue;
}

bool wf_alarm_move(wf_alarm *alarm, int64_t from, int64_t to)
{
    return from > wf_now() && atomic_compare_exchange_strong(&alarm->at, &from, to);
}

void wf_alarm_ring(wf_alarm *alarm)
{
    int saved = errno;
    wf_alarm_set(alarm, wf_now());
    eventfd_write(alarm->fd, 1);
    errno = saved;
}

bool wf_alarm_is_due(const wf_alarm *alarm)
{
    int64_t at = atomic_load(&alarm->at);
    return at <= wf_now();
}

void wf_alarm_free(wf_alarm *alarm)
{
    wf_close(&alarm->fd);
}

static int64_t due_at(const wf_stop *stop)
{
    if (!stop->alarm)
        return stop->time;
    return wf_later(atomic_load(&stop->alarm->at), (double)stop->time);
}

wf_stop_reason wf_stop_check(const wf_stop *stop)
{
    wf_stop_reason reason = WF_GO_ON;
    for (int64_t now = wf_now(); stop; stop = stop->outer)
        if (stop->reason > reason && due_at(stop) <= now)
            reason = stop->reason;
    return reason;
}

int wf_stop_fail(const wf_stop *stop, wf_error *err)
{
    wf_stop_reason reason = wf_stop_check(stop);
    if (reason == WF_GO_ON)
        return WF_OK;
    return wf_fail(err, WF_ESTOPPED, "%s", reason == WF_TIMED_OUT ? "timed out" : "cancelled");
}

static bool is_polled(const struct pollfd *fds, size_t count, int fd)
{
    for (size_t i = 0; i < count; i++)
        if (fds[i].fd == fd)
            return true;
    return false;
}

static int poll_timeout(int64_t now, int64_t until)
{
    if (until == WF_NEVER)
        return -1;
    return (int)WF_MIN(WF_MAX(until - now, 0), INT_MAX);
}

void wf_stop_poll(const wf_stop *stop, wf_stop_reason known, struct pollfd *fds, size_t count, int64_t until)
{
    struct pollfd all[WF_STOP_MAX_FDS + 16];
    size_t total = count;
    for (size_t i = 0; i < count; i++)
        all[i] = (struct pollfd){fds[i].fd, fds[i].events, 0};

    int64_t now = wf_now();
    for (; stop; stop = stop->outer) {
        if (stop->reason <= known)
            continue;
        /* An alarm that is due stays readable, so from then on only its time is watched. */
        if (stop->alarm && atomic_load(&stop->alarm->at) > now && !is_polled(all, total, stop->alarm->fd)) {
            if (total < WF_COUNT(all))
                all[total++] = (struct pollfd){stop->alarm->fd, POLLIN, 0};
            else
                until = WF_MIN(until, now + 50);
        }
        int64_t due = due_at(stop);
        until = WF_MIN(until, due);
    }
    poll(all, total, poll_timeout(now, until));
    for (size_t i = 0; i < count; i++)
        fds[i].revents = all[i].revents;
}

int wf_stop_wait(const wf_stop *stop, int fd, short events, int64_t until, wf_error *err)
{
    struct pollfd polled = {fd, events, 0};
    do {
        WF_TRY(wf_stop_fail(stop, err));
        wf_stop_poll(stop, WF_GO_ON, &polled, 1, until);
    } while (!polled.revents && wf_now() < until);
    return WF_OK;
}

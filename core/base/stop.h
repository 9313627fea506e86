/* stop.h: time, threads, and waits that can be cancelled. Times are milliseconds. */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#define WF_NEVER INT64_MAX

/* Reads the monotonic clock. */
int64_t wf_now(void);
/* Reads the time since 1970. */
int64_t wf_wall_time(void);
/* Returns the moment `delay` after `moment`, or WF_NEVER if that is too far. */
int64_t wf_later(int64_t moment, double delay);

/* Counts the processors that this process may use. Gives 0 if that is unknown. */
size_t wf_count_processors(void);
/* Starts a thread that uses the "C" locale and takes none of the host's signals. */
WF_MUST_USE int wf_thread_start(pthread_t *out, void *(*body)(void *), void *argument, wf_error *err);

/* An alarm goes off once: at a set moment, or sooner when any thread or signal handler rings it. */
typedef struct wf_alarm {
    _Atomic int64_t at;
    int fd; /* readable once rung */
} wf_alarm;

/* Makes an alarm that is set to WF_NEVER. */
WF_MUST_USE int wf_alarm_init(wf_alarm *alarm, wf_error *err);
/* Sets the alarm to `at`, unless it is set to an earlier moment. Wakes nobody. */
void wf_alarm_set(wf_alarm *alarm, int64_t at);
/* Moves the alarm's moment, unless that is no longer `from` or has come. Returns whether it did. */
bool wf_alarm_move(wf_alarm *alarm, int64_t from, int64_t to);
/* Makes the alarm go off now, and wakes those who wait for it. Keeps errno. */
void wf_alarm_ring(wf_alarm *alarm);
bool wf_alarm_is_due(const wf_alarm *alarm);
void wf_alarm_free(wf_alarm *alarm);

/* Why work is to stop, from the least urgent reason to the most. */
typedef enum wf_stop_reason { WF_GO_ON, WF_TIMED_OUT, WF_CANCELLED, WF_KILLED } wf_stop_reason;

/* One reason to stop some work, linked to the reasons of the work around it. NULL never stops. */
typedef struct wf_stop {
    const struct wf_stop *outer;
    wf_stop_reason reason;
    const wf_alarm *alarm; /* may be NULL */
    int64_t time; /* when the reason starts to hold: a delay after the alarm, or a moment if there is none */
} wf_stop;

/* Returns the most urgent reason that holds now. */
wf_stop_reason wf_stop_check(const wf_stop *stop);
/* Fails with WF_ESTOPPED if any reason holds. */
WF_MUST_USE int wf_stop_fail(const wf_stop *stop, wf_error *err);

enum { WF_STOP_MAX_FDS = 4 };

/* Waits until a descriptor is ready, `until` has come, or a reason more urgent than `known` holds. It may
 * return early, so call it in a loop. */
void wf_stop_poll(const wf_stop *stop, wf_stop_reason known, struct pollfd *fds, size_t count, int64_t until);
/* Waits for `events` on `fd` (-1 for none) or for `until`. Fails with WF_ESTOPPED once a reason holds. */
WF_MUST_USE int wf_stop_wait(const wf_stop *stop, int fd, short events, int64_t until, wf_error *err);

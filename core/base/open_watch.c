#include "base/open_watch.h"

#include "base/file.h"
#include "base/stop.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

/* Events gather for this long, so that a build does not wake the reader at each file. The kernel queues
 * 16,384 by default. */
enum { GATHER_MS = 5 };

struct wf_open_watch {
    int events;
    wf_alarm ending;
    pthread_t reader;
    bool has_reader;

    pthread_mutex_t lock; /* for the rest */
    wf_arena arena;
    wf_value *labels; /* by watch descriptor, which counts from 1 */
    wf_value *opened;
    bool has_missed;
};

static void take_event(wf_open_watch *watch, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        watch->has_missed = true;
    if (!(event->mask & IN_OPEN) || event->mask & IN_ISDIR || !event->len)
        return;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *label = wf_value_text(wf_value_at(watch->labels, (size_t)event->wd - 1));
    const char *path = wf_path_join(&scratch, label, event->name);
    if (scratch.failed)
        watch->has_missed = true;
    else if (!wf_find(watch->opened, path))
        wf_set(&watch->arena, watch->opened, wf_strdup(&watch->arena, path), NULL);
}

static void take_events(wf_open_watch *watch)
{
    _Alignas(struct inotify_event) char block[32 * 1024];
    pthread_mutex_lock(&watch->lock);
    ssize_t got;
    while ((got = read(watch->events, block, sizeof block)) > 0) {
        for (const char *next = block; next < block + got;) {
            const struct inotify_event *event = (const struct inotify_event *)next;
            take_event(watch, event);
            next += sizeof *event + event->len;
        }
    }
    if (errno != EAGAIN)
        watch->has_missed = true;
    pthread_mutex_unlock(&watch->lock);
}

static void *read_events(void *argument)
{
    wf_open_watch *watch = argument;
    wf_stop stop = {.reason = WF_CANCELLED, .alarm = &watch->ending};
    wf_error ended;
    while (wf_stop_wait(&stop, watch->events, POLLIN, WF_NEVER, &ended) == 0 &&
           wf_stop_wait(&stop, -1, 0, wf_now() + GATHER_MS, &ended) == 0)
        take_events(watch);
    return NULL;
}

wf_open_watch *wf_open_watch_start(void)
{
    wf_open_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (wf_open_watch){.events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
                             .ending.fd = -1,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    watch->labels = wf_array(&watch->arena);
    watch->opened = wf_map(&watch->arena);
    wf_error err;
    watch->has_reader = watch->events >= 0 && wf_alarm_init(&watch->ending, &err) == 0 &&
                        wf_thread_start(&watch->reader, read_events, watch, &err) == 0;
    if (watch->has_reader)
        return watch;
    wf_open_watch_free(watch);
    return NULL;
}

void wf_open_watch_add(wf_open_watch *watch, int at, const char *path, const char *label)
{
    if (!watch)
        return;
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *whole = wf_format(&scratch, "/proc/self/fd/%d/%s", at, path);
    pthread_mutex_lock(&watch->lock);
    int number = inotify_add_watch(watch->events, whole, IN_OPEN | IN_ONLYDIR | IN_DONT_FOLLOW);
    size_t count = wf_value_count(watch->labels);
    if (number > 0 && (size_t)number > count)
        wf_push(&watch->arena, watch->labels, wf_string_copy(&watch->arena, wf_span_of(label)));
    else if (number < 0 || !wf_streq(wf_value_text(wf_value_at(watch->labels, (size_t)number - 1)), label))
        watch->has_missed = true; /* it cannot be watched, or is reported under another name already */
    pthread_mutex_unlock(&watch->lock);
}

static void end_reader(wf_open_watch *watch)
{
    if (!watch->has_reader)
        return;
    wf_alarm_ring(&watch->ending);
    pthread_join(watch->reader, NULL);
    watch->has_reader = false;
}

const wf_value *wf_open_watch_finish(wf_open_watch *watch)
{
    if (!watch)
        return NULL;
    end_reader(watch);
    take_events(watch);
    /* Closing waits until the kernel has freed the watches. It starts on that now, beside our own work. */
    for (size_t number = 1; number <= wf_value_count(watch->labels); number++)
        inotify_rm_watch(watch->events, (int)number);
    return watch->has_missed || watch->arena.failed ? NULL : watch->opened;
}

void wf_open_watch_free(wf_open_watch *watch)
{
    if (!watch)
        return;
    end_reader(watch);
    wf_close(&watch->events);
    wf_alarm_free(&watch->ending);
    wf_arena_free(&watch->arena);
    free(watch);
}

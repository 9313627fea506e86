#include "events/events.h"

#include "base/file.h"
#include "base/json.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { QUEUE_BYTES = 1 << 20 };

struct wf_events {
    pthread_mutex_t lock;
    pthread_cond_t room;
    wf_buf queue;     /* of owned events */
    size_t bytes;     /* that they take */
    bool bounded;     /* emitting waits for the dispatcher; off while that thread is itself busy loading */
    int ready;        /* readable while events wait */
    int journal;      /* every event but output is appended here, once it is set */
    off_t end_offset; /* where the run's last event starts in the journal; -1 until it is stored */
    wf_error error;   /* the first event that was lost */
};

int wf_events_new(wf_events **out, wf_error *err)
{
    WF_AUTO_FD int ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ready < 0)
        return wf_fail_errno(err, "make an event descriptor");
    wf_events *events = malloc(sizeof *events);
    if (!events)
        return wf_fail_memory(err);
    *events = (wf_events){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .room = PTHREAD_COND_INITIALIZER,
                          .ready = wf_take_fd(&ready),
                          .journal = -1,
                          .end_offset = -1};
    *out = events;
    return WF_OK;
}

void wf_events_free(wf_events *events)
{
    if (!events)
        return;
    wf_events_dispatch(events, NULL, NULL);
    wf_close(&events->ready);
    wf_close(&events->journal);
    free(events);
}

int wf_events_fd(const wf_events *events)
{
    return events->ready;
}

void wf_events_wake(const wf_events *events)
{
    eventfd_write(events->ready, 1);
}

void wf_events_set_bounded(wf_events *events, bool bounded)
{
    events->bounded = bounded;
}

/* wf_failed_allocations, as it was when this thread began its latest event. */
static _Thread_local unsigned failed_before_event;

wf_value *wf_event(wf_arena *arena, const char *type)
{
    failed_before_event = wf_failed_allocations;
    wf_value *event = wf_object(arena);
    wf_set_text(arena, event, "type", type);
    wf_set_number(arena, event, "time", (double)wf_wall_time());
    return event;
}

/* Notes a failure by errno. The journal may now end in half a line, so nothing more is added to it. */
static void give_up_journal(wf_events *events)
{
    wf_error_set_errno(&events->error, "write the run's record");
    wf_close(&events->journal);
}

static void append(wf_events *events, const wf_buf *lines)
{
    if (events->journal >= 0 && wf_write_all(events->journal, lines->ptr, lines->len) < 0)
        give_up_journal(events);
}

void wf_events_store(wf_events *events, int journal)
{
    WF_AUTO_BUF wf_buf lines = {0};
    pthread_mutex_lock(&events->lock);
    for (size_t i = 0; i < events->queue.len / sizeof(wf_value *); i++) {
        wf_json_write(&lines, ((wf_value **)events->queue.ptr)[i], WF_JSON_BYTES);
        wf_buf_putc(&lines, '\n');
    }
    events->journal = journal;
    if (wf_buf_check(&lines, &events->error) == 0)
        append(events, &lines);
    pthread_mutex_unlock(&events->lock);
}

/* Queues an owned event, which it takes over, and appends `line` (may be NULL) to the journal. A NULL event
 * counts as lost. */
static void enqueue(wf_events *events, wf_value *event, const wf_buf *line)
{
    pthread_mutex_lock(&events->lock);
    while (events->bounded && events->bytes > QUEUE_BYTES)
        pthread_cond_wait(&events->room, &events->lock);
    bool whole = event && !wf_owned_arena(event)->failed;
    if (whole && line && events->end_offset < 0)
        append(events, line);
    bool is_first = !events->queue.len;
    if (whole && wf_buf_reserve(&events->queue, sizeof(wf_value *))) {
        wf_buf_add(&events->queue, &event, sizeof(wf_value *));
        events->bytes += wf_owned_arena(event)->total;
    } else {
        wf_error_set(&events->error, WF_ENOMEM, "out of memory: events were lost");
        wf_value_free(event);
    }
    pthread_mutex_unlock(&events->lock);
    if (is_first) /* only now, or the dispatcher would wake up to a lock that is held */
        eventfd_write(events->ready, 1);
}

static void copy_masked(wf_value *copy, wf_masker *masker, const wf_value *event)
{
    /* Readers depend on these words, which come from us and never from a secret. */
    static const char unmasked_keys[] = "type result conclusion outcome level severity gap kind";
    wf_arena *arena = wf_owned_arena(copy);
    WF_EACH(entry, event) {
        const char *key = wf_strdup(arena, entry->key);
        if (wf_word_in(entry->key, unmasked_keys))
            wf_set(arena, copy, key, wf_value_copy(arena, entry->value));
        else
            wf_set(arena, copy, key, wf_mask_value(masker, arena, entry->value));
    }
}

/* Gives an owned, masked copy of an event, and writes it to `line`. Gives NULL if any of it may be missing
 * for want of memory. */
static wf_value *mask_event(wf_buf *line, wf_masker *masker, const wf_value *event)
{
    wf_value *copy = NULL;
    if (event)
        copy = wf_owned_new();
    if (copy) {
        copy_masked(copy, masker, event);
        wf_json_write(line, copy, WF_JSON_BYTES);
        wf_buf_putc(line, '\n');
    }
    if (wf_failed_allocations == failed_before_event)
        return copy;
    failed_before_event = wf_failed_allocations;
    wf_value_free(copy);
    return NULL;
}

void wf_emit(wf_events *events, wf_masker *masker, const wf_value *event)
{
    WF_AUTO_BUF wf_buf line = {0};
    enqueue(events, mask_event(&line, masker, event), &line);
}

/* Notes where the last event goes, or removes the one that is there. That takes no space on the disk. */
static void make_way_for_end(wf_events *events)
{
    if (events->journal < 0)
        return;
    bool is_ready;
    if (events->end_offset < 0) {
        events->end_offset = lseek(events->journal, 0, SEEK_END);
        is_ready = events->end_offset >= 0;
    } else {
        is_ready = ftruncate(events->journal, events->end_offset) == 0;
    }
    if (!is_ready)
        give_up_journal(events);
}

int wf_events_store_end(wf_events *events, wf_masker *masker, const wf_value *last, wf_error *err)
{
    WF_AUTO_BUF wf_buf line = {0};
    wf_value *copy = mask_event(&line, masker, last);
    bool whole = copy != NULL;
    wf_value_free(copy);
    pthread_mutex_lock(&events->lock);
    make_way_for_end(events);
    if (whole)
        append(events, &line);
    pthread_mutex_unlock(&events->lock);
    if (!whole)
        return wf_fail_memory(err);
    return wf_events_check(events, err);
}

void wf_events_close_journal(wf_events *events)
{
    pthread_mutex_lock(&events->lock);
    wf_close(&events->journal);
    pthread_mutex_unlock(&events->lock);
}

void wf_emit_output(wf_events *events, int job, int step, wf_span text)
{
    wf_value *event = wf_owned_new();
    if (event) {
        wf_arena *arena = wf_owned_arena(event);
        wf_set_text(arena, event, "type", "log");
        wf_set_number(arena, event, "time", (double)wf_wall_time());
        wf_set_number(arena, event, "job", job);
        wf_set_number(arena, event, "step", step);
        wf_set(arena, event, "text", wf_string_copy(arena, text));
    }
    enqueue(events, event, NULL);
}

void wf_emit_message_v(wf_events *events, wf_masker *masker, const char *type, const char *format,
                       va_list args)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_event(&arena, type);
    wf_set_text(&arena, event, "message", wf_vformat(&arena, format, args));
    wf_emit(events, masker, event);
}

void wf_emit_message(wf_events *events, wf_masker *masker, const char *type, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wf_emit_message_v(events, masker, type, format, args);
    va_end(args);
}

void wf_emit_gap(wf_events *events, wf_masker *masker, wf_gap gap, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *event = wf_event(&arena, "warning");
    if (gap.job)
        wf_set_number(&arena, event, "job", gap.job);
    wf_set_text(&arena, event, "gap", gap.kind);
    wf_set_text(&arena, event, "name", gap.name);
    va_list args;
    va_start(args, format);
    wf_set_text(&arena, event, "message", wf_vformat(&arena, format, args));
    va_end(args);
    wf_emit(events, masker, event);
}

void wf_events_dispatch(wf_events *events, wf_event_callback callback, void *user)
{
    eventfd_t ignored;
    pthread_mutex_lock(&events->lock);
    WF_AUTO_BUF wf_buf batch = events->queue;
    events->queue = (wf_buf){0};
    events->bytes = 0;
    eventfd_read(events->ready, &ignored);
    pthread_cond_broadcast(&events->room);
    pthread_mutex_unlock(&events->lock);

    for (size_t i = 0; i < batch.len / sizeof(wf_value *); i++) {
        wf_value *event = ((wf_value **)batch.ptr)[i];
        if (callback)
            callback(event, user);
        wf_value_free(event);
    }
}

int wf_events_check(wf_events *events, wf_error *err)
{
    pthread_mutex_lock(&events->lock);
    int status = events->error.code;
    if (status < 0)
        *err = events->error;
    pthread_mutex_unlock(&events->lock);
    return status;
}

wf_value *wf_artifacts_left(wf_arena *arena, const wf_value *events, const wf_value *deletion)
{
    wf_value *left = wf_kind_of(events) == WF_ARRAY ? wf_array(arena) : wf_map(arena);
    WF_EACH(entry, events) {
        if (wf_number_at(entry->value, "id") == wf_number_at(deletion, "id"))
            continue;
        if (entry->key)
            wf_set(arena, left, entry->key, entry->value);
        else
            wf_push(arena, left, entry->value);
    }
    return left;
}

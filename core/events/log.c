#include "events/internal.h"

#include "base/file.h"
#include "process/child.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_EVENT_TEXT = 128 << 10, TAIL_LINES = 20, TAIL_BYTES = 4096 };

int wf_log_open(wf_log *log, wf_events *events, wf_masker *masker, int job, const char *path, wf_error *err)
{
    *log =
        (wf_log){.events = events, .masker = masker, .job = job, .fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!path)
        return WF_OK;
    log->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (log->fd < 0)
        return wf_fail_errno(err, "write the log %s", path);
    return WF_OK;
}

int wf_log_continue(wf_log *log, const char *path, wf_error *err)
{
    log->fd = open(path, O_RDWR | O_CLOEXEC);
    off_t end = log->fd < 0 ? -1 : lseek(log->fd, 0, SEEK_END);
    if (end < 0)
        return wf_fail_errno(err, "write the log %s", path);
    log->size = (uint64_t)end;
    return WF_OK;
}

/* Gives how much of `text` goes into one event, which ends at a line's end where it can, and never inside a
 * character. */
static size_t event_length(wf_span text)
{
    if (text.len <= MAX_EVENT_TEXT)
        return text.len;
    const char *newline = memrchr(text.ptr, '\n', MAX_EVENT_TEXT);
    if (newline)
        return (size_t)(newline - text.ptr) + 1;
    size_t length = MAX_EVENT_TEXT;
    for (int back = 0; back < 3 && (text.ptr[length] & 0xc0) == 0x80; back++)
        length--;
    return length;
}

static void emit_text(const wf_log *log, int step, wf_span text)
{
    while (text.len) {
        size_t length = event_length(text);
        wf_emit_output(log->events, log->job, step, (wf_span){text.ptr, length});
        text = (wf_span){text.ptr + length, text.len - length};
    }
}

wf_log_extent wf_log_store(wf_log *log, int step, wf_span text, const wf_buf *source)
{
    pthread_mutex_lock(&log->lock);
    if (source->failed)
        wf_error_set(&log->error, WF_ENOMEM, "out of memory: output was lost");
    if (log->fd >= 0 && !log->error.code && wf_write_all(log->fd, text.ptr, text.len) < 0)
        wf_error_set_errno(&log->error, "write the job's log");
    wf_log_extent stored = {.start = log->size, .end = log->size + text.len};
    log->size = stored.end;
    if (log->events && step >= 0)
        emit_text(log, step, text);
    pthread_mutex_unlock(&log->lock);
    return stored;
}

uint64_t wf_log_size(wf_log *log)
{
    pthread_mutex_lock(&log->lock);
    uint64_t size = log->size;
    pthread_mutex_unlock(&log->lock);
    return size;
}

static wf_log_extent store_line(wf_log *log, int step, wf_buf *line)
{
    WF_AUTO_BUF wf_buf masked = {0};
    wf_buf_putc(line, '\n');
    wf_span text = wf_mask(log->masker, &masked, (wf_span){line->ptr, line->len});
    text = wf_mask_across_controls(log->masker, &masked, text);
    return wf_log_store(log, step, text, line->failed ? line : &masked);
}

uint64_t wf_log_line(wf_log *log, int step, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf line = {0};
    va_list args;
    va_start(args, format);
    wf_buf_puts(&line, wf_vformat(&arena, format, args));
    va_end(args);
    return store_line(log, step, &line).start;
}

uint64_t wf_log_heading(wf_log *log, const char *name)
{
    WF_AUTO_BUF wf_buf line = {0};
    wf_buf_printf(&line, "==> %s", name);
    return store_line(log, -1, &line).end;
}

const wf_value *wf_log_tail(wf_log *log, wf_arena *arena, uint64_t from)
{
    char bytes[TAIL_BYTES];
    uint64_t size = wf_log_size(log);
    size_t wanted = (size_t)WF_MIN(size - from, sizeof bytes);
    ssize_t got = 0;
    if (log->fd >= 0)
        got = pread(log->fd, bytes, wanted, (off_t)(size - wanted));
    wf_span tail = {bytes, got > 0 ? (size_t)got : 0};
    size_t start = wf_last_lines(tail, TAIL_LINES);
    bool starts_mid_line = tail.len && !start && wanted < size - from;
    if (starts_mid_line) {
        const char *newline = memchr(bytes, '\n', tail.len - 1);
        if (newline)
            start = (size_t)(newline - bytes) + 1;
    }
    return wf_string_copy(arena, (wf_span){bytes + start, tail.len - start});
}

int wf_log_check(wf_log *log, wf_error *err)
{
    pthread_mutex_lock(&log->lock);
    int status = log->error.code;
    if (status < 0)
        *err = log->error;
    pthread_mutex_unlock(&log->lock);
    return status;
}

/* A thread that reads the pipes which a step's background process still holds. */
typedef struct wf_log_reader {
    struct wf_log_reader *next;
    pthread_t thread;
    wf_alarm closing;
    int pipes[2];
    wf_stream streams[2];
} wf_log_reader;

static void write_to_stream(void *user, int stream, wf_span bytes)
{
    wf_stream_write(&((wf_log_reader *)user)->streams[stream], bytes);
}

static void *read_pipes(void *argument)
{
    wf_log_reader *reader = argument;
    /* Only a process that could not be killed keeps a pipe open past the closing. */
    wf_stop stop = {.reason = WF_KILLED, .alarm = &reader->closing, .time = 1000};
    while ((reader->pipes[0] >= 0 || reader->pipes[1] >= 0) && !wf_stop_check(&stop)) {
        struct pollfd fds[] = {{reader->pipes[0], POLLIN, 0}, {reader->pipes[1], POLLIN, 0}};
        wf_stop_poll(&stop, WF_GO_ON, fds, 2, WF_NEVER);
        for (int i = 0; i < 2; i++)
            if (fds[i].revents)
                wf_pipe_read(&reader->pipes[i], i, &(wf_sink){.write = write_to_stream, .user = reader});
    }
    for (int i = 0; i < 2; i++) {
        wf_stream_end(&reader->streams[i]);
        wf_close(&reader->pipes[i]);
    }
    return NULL;
}

/* Starts a reader, or gives NULL. */
static wf_log_reader *start_reader(wf_log *log, int step, const int pipes[2], wf_error *err)
{
    wf_log_reader *reader = malloc(sizeof *reader);
    if (!reader) {
        wf_error_set(err, WF_ENOMEM, "out of memory");
        return NULL;
    }
    wf_stream stream = {.log = log, .step = step};
    *reader = (wf_log_reader){.pipes = {pipes[0], pipes[1]}, .streams = {stream, stream}};
    if (wf_alarm_init(&reader->closing, err) < 0 ||
        wf_thread_start(&reader->thread, read_pipes, reader, err) < 0) {
        wf_alarm_free(&reader->closing);
        free(reader);
        return NULL;
    }
    return reader;
}

void wf_log_keep_reading(wf_log *log, int step, int pipes[2])
{
    wf_error err;
    wf_log_reader *reader = start_reader(log, step, pipes, &err);
    pthread_mutex_lock(&log->lock);
    if (reader) {
        reader->next = log->readers;
        log->readers = reader;
        pipes[0] = -1;
        pipes[1] = -1;
    } else {
        log->error = err;
    }
    pthread_mutex_unlock(&log->lock);
}

int wf_log_close(wf_log *log, wf_error *err)
{
    while (log->readers) {
        wf_log_reader *reader = log->readers;
        wf_alarm_ring(&reader->closing);
        pthread_join(reader->thread, NULL);
        wf_alarm_free(&reader->closing);
        log->readers = reader->next;
        free(reader);
    }
    if (log->fd >= 0 && close(wf_take_fd(&log->fd)) < 0)
        wf_error_set_errno(&log->error, "write the job's log");
    return wf_log_check(log, err);
}

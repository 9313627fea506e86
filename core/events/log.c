#include "events/log.h"

#include "base/search.h"
#include "process/child.h"

#include <stdlib.h>
#include <unistd.h>

/* A longer line is passed on in pieces. */
enum { LONGEST_LINE = 2 << 20, PIECE = 64 << 10, TAIL_LINES = 20, TAIL_BYTES = 4096 };

int wf_log_open(wf_log *log, wf_events *events, wf_masker *masker, int job, const char *path, wf_error *err)
{
    *log = (wf_log){events, masker, job, -1, PTHREAD_MUTEX_INITIALIZER};
    if (path && (log->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        return wf_fail_errno(err, "write the log %s", path);
    return WF_OK;
}

/* A step below 0 only stores. Returns the log's new size. */
static uint64_t store(wf_log *log, int step, wf_span text, const wf_buf *built_in)
{
    pthread_mutex_lock(&log->lock);
    if (built_in->failed)
        wf_error_set(&log->error, WF_ENOMEM, "out of memory: output was lost");
    if (log->fd >= 0 && !log->error.code && wf_write_all(log->fd, text.ptr, text.len) < 0)
        wf_error_set_errno(&log->error, "write the job's log");
    uint64_t size = log->size += text.len;
    for (size_t at = 0, length; log->events && step >= 0 && at < text.len; at += length) {
        /* Events end at a line's end where they can, and never inside a character. */
        length = WF_MIN(text.len - at, (size_t)2 * PIECE);
        const char *newline = memrchr(text.ptr + at, '\n', length);
        if (at + length < text.len && newline)
            length = (size_t)(newline - text.ptr) - at + 1;
        for (int back = 0;
             back < 3 && at + length < text.len && !newline && (text.ptr[at + length] & 0xc0) == 0x80; back++)
            length--;
        wf_emit_output(log->events, log->job, step, (wf_span){text.ptr + at, length});
    }
    pthread_mutex_unlock(&log->lock);
    return size;
}

static uint64_t store_line(wf_log *log, int step, wf_buf *line)
{
    WF_AUTO_BUF wf_buf masked = {0};
    wf_buf_putc(line, '\n');
    wf_span text = wf_mask(log->masker, &masked, (wf_span){line->ptr, line->len});
    return store(log, step, text, line->failed ? line : &masked);
}

void wf_log_line(wf_log *log, int step, const char *format, ...)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf line = {0};
    va_list args;
    va_start(args, format);
    wf_buf_puts(&line, wf_vformat(&arena, format, args));
    va_end(args);
    store_line(log, step, &line);
}

uint64_t wf_log_heading(wf_log *log, const char *name)
{
    WF_AUTO_BUF wf_buf line = {0};
    wf_buf_printf(&line, "==> %s", name);
    return store_line(log, -1, &line);
}

const wf_value *wf_log_tail(wf_log *log, wf_arena *arena, uint64_t from)
{
    char bytes[TAIL_BYTES];
    pthread_mutex_lock(&log->lock);
    uint64_t size = log->size;
    pthread_mutex_unlock(&log->lock);
    size_t wanted = (size_t)WF_MIN(size - from, sizeof bytes);
    ssize_t got = log->fd < 0 ? 0 : pread(log->fd, bytes, wanted, (off_t)(size - wanted));
    wf_span tail = {bytes, got > 0 ? (size_t)got : 0};
    size_t start = wf_last_lines(tail, TAIL_LINES);
    const char *newline = tail.len ? memchr(bytes, '\n', tail.len - 1) : NULL;
    if (!start && wanted < size - from && newline) /* the first line was cut */
        start = (size_t)(newline - bytes) + 1;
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

static void store_labelled(wf_stream *stream, wf_span text)
{
    WF_AUTO_BUF wf_buf lines = {0};
    for (size_t at = 0, length; at < text.len; at += length) {
        const char *newline = memchr(text.ptr + at, '\n', text.len - at);
        length = newline ? (size_t)(newline - text.ptr) - at + 1 : text.len - at;
        wf_buf_puts(&lines, stream->mid_line ? "" : stream->label);
        wf_buf_add(&lines, text.ptr + at, length);
        stream->mid_line = !newline;
    }
    store(stream->log, stream->step, (wf_span){wf_buf_text(&lines), lines.len}, &lines);
}

/* Returns what had to be held back. */
static wf_span pass_on(wf_stream *stream, wf_span text, bool ends_line)
{
    WF_AUTO_BUF wf_buf scratch = {0};
    if (text.len) {
        wf_span masked = wf_mask_piece(stream->log->masker, &scratch, &text, &stream->covered, ends_line);
        if (stream->label && !stream->pending.failed && !scratch.failed)
            store_labelled(stream, masked);
        else
            store(stream->log, stream->step, masked, stream->pending.failed ? &stream->pending : &scratch);
    }
    return text;
}

static const char *find(const char *from, const char *end, char byte)
{
    const char *found = memchr(from, byte, (size_t)(end - from));
    return found ? found : end;
}

/* For commands, as on GitHub, a carriage return ends a line too. Returns the first byte not yet passed on. */
static const char *offer_line(wf_stream *stream, const char *unsent, wf_span line)
{
    const char *start = line.ptr, *end = line.ptr + line.len;
    bool only_commands = true;
    for (wf_span part; wf_split(&line, '\r', &part);) {
        wf_span trimmed = wf_trim(part);
        bool may_be =
            (trimmed.len > 1 && memcmp(trimmed.ptr, "::", 2) == 0) || memmem(part.ptr, part.len, "##[", 3);
        if (may_be) {
            pass_on(stream, (wf_span){unsent, (size_t)(part.ptr - unsent)}, true);
            unsent = part.ptr;
        }
        if (may_be && stream->on_line(stream->user, part, true))
            unsent = line.ptr;
        else
            only_commands = false;
    }
    return only_commands && start < end ? end + 1 : unsent;
}

/* Most output holds no command, so it is searched for a command's first two bytes, not line by line. */
static void take_lines(wf_stream *stream, wf_span lines)
{
    const char *unsent = lines.ptr, *end = lines.ptr + lines.len, *colon = NULL, *hash = NULL;
    for (const char *at = lines.ptr; stream->on_line && at < end;) {
        colon = colon && colon >= at ? colon : wf_find_pair(at, end, "::");
        hash = hash && hash >= at ? hash : wf_find_pair(at, end, "##");
        const char *sign = WF_MIN(colon, hash);
        if (sign == end)
            break;
        const char *before = memrchr(at, '\n', (size_t)(sign - at)), *start = before ? before + 1 : at;
        at = find(sign, end, '\n') + 1;
        wf_span line = {start, (size_t)(at - 1 - start)};
        bool leads = sign == colon && !wf_trim((wf_span){start, (size_t)(sign - start)}).len;
        if (leads || (hash < at && memmem(hash, (size_t)(at - hash), "##[", 3)) ||
            memchr(start, '\r', line.len - 1))
            unsent = offer_line(stream, unsent, line);
    }
    pass_on(stream, (wf_span){unsent, (size_t)(end - unsent)}, true);
}

static void end_pending_line(wf_stream *stream)
{
    wf_span line = {wf_buf_text(&stream->pending), stream->pending.len};
    if (stream->pending.failed)
        store(stream->log, stream->step, wf_span_of(""), &stream->pending);
    else if (stream->state == WF_LINE_START)
        take_lines(stream, line);
    else if (stream->state == WF_LINE_PASSING)
        pass_on(stream, line, true);
    wf_buf_resize(&stream->pending, 0);
    stream->state = WF_LINE_START;
}

static void relieve_long_line(wf_stream *stream)
{
    wf_span line = {stream->pending.ptr, stream->pending.len};
    if (stream->state == WF_LINE_START)
        stream->state = stream->on_line && stream->on_line(stream->user, (wf_span){line.ptr, 1024}, false)
                            ? WF_LINE_DROPPING
                            : WF_LINE_PASSING;
    size_t held = stream->state == WF_LINE_PASSING ? pass_on(stream, line, false).len : 0;
    wf_buf_drop(&stream->pending, line.len - held);
}

void wf_stream_write(wf_stream *stream, wf_span bytes)
{
    const char *end = bytes.ptr + bytes.len, *at = bytes.ptr;
    const char *last = memrchr(at, '\n', bytes.len);
    if (last && (stream->pending.len || stream->state != WF_LINE_START)) {
        at = find(at, end, '\n') + 1;
        wf_buf_add(&stream->pending, bytes.ptr, (size_t)(at - bytes.ptr));
        end_pending_line(stream);
    }
    if (last) {
        take_lines(stream, (wf_span){at, (size_t)(last + 1 - at)});
        at = last + 1;
    }
    wf_buf_add(&stream->pending, at, (size_t)(end - at));
    if (stream->pending.len > (stream->state == WF_LINE_START ? LONGEST_LINE : PIECE))
        relieve_long_line(stream);
}

void wf_stream_end(wf_stream *stream)
{
    if (stream->pending.len || stream->state != WF_LINE_START)
        wf_stream_write(stream, wf_span_of("\n"));
    wf_buf_free(&stream->pending);
}

typedef struct wf_lingerer {
    struct wf_lingerer *next;
    pthread_t thread;
    wf_alarm closing;
    int pipes[2];
    wf_stream streams[2];
} wf_lingerer;

static void linger_write(void *user, int stream, wf_span bytes)
{
    wf_stream_write(&((wf_lingerer *)user)->streams[stream], bytes);
}

static void *linger(void *argument)
{
    wf_lingerer *self = argument;
    /* Only a process that could not be killed keeps a pipe open past the closing. */
    wf_stop stop = {NULL, WF_KILLED, &self->closing, 1000};
    while ((self->pipes[0] >= 0 || self->pipes[1] >= 0) && !wf_stop_check(&stop)) {
        struct pollfd fds[] = {{self->pipes[0], POLLIN, 0}, {self->pipes[1], POLLIN, 0}};
        wf_stop_poll(&stop, WF_GO_ON, fds, 2, WF_NEVER);
        for (int i = 0; i < 2; i++)
            if (fds[i].revents)
                wf_pipe_read(&self->pipes[i], i, &(wf_sink){linger_write, self});
    }
    for (int i = 0; i < 2; i++) {
        wf_stream_end(&self->streams[i]);
        wf_close(&self->pipes[i]);
    }
    return NULL;
}

void wf_log_keep_reading(wf_log *log, int step, int pipes[2])
{
    wf_lingerer *self = malloc(sizeof *self);
    wf_error err = {WF_ENOMEM, "out of memory"};
    if (self)
        *self = (wf_lingerer){.pipes = {pipes[0], pipes[1]}, .streams = {{log, step}, {log, step}}};
    bool started = self && wf_alarm_init(&self->closing, &err) == 0 &&
                   wf_thread_start(&self->thread, linger, self, &err) == 0;
    pthread_mutex_lock(&log->lock);
    if (started) {
        self->next = log->lingerers;
        log->lingerers = self;
        pipes[0] = pipes[1] = -1;
    } else {
        log->error = err;
        if (self)
            wf_alarm_free(&self->closing);
        free(self);
    }
    pthread_mutex_unlock(&log->lock);
}

int wf_log_close(wf_log *log, wf_error *err)
{
    for (wf_lingerer *self; (self = log->lingerers);) {
        wf_alarm_ring(&self->closing);
        pthread_join(self->thread, NULL);
        wf_alarm_free(&self->closing);
        log->lingerers = self->next;
        free(self);
    }
    if (log->fd >= 0 && close(wf_take_fd(&log->fd)) < 0)
        wf_error_set_errno(&log->error, "write the job's log");
    return wf_log_check(log, err);
}

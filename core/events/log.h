/* log.h: a job's output on its way to the stored log and the event stream. It is masked here, once. */
#pragma once

#include "events/events.h"

/* One job's log. Any thread may write. */
typedef struct wf_log {
    wf_events *events; /* NULL emits nothing */
    wf_masker *masker;
    int job;
    int fd; /* -1 stores nothing */
    pthread_mutex_t lock;
    uint64_t size;
    wf_error error;                /* the first failed write */
    struct wf_log_reader *readers; /* see wf_log_keep_reading */
} wf_log;

/* Opens a log that is stored at `path`, or with NULL is not stored. The log is usable, and must be closed,
 * even if this fails. */
WF_MUST_USE int wf_log_open(wf_log *log, wf_events *events, wf_masker *masker, int job, const char *path,
                            wf_error *err);
/* Has a log that was opened without a path go on at the end of a stored one. */
WF_MUST_USE int wf_log_continue(wf_log *log, const char *path, wf_error *err);
/* Closes a log once the job's processes are gone. Fails if anything could not be stored. */
WF_MUST_USE int wf_log_close(wf_log *log, wf_error *err);
/* Fails if anything could not be stored so far. */
WF_MUST_USE int wf_log_check(wf_log *log, wf_error *err);

/* Gives how many bytes have been written. */
uint64_t wf_log_size(wf_log *log);
/* Writes a line of our own. Returns where it starts. */
WF_PRINTF(3, 4) uint64_t wf_log_line(wf_log *log, int step, const char *format, ...);
/* Stores a step's heading, which is no event. Returns where the step's output starts. */
uint64_t wf_log_heading(wf_log *log, const char *name);
/* Gives the last lines from offset `from` on. */
const wf_value *wf_log_tail(wf_log *log, wf_arena *arena, uint64_t from);
/* Goes on reading pipes that a background process holds, until the log is closed. Takes them over. */
void wf_log_keep_reading(wf_log *log, int step, int pipes[2]);

/* Is offered each line that may be a workflow command, and returns whether it was one. `whole` is false if
 * the line was too long to keep, and only its start is given. */
typedef bool (*wf_line_handler)(void *user, wf_span line, bool whole);

typedef struct wf_stream wf_stream;

/* Reads what a stream has stored, but for lines that were too long to keep. */
typedef struct wf_stream_observer {
    /* Gets masked lines, each with the stream's label, and where they start in the log. */
    void (*see)(wf_stream *stream, wf_span lines, uint64_t log_offset);
    /* Frees the stream's `observer_state`, unless that is NULL. */
    void (*end)(void *state);
} wf_stream_observer;

/* One source of bytes, cut into lines in bounded memory. Set the first six fields and zero the rest. */
struct wf_stream {
    wf_log *log;
    int step;
    wf_line_handler on_line;            /* may be NULL */
    const wf_stream_observer *observer; /* may be NULL; gets nothing without `on_line` */
    void *user;
    const char *label; /* masked already, to start each line with; may be NULL */

    void *observer_state;
    bool mid_line;
    wf_buf pending;
    size_t covered;
    wf_buf waiting; /* the masked end of a long line, where control characters could still hide a secret */
    enum { WF_LINE_START, WF_LINE_PASSING, WF_LINE_DROPPING } state;
};

void wf_stream_write(wf_stream *stream, wf_span bytes);
/* Passes on a last line that has no end, and frees the stream's memory. */
void wf_stream_end(wf_stream *stream);
/* Frees the stream's memory, and drops such a line. */
void wf_stream_free(wf_stream *stream);

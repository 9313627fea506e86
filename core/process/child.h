/* child.h: one running command: its output, its end, and stopping it as GitHub does. One thread at a time. */
#pragma once

#include "process/place.h"

enum { WF_STDOUT, WF_STDERR };

/* Takes a command's output. `stream` is WF_STDOUT or WF_STDERR. */
typedef struct wf_sink {
    void (*write)(void *user, int stream, wf_span bytes);
    void *user;
} wf_sink;

/* A command that has been started, and once `ended` is set, how it ended. */
typedef struct wf_child {
    int control;
    int pipes[2];                /* by stream; still open after the end if a background process holds them */
    char program[128], cwd[512]; /* for messages */
    int signals_sent;
    int64_t next_at; /* the next signal, or the end of draining */

    bool ended;
    int code;   /* 128 + N after signal N */
    int signal; /* that ended it, or 0 */
    wf_stop_reason stopped;
    int64_t cpu_us, peak_kb;
    int64_t oom_kills; /* in its cgroup while it ran; only wf_exec_run counts them, and only after SIGKILL */
} wf_child;

/* Prepares a child for a command that the caller spawns itself, on `control`, with descriptors of its own. */
wf_child wf_child_for(const wf_command *command);
/* Starts a command in a place. `input` and `output` become its stdin and stdout; -1 means no input, and a
 * pipe to the sink. Release the child with wf_child_free, also after a failure. */
WF_MUST_USE int wf_child_start(wf_child *child, wf_place *place, const wf_command *command, int input,
                               int output, wf_error *err);
/* Feeds the sink until the command has ended and its output is read, or until `watch` (may be NULL) is ready.
 * When `stop` holds, the command's group gets SIGINT, SIGTERM 7.5 s later and SIGKILL 2.5 s after that.
 * Fails only if the command could not be run. */
WF_MUST_USE int wf_child_wait(wf_child *child, const wf_stop *stop, const wf_sink *sink, struct pollfd *watch,
                              wf_error *err);
/* Passes on what one pipe holds now, and closes it at its end. */
void wf_pipe_read(int *pipe, int stream, const wf_sink *sink);
/* Closes a child's descriptors, which kills the command if it has not ended. */
void wf_child_free(wf_child *child);

/* Appends output to one of two `wf_buf *`, by stream. It serves as a sink's `write`. */
void wf_collect_output(void *buffers, int stream, wf_span bytes);

/* Lists an object's entries as a command's `env`, but for the space-separated names in `except`. */
const char **wf_env_list(wf_arena *arena, const wf_value *variables, const char *except);

/* A program that wfrun itself needs, run on this machine. */
typedef struct wf_helper {
    const wf_command *command;
    const wf_stop *stop;
    wf_sink sink;
    bool leaves_daemons; /* which are not ours to end */
    const char *input;   /* NULL for none */
    size_t input_size;   /* needed only if the input holds a NUL */
} wf_helper;

/* Runs a helper to its end, which *ended describes. Fails only if it could not run or was stopped. */
WF_MUST_USE int wf_run_helper(wf_child *ended, const wf_helper *helper, wf_error *err);
/* Runs a command as a helper and gives its stdout. A status other than 0 is an error. */
WF_MUST_USE int wf_capture(wf_buf *out, const wf_command *command, const wf_stop *stop, wf_error *err);

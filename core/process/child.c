#include "process/child.h"

#include "process/protocol.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A background process may hold the pipes for ever, so their end is awaited only as long as GitHub does. */
enum { DRAIN_MS = 5000, STOPPED_DRAIN_MS = 200 };

enum { CHUNK = 64 << 10, WIDE_PIPE = 512 << 10 };

static const struct {
    int32_t signal;
    int wait_ms;
} escalation[] = {{SIGINT, 7500}, {SIGTERM, 2500}, {SIGKILL, 5000}};

static int open_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *read_end = ends[0];
    *write_end = ends[1];
    return 0;
}

wf_child wf_child_for(const wf_command *command)
{
    wf_child child = {.control = -1, .pipes = {-1, -1}, .next_at = WF_NEVER};
    snprintf(child.program, sizeof child.program, "%.120s%s", command->argv[0],
             strlen(command->argv[0]) > 120 ? WF_CUT : "");
    snprintf(child.cwd, sizeof child.cwd, "%.500s%s", command->cwd, strlen(command->cwd) > 500 ? WF_CUT : "");
    return child;
}

int wf_child_start(wf_child *child, wf_place *place, const wf_command *command, int input, int output,
                   wf_error *err)
{
    *child = wf_child_for(command);
    WF_AUTO_FD int nothing = -1;
    WF_AUTO_FD int out = -1;
    WF_AUTO_FD int errors = -1;
    if (input < 0) {
        nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
        if (nothing < 0)
            return wf_fail_errno(err, "start %s", child->program);
        input = nothing;
    }
    if (output < 0) {
        if (open_pipe(&child->pipes[WF_STDOUT], &out) < 0)
            return wf_fail_errno(err, "start %s", child->program);
        output = out;
    }
    if (open_pipe(&child->pipes[WF_STDERR], &errors) < 0)
        return wf_fail_errno(err, "start %s", child->program);
    return place->spawn(&child->control, place, command, (int[]){input, output, errors}, err);
}

/* Reads a pipe once, and closes it at its end. Returns how many bytes it passed to the sink. */
static size_t read_chunk(int *pipe, int stream, const wf_sink *sink)
{
    char chunk[CHUNK];
    ssize_t got = TEMP_FAILURE_RETRY(read(*pipe, chunk, sizeof chunk));
    if (got <= 0) {
        wf_close(pipe);
        return 0;
    }
    sink->write(sink->user, stream, (wf_span){chunk, (size_t)got});
    return (size_t)got;
}

/* A pipe that was found full is widened, so that the command goes on while we work. All that waits in it is
 * read, or the other stream could overtake an `::add-mask::` in this one. */
void wf_pipe_read(int *pipe, int stream, const wf_sink *sink)
{
    int waiting = 0;
    if (read_chunk(pipe, stream, sink) < CHUNK || ioctl(*pipe, FIONREAD, &waiting) < 0)
        return;
    if (fcntl(*pipe, F_GETPIPE_SZ) < WIDE_PIPE)
        fcntl(*pipe, F_SETPIPE_SZ, WIDE_PIPE);
    while (waiting > 0 && *pipe >= 0)
        waiting -= (int)read_chunk(pipe, stream, sink);
}

static int read_exit_status(wf_child *child, wf_error *err)
{
    wf_exit_status exit_status = {0};
    ssize_t got = TEMP_FAILURE_RETRY(recv(child->control, &exit_status, sizeof exit_status, 0));
    if (got < 0 && errno == ECONNRESET) /* a signal of ours went unread; the exit status is still queued */
        got = recv(child->control, &exit_status, sizeof exit_status, 0);
    wf_close(&child->control);
    child->ended = true;
    child->code = 127;
    child->next_at = wf_now() + (child->stopped ? STOPPED_DRAIN_MS : DRAIN_MS);
    errno = exit_status.value;
    if (got != sizeof exit_status)
        return wf_fail(err, WF_ESYSTEM, "the process supervisor was killed while %s ran", child->program);
    if (exit_status.kind == WF_COMMAND_NO_FOLDER)
        return wf_fail_errno(err, "enter the working directory %s", child->cwd);
    if (exit_status.kind == WF_COMMAND_NO_PROGRAM && errno == ENOENT && !strchr(child->program, '/'))
        return wf_fail(err, WF_ENOTFOUND, "cannot run %s: it is not on the PATH", child->program);
    if (exit_status.kind == WF_COMMAND_NO_PROGRAM)
        return wf_fail_errno(err, "run %s", child->program);
    child->cpu_us = exit_status.cpu_us;
    child->peak_kb = exit_status.peak_kb;
    if (WIFSIGNALED(exit_status.value)) {
        child->signal = WTERMSIG(exit_status.value);
        child->code = 128 + child->signal;
    } else {
        child->signal = 0;
        child->code = WEXITSTATUS(exit_status.value);
    }
    return WF_OK;
}

/* Sends a command that is to stop its next signal, if that is due. */
static void escalate(wf_child *child, wf_stop_reason reason)
{
    int last = WF_COUNT(escalation) - 1;
    bool skip_grace = reason == WF_KILLED && child->signals_sent <= last;
    child->stopped = WF_MAX(child->stopped, reason);
    if (!child->stopped || (child->signals_sent && !skip_grace && wf_now() < child->next_at))
        return;
    if (child->signals_sent > last) { /* even SIGKILL did not end it: leave it to the job's sweep */
        child->ended = true;
        child->signal = SIGKILL;
        child->code = 128 + SIGKILL;
        return;
    }
    int stage = skip_grace ? last : child->signals_sent;
    send(child->control, &escalation[stage].signal, sizeof(int32_t), MSG_NOSIGNAL);
    child->signals_sent = stage + 1;
    child->next_at = wf_now() + escalation[stage].wait_ms;
}

/* Enough to empty a pipe of 1 MiB, the usual most, and few enough that a background process cannot
 * keep us. */
enum { REMAINDER_READS = (1 << 20) / CHUNK + 1 };

/* Reads what an ended command itself wrote, which is in the pipes by now, however slow the sink was. */
static void read_remainder(wf_child *child, const wf_sink *sink)
{
    for (int stream = 0; stream < 2; stream++)
        for (int reads = 0;
             reads < REMAINDER_READS && poll(&(struct pollfd){child->pipes[stream], POLLIN, 0}, 1, 0) > 0;
             reads++)
            wf_pipe_read(&child->pipes[stream], stream, sink);
}

int wf_child_wait(wf_child *child, const wf_stop *stop, const wf_sink *sink, struct pollfd *watch,
                  wf_error *err)
{
    for (;;) {
        wf_stop_reason reason = wf_stop_check(stop);
        if (!child->ended)
            escalate(child, reason);
        if (child->ended && child->pipes[0] < 0 && child->pipes[1] < 0)
            return WF_OK;
        if (child->ended && (wf_now() >= child->next_at || reason > child->stopped)) {
            read_remainder(child, sink);
            return WF_OK;
        }
        struct pollfd fds[] = {{child->pipes[0], POLLIN, 0},
                               {child->pipes[1], POLLIN, 0},
                               {child->control, POLLIN, 0},
                               {.fd = -1}};
        if (watch && !child->stopped)
            fds[3] = *watch;
        wf_stop_poll(stop, child->stopped, fds, WF_COUNT(fds), child->next_at);
        for (int stream = 0; stream < 2; stream++)
            if (fds[stream].revents)
                wf_pipe_read(&child->pipes[stream], stream, sink);
        if (fds[2].revents)
            WF_TRY(read_exit_status(child, err));
        if (watch)
            watch->revents = fds[3].revents;
        if (fds[3].revents)
            return WF_OK;
    }
}

void wf_child_free(wf_child *child)
{
    wf_close(&child->control);
    wf_close(&child->pipes[0]);
    wf_close(&child->pipes[1]);
}

int wf_run_helper(wf_child *ended, const wf_helper *helper, wf_error *err)
{
    WF_AUTO_FD int input = -1;
    if (helper->input) {
        size_t size = helper->input_size ? helper->input_size : strlen(helper->input);
        input = wf_memory_file((wf_span){helper->input, size});
        if (input < 0)
            return wf_fail_errno(err, "run %s", helper->command->argv[0]);
    }
    wf_supervisors supervisors = WF_SUPERVISORS_INIT;
    wf_place *place;
    WF_TRY(wf_host_open(&place, &supervisors, err));
    int status = wf_child_start(ended, place, helper->command, input, -1, err);
    if (status == 0)
        status = wf_child_wait(ended, helper->stop, &helper->sink, NULL, err);
    wf_child_free(ended);
    wf_error ignored;
    if (helper->leaves_daemons && !ended->stopped)
        wf_host_leave(place);
    else
        place->close(place, &ignored);
    wf_supervisors_free(&supervisors);
    WF_TRY(status);
    return wf_stop_fail(helper->stop, err);
}

void wf_collect_output(void *buffers, int stream, wf_span bytes)
{
    wf_buf_add(((wf_buf **)buffers)[stream], bytes.ptr, bytes.len);
}

int wf_capture(wf_buf *out, const wf_command *command, const wf_stop *stop, wf_error *err)
{
    WF_AUTO_BUF wf_buf errors = {0};
    wf_child child;
    wf_helper helper = {
        .command = command, .stop = stop, .sink = {wf_collect_output, (wf_buf *[]){out, &errors}}};
    WF_TRY(wf_run_helper(&child, &helper, err));
    wf_span cause = wf_trim(wf_span_of(wf_buf_text(&errors)));
    if (child.code)
        return wf_fail(err, WF_ESYSTEM, "%s exited with status %d: %.*s", child.program, child.code,
                       (int)cause.len, cause.ptr);
    return wf_buf_check(out, err);
}

const char **wf_env_list(wf_arena *arena, const wf_value *variables, const char *except)
{
    wf_value *pairs = wf_array(arena);
    WF_EACH(variable, variables) {
        if (!wf_word_in(variable->key, except))
            wf_push(arena, pairs,
                    wf_string(arena,
                              wf_format(arena, "%s=%s", variable->key, wf_to_text(arena, variable->value))));
    }
    return wf_string_list(arena, pairs);
}

#include "job/exec.h"

#include "job/warm/warm.h"

#include <inttypes.h>
#include <signal.h>

int wf_exec_start(wf_exec *exec, const wf_exec_context *exec_context, const char *const *argv, int input,
                  int output, wf_error *err)
{
    *exec = (wf_exec){.child = {.control = -1, .pipes = {-1, -1}},
                      .stop = exec_context->stop,
                      .streams = {exec_context->output, exec_context->output},
                      .reclaim_from = exec_context->reclaims ? exec_context->place : NULL};
    WF_TRY(wf_stop_fail(exec_context->stop, err));
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_command command = {.argv = argv,
                          .env = wf_variable_list(&arena, exec_context->env),
                          .cwd = exec_context->cwd,
                          .search_path = exec_context->search_path};
    if (!command.search_path)
        command.search_path = wf_text_at(exec_context->env, "PATH");
    if (!argv || !command.env)
        return wf_fail_memory(err);
    for (const char *const *argument = argv; *argument; argument++)
        wf_warm_note_text(exec_context->warm, wf_span_of(*argument));
    wf_warm_note_env(exec_context->warm, exec_context->env);
    return wf_child_start(&exec->child, exec_context->place, &command, input, output, err);
}

static void take_output(void *user, int stream, wf_span bytes)
{
    wf_exec *exec = user;
    if (exec->capture.streams[stream])
        wf_buf_add(exec->capture.streams[stream], bytes.ptr, bytes.len);
    else
        wf_stream_write(&exec->streams[stream], bytes);
}

int wf_exec_wait(wf_exec *exec, struct pollfd *watch, wf_error *err)
{
    wf_sink sink = {.write = take_output, .user = exec};
    WF_TRY(wf_child_wait(&exec->child, exec->stop, &sink, watch, err));
    for (size_t i = 0; i < WF_COUNT(exec->capture.streams); i++)
        if (exec->capture.streams[i])
            WF_TRY(wf_buf_check(exec->capture.streams[i], err));
    return WF_OK;
}

void wf_exec_end(wf_exec *exec)
{
    int *pipes = exec->child.pipes;
    wf_stream_end(&exec->streams[WF_STDOUT]);
    wf_stream_end(&exec->streams[WF_STDERR]);
    if (exec->child.ended && (pipes[0] >= 0 || pipes[1] >= 0))
        wf_log_keep_reading(exec->streams[0].log, exec->streams[0].step, pipes);
    wf_child_free(&exec->child);
    if (exec->reclaim_from)
        wf_place_reclaim(exec->reclaim_from);
}

/* Adds what a command has used. A pool's workers may do so at the same time. */
static void add_usage(wf_usage *usage, const wf_child *child)
{
    atomic_fetch_add(&usage->cpu_us, child->cpu_us);
    int64_t peak = 0; /* an exchange that fails loads the current one */
    while (peak < child->peak_kb) {
        if (atomic_compare_exchange_weak(&usage->peak_kb, &peak, child->peak_kb))
            break;
    }
}

int wf_exec_run(wf_child *result, const wf_exec_context *exec_context, const char *const *argv, int input,
                const wf_captured *capture, wf_error *err)
{
    wf_exec exec;
    int64_t earlier_kills = wf_oom_kills(exec_context->oom);
    int status = wf_exec_start(&exec, exec_context, argv, input, -1, err);
    if (capture)
        exec.capture = *capture;
    if (status == 0)
        status = wf_exec_wait(&exec, NULL, err);
    wf_exec_end(&exec);
    *result = exec.child;
    if (result->code == 128 + SIGKILL && !result->stopped && earlier_kills >= 0)
        result->oom_kills = wf_oom_kills(exec_context->oom) - earlier_kills;
    if (result->code == 128 + SIGKILL) /* it has had no chance to remove what it was writing */
        wf_warm_spoil_machine(exec_context->warm);
    if (exec_context->usage)
        add_usage(exec_context->usage, result);
    return status;
}

static const char *status_text(wf_arena *arena, const wf_child *child)
{
    const char *name = child->signal ? sigabbrev_np(child->signal) : NULL;
    if (name)
        return wf_format(arena, "was killed by SIG%s", name);
    name = child->code > 128 ? sigabbrev_np(child->code - 128) : NULL;
    if (name)
        return wf_format(arena, "exited with status %d, as a shell does after SIG%s", child->code, name);
    return wf_format(arena, "exited with status %d", child->code);
}

/* The kernel does not say whom it killed, and other jobs share the cgroup: hence "probably", and the
 * evidence. */
const char *wf_exit_text(wf_arena *arena, const wf_child *child)
{
    if (child->oom_kills <= 0)
        return status_text(arena, child);
    return wf_format(arena,
                     "%s, probably out of memory: while it ran, the kernel killed %" PRId64
                     " process%s in its cgroup for lack of memory",
                     status_text(arena, child), child->oom_kills, child->oom_kills == 1 ? "" : "es");
}

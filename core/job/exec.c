#include "job/exec.h"

#include <inttypes.h>
#include <signal.h>

int wf_exec_start(wf_exec *exec, const wf_exec_context *exec_context, const char *const *argv, int input,
                  int output, wf_error *err)
{
    *exec = (wf_exec){{.control = -1, .pipes = {-1, -1}},
                      exec_context->stop,
                      {exec_context->output, exec_context->output},
                      exec_context->reclaims ? exec_context->place : NULL};
    WF_TRY(wf_stop_fail(exec_context->stop, err));
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_command command = {argv, wf_variable_list(&arena, exec_context->env), exec_context->cwd,
                          exec_context->search_path ? exec_context->search_path
                                                    : wf_text_at(exec_context->env, "PATH")};
    if (!argv || !command.env)
        return wf_fail_memory(err);
    return wf_child_start(&exec->child, exec_context->place, &command, input, output, err);
}

static void take_output(void *user, int stream, wf_span bytes)
{
    wf_exec *exec = user;
    if (stream == WF_STDOUT && exec->capture)
        wf_buf_add(exec->capture, bytes.ptr, bytes.len);
    else
        wf_stream_write(&exec->streams[stream], bytes);
}

int wf_exec_wait(wf_exec *exec, struct pollfd *watch, wf_error *err)
{
    WF_TRY(wf_child_wait(&exec->child, exec->stop, &(wf_sink){take_output, exec}, watch, err));
    return exec->capture ? wf_buf_check(exec->capture, err) : WF_OK;
}

void wf_exec_end(wf_exec *exec)
{
    int *pipes = exec->child.pipes;
    wf_stream_end(&exec->streams[WF_STDOUT]);
    wf_stream_end(&exec->streams[WF_STDERR]);
    if (exec->child.ended && (pipes[0] >= 0 || pipes[1] >= 0))
        wf_log_keep_reading(exec->streams[0].log, exec->streams[0].step, pipes);
    wf_child_free(&exec->child);
    if (exec->lender)
        wf_place_reclaim(exec->lender);
}

int wf_exec_run(wf_child *result, const wf_exec_context *exec_context, const char *const *argv, int input,
                wf_buf *capture, wf_error *err)
{
    wf_exec exec;
    int64_t earlier_kills = wf_oom_kills(exec_context->oom);
    int status = wf_exec_start(&exec, exec_context, argv, input, -1, err);
    exec.capture = capture;
    if (status == 0)
        status = wf_exec_wait(&exec, NULL, err);
    wf_exec_end(&exec);
    *result = exec.child;
    if (result->code == 128 + SIGKILL && !result->stopped && earlier_kills >= 0)
        result->oom_kills = wf_oom_kills(exec_context->oom) - earlier_kills;
    if (exec_context->usage) {
        atomic_fetch_add(&exec_context->usage->cpu_us, result->cpu_us);
        for (int64_t peak = 0;
             peak < result->peak_kb &&
             !atomic_compare_exchange_weak(&exec_context->usage->peak_kb, &peak, result->peak_kb);)
            continue;
    }
    return status;
}

static const char *status_text(wf_arena *arena, const wf_child *child)
{
    const char *name = child->signal ? sigabbrev_np(child->signal) : NULL;
    const char *relayed = child->code > 128 ? sigabbrev_np(child->code - 128) : NULL;
    return name ? wf_format(arena, "was killed by SIG%s", name)
           : relayed
               ? wf_format(arena, "exited with status %d, as a shell does after SIG%s", child->code, relayed)
               : wf_format(arena, "exited with status %d", child->code);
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

#include "lua/invocation.h"

#include "lua/workers.h"

#include <errno.h>

wf_step_run *wfl_running_step(const wfl_invocation *invocation)
{
    return invocation->diagnostics ? NULL : invocation->step;
}

/* Gives the stream that takes what the invocation prints: its step's, or else one into a log of its own. */
static wf_stream output_for(wfl_invocation *invocation)
{
    wf_step_run *step = wfl_running_step(invocation);
    if (step) {
        wf_stream stream = wf_step_output_stream(step);
        stream.label = wfl_worker_label();
        return stream;
    }
    wf_error never;
    if (!invocation->log.masker &&
        wf_log_open(&invocation->log, NULL, wf_session_masker(invocation->session), 0, NULL, &never) < 0)
        invocation->log.error = never;
    bool drops_output = invocation->diagnostics && invocation->quiet;
    invocation->log.events = drops_output ? NULL : wf_session_events(invocation->session);
    return (wf_stream){.log = &invocation->log};
}

wf_exec_context wfl_step_exec_context(wf_step_run *step, const wf_container *container, wf_arena *arena)
{
    wf_exec_context exec_context = wf_step_function_context(step, arena, container, wfl_worker_env());
    exec_context.output.label = wfl_worker_label();
    return exec_context;
}

int wfl_exec_context(wf_exec_context *out, wfl_invocation *invocation, wf_arena *arena, wf_error *err)
{
    if (!invocation->session)
        return wf_fail(err, WF_EINVAL, "the job has ended");
    wf_step_run *step = wfl_running_step(invocation);
    if (step) {
        *out = wfl_step_exec_context(step, NULL, arena);
        return wf_arena_check(arena, err);
    }
    if (!invocation->place)
        WF_TRY(wf_host_open(&invocation->place, wf_session_supervisors(invocation->session), err));
    const wf_run_config *config = wf_session_config(invocation->session);
    *out = (wf_exec_context){.place = invocation->place,
                             .env = config->outside_env,
                             .cwd = config->root,
                             .stop = invocation->stop,
                             .output = output_for(invocation)};
    return WF_OK;
}

bool wfl_may_use(const wfl_invocation *invocation, const char *path, bool writes)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const char *whole = wf_path_resolve(&arena, "/", path);
    const wf_step_run *step = wfl_running_step(invocation);
    if (step && !wf_step_may_use(step, whole, writes)) {
        errno = EACCES;
        return false;
    }
    if (!step && writes && wf_path_within(wf_session_config(invocation->session)->root, whole)) {
        errno = EROFS;
        return false;
    }
    return true;
}

void wfl_print(wfl_invocation *invocation, wf_span text)
{
    if (!invocation->session)
        return;
    if (!invocation->output.log)
        invocation->output = output_for(invocation);
    wf_stream_write(&invocation->output, text);
}

void wfl_flush(wfl_invocation *invocation)
{
    if (invocation->output.log)
        wf_stream_end(&invocation->output);
    invocation->output.log = NULL;
}

void wfl_end_invocation(wfl_invocation *invocation)
{
    wf_error ignored;
    wfl_flush(invocation);
    if (invocation->place)
        invocation->place->close(invocation->place, &ignored);
    if (invocation->log.masker && wf_log_close(&invocation->log, &ignored) == 0)
        invocation->log.masker = NULL;
    invocation->place = NULL;
}

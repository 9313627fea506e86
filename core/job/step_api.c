#include "job/step_api.h"

#include "job/internal.h"

wf_job_run *wf_step_job(const wf_step_run *run)
{
    return run->job;
}

wf_session *wf_step_session(const wf_step_run *run)
{
    return run->job->session;
}

const wf_run_config *wf_step_config(const wf_step_run *run)
{
    return run->job->config;
}

const wf_cell *wf_step_cell(const wf_step_run *run)
{
    return run->job->cell;
}

const char *wf_step_name(const wf_step_run *run)
{
    return run->name;
}

const wf_stop *wf_step_stop(const wf_step_run *run)
{
    return run->stop;
}

wf_masker *wf_step_masker(const wf_step_run *run)
{
    return run->job->masker;
}

const wf_value *wf_step_contexts(const wf_step_run *run)
{
    return run->contexts;
}

wf_arena *wf_step_arena(wf_step_run *run)
{
    return &run->arena;
}

wf_log *wf_step_log(const wf_step_run *run)
{
    return &run->job->log;
}

int wf_step_number(const wf_step_run *run)
{
    return run->number;
}

wf_stream wf_step_output_stream(wf_step_run *run)
{
    return (wf_stream){.log = &run->job->log,
                       .step = run->number,
                       .on_line = wf_step_take_command,
                       .observer = &wf_matcher_observer,
                       .user = run};
}

const wf_value *wf_step_action_inputs(const wf_step_run *run)
{
    return run->inputs;
}

const wf_value *wf_step_action_state(const wf_step_run *run)
{
    return run->action_run ? run->action_run->state : NULL;
}

void wf_step_set_repeat_command(wf_step_run *run, const wf_value *arguments)
{
    run->repeat_command = wf_value_copy(&run->arena, arguments);
}

int wf_step_add_matchers(wf_step_run *run, const wf_value *documents, wf_error *err)
{
    return wf_job_add_matchers(run->job, documents, err);
}

wf_deferral wf_step_defer(wf_step_run *run)
{
    atomic_store(&run->job->checkpoints.has_deferred, true);
    return (wf_deferral){.cwd = run->cwd, .env = run->own_env};
}

void wf_step_enter_deferred(wf_step_run *run, wf_deferral deferral)
{
    const wf_fs *fs = &run->job->place->fs;
    struct stat info;
    if (wf_fs_stat(fs, deferral.cwd, true, &info) == 0)
        run->cwd = wf_strdup(&run->arena, deferral.cwd);
    else if (wf_fs_stat(fs, run->cwd, true, &info) < 0) /* cleanup must run somewhere */
        run->cwd = run->job->view.target;
    const wf_value *env = wf_value_copy(&run->arena, deferral.env);
    wf_extend(&run->arena, run->env, env);
    wf_extend(&run->arena, run->own_env, env);
}

wf_warm_job *wf_step_warm(const wf_step_run *run)
{
    return run ? run->job->warm : NULL;
}

bool wf_step_is_builtin(const wf_step_run *run)
{
    return run->action_run && run->action_run->action && run->action_run->action->kind == WF_ACTION_BUILTIN;
}

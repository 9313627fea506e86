#include "job/actions/builtin.h"

#include "job/actions/internal.h"
#include "job/actions/pinned.h"
#include "remote/remote.h"

const wf_value *wf_step_action_pin(wf_arena *arena, const wf_step_run *run)
{
    const wf_job_run *job = run->job;
    const wf_fs *fs = run->frame->caller ? &job->place->fs : NULL;
    return wf_describe_pin(arena, job->session, run->step, fs, job->workspace);
}

int wf_step_fetch_real_action(wf_arena *arena, wf_step_run *run, wf_error *err)
{
    wf_reference reference;
    if (!run->step->uses || !wf_reference_parse(&reference, arena, run->step->uses) || !reference.repository)
        return wf_fail(err, WF_EINVAL, "the step uses no action of another repository");
    wf_fetch_context fetch = {.session = run->job->session, .arena = arena, .stop = run->stop, .err = err};
    const wf_value *commit;
    return wf_remote_repository(&commit, &fetch, &reference);
}

void wf_step_use_real_action(wf_step_run *run, const wf_value *inputs)
{
    if (!run->action_run)
        return;
    run->action_run->action = NULL;
    run->action_run->forced_inputs = wf_value_copy(&run->sequence->arena, inputs);
}

bool wf_step_is_isolated(const wf_step_run *run)
{
    return run->job->places.box != NULL;
}

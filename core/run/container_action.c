/* Actions that run in a container of their own. */
#include "run/step.h"

const wf_action *wf_image_action(wf_arena *arena, const char *uses)
{
    wf_action *action = WF_NEW(arena, wf_action);
    if (action)
        *action = (wf_action){WF_ACTION_DOCKER, uses, .takes_any_input = true};
    return action;
}

const wf_action *wf_bare_docker_action(wf_lane *lane, const char *folder)
{
    return wf_exists(wf_path_join(&lane->arena, folder, "Dockerfile")) ? wf_image_action(&lane->arena, folder)
                                                                       : NULL;
}

int wf_step_run_container(wf_step_run *run, const wf_action *action, wf_error *err)
{
    (void)action;
    atomic_store(&run->job->setup->left_out, true);
    wf_job_warn(run->job, "the action %s was not run", run->step->uses);
    return wf_fail(err, WF_EINVAL,
                   "%s needs a container, which wfrun cannot start; stand in for it with --stub '%s'",
                   run->step->uses, run->step->uses);
}

/* JavaScript actions. */
#include "run/step.h"

int wf_step_run_node(wf_step_run *run, const wf_action *action, wf_error *err)
{
    const char *script =
        wf_path_resolve(&run->arena, action->folder, wf_value_text(action->entry[run->stage]));
    if (wf_step_run_tool(run, (const char *[]){"node", script, NULL}, true, err) < 0)
        return err->code == WF_ENOTFOUND ? wf_wrap(err, "%s is a JavaScript action", run->step->uses)
                                         : wf_error_code(err);
    return WF_OK;
}

#include "schedule/members.h"

/* On GitHub each workflow has a run of its own, whose id keeps concurrency groups and cache keys apart. A
 * member's id is the run's plus a multiple of this, so that no other run or member has it. */
#define RUN_ID_STEP 1e9

void wf_github_name_workflow(wf_arena *arena, wf_value *github, const wf_workflow *workflow)
{
    wf_set_text(arena, github, "workflow", workflow->name);
    wf_set_text(arena, github, "workflow_ref",
                wf_format(arena, "%s/%s@%s", wf_text_at(github, "repository"), workflow->label,
                          wf_text_at(github, "ref")));
}

wf_value *wf_member_contexts(wf_arena *arena, const wf_member *member, const wf_value *contexts)
{
    wf_value *own = wf_object_clone(arena, contexts);
    wf_value *github = wf_object_clone(arena, wf_value_get(contexts, "github"));
    double run_id = wf_to_number(wf_value_get(github, "run_id")) + member->number * RUN_ID_STEP;
    wf_github_name_workflow(arena, github, member->workflow);
    wf_set_text(arena, github, "run_id", wf_format(arena, "%.0f", run_id));
    wf_set(arena, own, "github", github);
    wf_set(arena, own, "inputs", member->inputs);
    return own;
}

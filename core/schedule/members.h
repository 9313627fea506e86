/* members.h: what each workflow of a set (model/workflow_set.h) has for itself. */
#pragma once

#include "model/workflow_set.h"

/* Makes the `github` context name this workflow. */
void wf_github_name_workflow(wf_arena *arena, wf_value *github, const wf_workflow *workflow);
/* Gives a member's contexts, from those of the run: with its own name, run id and inputs. */
wf_value *wf_member_contexts(wf_arena *arena, const wf_member *member, const wf_value *contexts);

/* payload.h: the event and the `github` context of a local run. */
#pragma once

#include "model/workflow.h"

/* Gives the event for a run that names none. */
const char *wf_default_event(const wf_workflow *workflow, bool has_inputs);

/* What starts a run, and all that its payload is made from. */
typedef struct wf_trigger {
    const char *event;
    const wf_workflow *workflow; /* may be NULL */
    const wf_value *facts;       /* see git/repo_info.h and git/event_facts.h; may be NULL */
    const wf_value *given;       /* from --payload: laid over what is made from the facts */
    const char *before;          /* of a push, if it is known and not only derived from the facts */
    const char *root;
    const char *login; /* the actor, if git names none */
    const wf_value
        *env; /* from --env: its ref, repository, actor, head and base go into the payload; or NULL */
} wf_trigger;

/* Gives the name of the default branch. */
const char *wf_default_branch(const wf_trigger *trigger);
/* Gives the name of the branch that a pull request goes into. */
const char *wf_base_branch(const wf_trigger *trigger);

/* Makes the `github` context, with the payload as its `event`. What differs by run or job is added later. */
wf_value *wf_github_context(wf_arena *arena, const wf_trigger *trigger);
/* Puts a dispatch's inputs into the payload too, as strings. */
void wf_github_add_inputs(wf_arena *arena, wf_value *github, const wf_value *inputs);

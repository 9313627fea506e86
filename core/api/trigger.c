/* Chooses a request's event, and makes the `github`, `vars` and `inputs` contexts. */
#include "api/internal.h"

#include "git/repo_info.h"
#include "model/inputs.h"
#include "model/workflow_schema.h"
#include "schedule/payload.h"

static const char *wanted_event(const wf_request *request, bool has_inputs)
{
    const wf_workflow *workflow = request->config.input.workflow;
    if (request->event)
        return request->event;
    if (!workflow)
        return "push";
    if (request->is_nightly && wf_workflow_takes(workflow, "schedule"))
        return "schedule";
    return wf_default_event(workflow, has_inputs);
}

/* Chooses the event. Refuses a name that looks misspelt, or that neither GitHub nor the workflow knows. */
static int choose_event(const char **out, wf_request *request, bool has_inputs, wf_error *err)
{
    const wf_workflow *workflow = request->config.input.workflow;
    const char *event = wanted_event(request, has_inputs);
    *out = event;
    bool listed = !workflow || wf_workflow_takes(workflow, event);
    wf_nearest nearest = {.name = event};
    for (const wf_field *known = wf_triggers_schema.fields; known->name; known++)
        wf_nearest_offer(&nearest, known->name);
    if (!wf_streq(nearest.best, event) && (nearest.best || !listed))
        return wf_fail(err, WF_EINVAL, "unknown event '%s'%s", event,
                       wf_nearest_hint(&nearest, &request->arena));
    if (request->event && !listed) /* a run that was asked for by name is not refused */
        wf_session_warn(request->session, "GitHub would not run %s on %s, which its 'on' does not list",
                        workflow->label, event);
    return WF_OK;
}

static int make_github(wf_request *request, bool has_inputs, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_engine *engine = request->engine;
    wf_trigger trigger = {.workflow = request->config.input.workflow,
                          .given = request->given.payload,
                          .root = engine->root,
                          .login = engine->login};
    WF_TRY(choose_event(&trigger.event, request, has_inputs, err));
    /* A snapshot has read the repository's info already, and HEAD may have moved since. */
    if (engine->is_repository && !request->repo_info)
        WF_TRY(wf_git_repo_info_as(&request->repo_info, arena, engine->root, request->ref, request->fetched,
                                   err));
    trigger.facts = request->repo_info;
    request->github = wf_github_context(arena, &trigger);
    return WF_OK;
}

int wf_request_trigger(wf_request *request, bool need_inputs, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_run_values *given = &request->given;
    const wf_workflow *workflow = request->config.input.workflow;
    const wf_value *payload = given->payload;
    if (request->github)
        payload = wf_value_get(request->github, "event");
    wf_value *texts = wf_object_clone(arena, wf_value_get(payload, "inputs"));
    wf_extend(arena, texts, given->inputs);
    if (!request->github) /* a rerun has its own */
        WF_TRY(make_github(request, wf_value_count(texts) > 0, err));
    const char *event = wf_text_at(request->github, "event_name");
    wf_value *contexts = wf_object(arena);
    wf_set(arena, contexts, "github", request->github);
    wf_set(arena, contexts, "vars", given->vars);
    request->config.input.contexts = contexts;
    const wf_value *inputs = texts;
    if (workflow) {
        if (!wf_workflow_inputs(workflow, event))
            texts = given->inputs; /* those in a payload are then only part of the event */
        int status = wf_inputs_from_text(&inputs, arena, workflow, event, texts,
                                         &(wf_scope){.contexts = contexts}, err);
        if (status < 0 && (need_inputs || wf_value_count(texts)))
            return status;
        if (status < 0) /* a plan can do without the required inputs that were not given */
            return wf_arena_check(arena, err);
    }
    wf_set(arena, contexts, "inputs", inputs);
    if (wf_streq(event, "workflow_dispatch") && wf_value_count(inputs))
        wf_github_add_inputs(arena, request->github, inputs);
    return wf_arena_check(arena, err);
}

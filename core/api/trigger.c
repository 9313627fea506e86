/* Chooses a request's event, and makes the `github`, `vars` and `inputs` contexts. */
#include "api/internal.h"

#include "git/event_facts.h"
#include "git/repo_info.h"
#include "model/inputs.h"
#include "model/workflow_schema.h"
#include "schedule/given_variables.h"
#include "schedule/payload.h"

const char *wf_request_event(const wf_request *request)
{
    const wf_workflow *workflow = request->config.input.workflow;
    if (request->event)
        return request->event;
    if (!workflow)
        return "push";
    if (request->is_nightly && wf_workflow_takes(workflow, "schedule"))
        return "schedule";
    bool has_inputs = wf_value_count(request->given.inputs) ||
                      wf_value_count(wf_value_get(request->given.payload, "inputs"));
    return wf_default_event(workflow, has_inputs);
}

/* Chooses the event. Refuses a name that looks misspelt, or that neither GitHub nor the workflow knows. */
static int choose_event(const char **out, wf_request *request, wf_error *err)
{
    const wf_workflow *workflow = request->config.input.workflow;
    const char *event = wf_request_event(request);
    *out = event;
    bool listed = !workflow || wf_workflow_takes(workflow, event);
    wf_nearest nearest = {.name = event};
    for (const wf_field *known = wf_triggers_schema.fields; known->name; known++)
        wf_nearest_offer(&nearest, known->name);
    if (!wf_streq(nearest.best, event) && (nearest.best || !listed))
        return wf_fail(err, WF_EINVAL, "unknown event '%s'%s", event,
                       wf_nearest_hint(&nearest, &request->arena));
    if (request->event && !listed) /* a run that was asked for by name is not refused */
        wf_session_warn_routinely(request->session,
                                  "GitHub would not run %s on %s, which its 'on' does not list",
                                  workflow->label, event);
    return WF_OK;
}

int wf_request_read_repository(wf_request *request, wf_error *err)
{
    /* A snapshot has read it already, and HEAD may have moved since. */
    if (request->repo_info || !request->engine->is_repository)
        return WF_OK;
    return wf_git_repo_info_as(&request->repo_info, &request->arena, request->engine->root, request->ref,
                               request->fetched, err);
}

/* Gives a branch to a source that is on none, so that it does not start what is meant for the default branch.
 * Nor is uncommitted work the push of the tag that it is based on, unless the user has named the workflow. */
static void name_detached_source(wf_value *facts, wf_request *request)
{
    wf_arena *arena = &request->arena;
    const char *ref = wf_get_text(facts, "ref");
    bool is_dirty = wf_flag_at(request->config.snapshot, "dirty");
    bool is_past_tag = ref && wf_starts_with(ref, "refs/tags/") && is_dirty && request->is_for_folder;
    if (!wf_find(facts, "commit") || request->push || (ref && !is_past_tag))
        return;
    ref = is_dirty ? WF_DETACHED_REF : wf_git_containing_branch(arena, request->engine->root, facts);
    wf_set_text(arena, facts, "ref", ref);
    wf_git_describe_upstream(facts, arena, request->engine->root, wf_git_branch_name(ref));
}

/* Compares a push with the upstream of the branch that --payload or --env names, if they name one. */
static void follow_given_ref(wf_value *facts, wf_request *request)
{
    const char *ref = wf_get_text(request->given.env, "GITHUB_REF");
    if (!ref)
        ref = wf_get_text(request->given.payload, "ref");
    if (!ref || request->push || !request->engine->is_repository)
        return;
    const char *branch = wf_starts_with(ref, "refs/") ? wf_git_branch_name(ref) : ref;
    wf_git_describe_upstream(facts, &request->arena, request->engine->root, branch);
}

/* Has a night's filters see every commit since the last green one, as if those were pushed at once. */
static void follow_last_green(wf_value *facts, wf_request *request)
{
    if (!request->is_for_folder || !request->last_green)
        return;
    wf_set_text(&request->arena, facts, "upstream", request->last_green);
    wf_set_text(&request->arena, facts, "upstream_name", "the last green night");
    wf_set(&request->arena, facts, "upstream_is_local", wf_bool(false));
}

/* Keeps the event's range of commits for the filters. */
static void keep_range(wf_request *request, const wf_trigger *trigger)
{
    wf_arena *arena = &request->arena;
    if (!wf_find(trigger->facts, "range"))
        return;
    request->range = wf_object_clone(arena, wf_value_get(trigger->facts, "range"));
    wf_set(arena, request->range, "message", wf_dig(trigger->facts, "head.message"));
    if (!request->engine->is_repository)
        wf_set_text(arena, request->range, "doubt", "it is no repository");
    if (wf_find(trigger->facts, "base") && wf_find(request->range, "from"))
        wf_set_text(arena, request->range, "since", wf_base_branch(trigger));
}

int wf_request_make_github(wf_request *request, wf_error *err)
{
    if (request->github) /* a rerun has its own */
        return WF_OK;
    wf_arena *arena = &request->arena;
    const wf_engine *engine = request->engine;
    wf_trigger trigger = {.workflow = request->config.input.workflow,
                          .given = request->given.payload,
                          .root = engine->root,
                          .login = engine->login,
                          .env = request->given.env};
    WF_TRY(choose_event(&trigger.event, request, err));
    WF_TRY(wf_request_read_repository(request, err));
    WF_TRY(wf_request_choose_commit(request, trigger.event, err));
    const wf_value *source = request->config.snapshot ? request->config.snapshot : request->repo_info;
    wf_value *facts = wf_object_clone(arena, request->repo_info);
    trigger.before = wf_get_text(trigger.given, "before");
    if (request->push && !(request->rerun && trigger.before))
        trigger.before = wf_get_text(request->push, "before");
    name_detached_source(facts, request);
    follow_given_ref(facts, request);
    follow_last_green(facts, request);
    WF_TRY(wf_git_event_facts(facts, arena, source, wf_streq(trigger.event, "push"), trigger.before, err));
    trigger.facts = facts;
    keep_range(request, &trigger);
    request->github = wf_github_context(arena, &trigger);
    return WF_OK;
}

/* Sets the default variables that --env gives, also in a context that a rerun has taken over. */
static void take_given_variables(wf_request *request)
{
    wf_take_variables(&request->arena, request->github, "GITHUB_", WF_RUN_VARIABLES, request->given.env);
    WF_EACH(entry, request->given.env) {
        if (wf_word_in(entry->key, WF_FIXED_VARIABLES))
            wf_session_warn_routinely(request->session, "--env cannot set %s, which wfrun decides",
                                      entry->key);
    }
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
    WF_TRY(wf_request_make_github(request, err));
    take_given_variables(request);
    const char *event = wf_text_at(request->github, "event_name");
    wf_value *contexts = wf_object(arena);
    wf_set(arena, contexts, "github", request->github);
    wf_set(arena, contexts, "vars", given->vars);
    request->config.input.contexts = contexts;
    if (workflow && workflow->is_set)
        return wf_request_give_inputs(request, err);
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

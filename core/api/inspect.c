/* check, plan and eval: what can be told without running a step. */
#include "api/request.h"

#include "api/fetch.h"
#include "base/json.h"
#include "run/step.h"

int wf_check(wf_engine *engine, const char *path, const wf_options *options, wf_error *err)
{
    wf_request *request;
    int status = wf_request_new(&request, engine, options, err);
    if (status == 0)
        status = wf_request_load(request, path, true, err);
    wf_request_free(request);
    return status;
}

static int plan(wf_value **out, wf_request *request, const char *path, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_value *jobs;
    wf_request_connect(request);
    if (request->ref)
        WF_TRY(wf_request_snapshot(request, err));
    WF_TRY(wf_request_load(request, path, false, err));
    WF_TRY(wf_request_trigger(request, false, err));
    WF_TRY(wf_request_check_needs(request, path, true, err));
    WF_TRY(wf_request_plan(&jobs, request, err));
    const wf_workflow *workflow = request->setup.input.workflow;
    wf_value *result = wf_object(arena), *events = wf_array(arena);
    WF_EACH(trigger, workflow->triggers)
        wf_push(arena, events, wf_string(arena, trigger->key));
    wf_set_text(arena, result, "name", workflow->name);
    wf_set_text(arena, result, "file", workflow->label);
    wf_set(arena, result, "on", workflow->triggers ? events : NULL);
    wf_set(arena, result, "event", wf_value_get(request->github, "event_name"));
    wf_set(arena, result, "jobs", jobs);
    const wf_value *masked = wf_mask_value(request->setup.masker, arena, result);
    WF_TRY(wf_arena_check(arena, err));
    return wf_owned_copy(out, masked, err);
}

int wf_plan(wf_value **out, wf_engine *engine, const char *path, const wf_options *options, wf_error *err)
{
    wf_request *request;
    int status = wf_request_new(&request, engine, options, err);
    if (status == 0)
        status = plan(out, request, path, err);
    wf_request_free(request);
    return status;
}

static int hash_files(const char **out, const wf_scope *scope, wf_arena *arena, const char *patterns,
                      bool follow_links, wf_error *err)
{
    const wf_engine *engine = scope->user;
    wf_glob glob = {&wf_host_fs, engine->root, wf_get_text(engine->environment, "HOME"),
                    .follow_links = follow_links};
    return wf_glob_hash(out, arena, &glob, patterns, err);
}

static int evaluate(wf_value **out, wf_arena *arena, wf_engine *engine, const char *expression,
                    const wf_value *contexts, wf_masker *masker, wf_error *err)
{
    wf_vocabulary vocabulary = {masker ? WF_STEP_WORDS " status" : "hashFiles status", contexts};
    const wf_value *text = wf_string(arena, expression), *compiled, *value;
    const wf_expr *expr;
    wf_scope scope = {contexts, .success = true, .hash_files = hash_files, .user = engine};
    WF_TRY(wf_arena_check(arena, err));
    if (wf_starts_with(wf_trim(wf_span_of(expression)).ptr, "${{")) {
        WF_TRY(wf_template_compile(&compiled, arena, text, &vocabulary, err));
        WF_TRY(wf_expand(&value, arena, compiled, &scope, err));
    } else {
        WF_TRY(wf_expr_parse(&expr, arena, wf_span_of(expression), &vocabulary, err));
        WF_TRY(wf_expr_eval(&value, arena, expr, &scope, err));
    }
    value = masker ? wf_mask_value(masker, arena, value) : value;
    WF_TRY(wf_arena_check(arena, err));
    return wf_owned_copy(out, value, err);
}

static int eval_in_run(wf_value **out, wf_request *request, wf_engine *engine, const char *expression,
                       wf_error *err)
{
    wf_arena *arena = &request->arena;
    WF_TRY(wf_request_trigger(request, true, err));
    wf_value *contexts = wf_object_clone(arena, request->setup.input.contexts);
    wf_set(arena, contexts, "env", request->given.env);
    wf_set(arena, contexts, "secrets", request->given.secrets);
    wf_set(arena, contexts, "runner", wf_runner_context(arena, &request->setup, NULL));
    return evaluate(out, arena, engine, expression, contexts, request->setup.masker, err);
}

int wf_eval(wf_value **out, wf_engine *engine, const char *expression, const char *context_json,
            const wf_options *options, wf_error *err)
{
    if (context_json) {
        WF_AUTO_ARENA wf_arena arena = {0};
        const wf_value *contexts;
        if (wf_json_parse(&contexts, &arena, wf_span_of(context_json), 0, err) < 0)
            return wf_wrap(err, "the context");
        if (wf_kind_of(contexts) != WF_OBJECT)
            return wf_fail(err, WF_EINVAL, "the context must be a JSON object");
        return evaluate(out, &arena, engine, expression, contexts, NULL, err);
    }
    wf_request *request;
    int status = wf_request_new(&request, engine, options, err);
    if (status == 0)
        status = eval_in_run(out, request, engine, expression, err);
    wf_request_free(request);
    return status;
}

/* wf_check, wf_plan and wf_eval: what can be told without running a step. */
#include "api/internal.h"

#include "base/api_scope.h"
#include "base/glob.h"
#include "base/hash_files.h"
#include "base/json.h"
#include "job/job.h"

int wf_check(wf_engine *engine, const char *path, const wf_options *options, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, engine);
    WF_NEED(err, path);
    wf_request *request;
    int status = wf_request_new(&request, engine, options, err);
    if (status == 0)
        status = wf_request_load(request, path, true, err);
    status = wf_request_finish(request, status, err);
    wf_request_free(request);
    return status;
}

/* Gives the caller a masked copy of a value that was made in the request, and frees the request. */
static int finish_with_value(wf_value **out, wf_request *request, const wf_value *value, int status,
                             wf_error *err)
{
    if (status == 0) {
        value = wf_mask_value(wf_session_masker(request->session), &request->arena, value);
        status = wf_arena_check(&request->arena, err);
    }
    status = wf_request_finish(request, status, err);
    if (status == 0)
        status = wf_owned_copy(out, value, err);
    wf_request_free(request);
    return status;
}

static int plan(const wf_value **out, wf_request *request, const char *path, wf_error *err)
{
    wf_arena *arena = &request->arena;
    const wf_value *jobs;
    wf_request_connect(request);
    if (request->ref || request->is_for_folder) /* filters look at the uncommitted work */
        WF_TRY(wf_request_snapshot(request, err));
    WF_TRY(wf_request_load_for_event(request, path, err));
    WF_TRY(wf_request_trigger(request, false, err));
    WF_TRY(wf_request_check_needs(request, path, true, err));
    WF_TRY(wf_request_plan(&jobs, request, err));
    const wf_workflow *workflow = request->config.input.workflow;
    wf_value *result = wf_object(arena);
    wf_value *events = wf_array(arena);
    WF_EACH(trigger, workflow->triggers)
        wf_push(arena, events, wf_string(arena, trigger->key));
    wf_set_text(arena, result, "name", workflow->name);
    wf_set_text(arena, result, "file", workflow->label);
    wf_set(arena, result, "on", workflow->triggers ? events : NULL);
    wf_set(arena, result, "event", wf_value_get(request->github, "event_name"));
    wf_set(arena, result, "jobs", jobs);
    if (request->workflows)
        wf_set(arena, result, "workflows", request->workflows);
    wf_set_text(arena, result, "range", request->range_text);
    *out = result;
    return WF_OK;
}

int wf_plan(wf_value **out, wf_engine *engine, const char *path, const wf_options *options, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, out);
    WF_NEED(err, engine);
    WF_NEED(err, path);
    wf_request *request;
    const wf_value *result = NULL;
    int status = wf_request_new_for(&request, engine, path, options, err);
    if (status == 0)
        status = plan(&result, request, path, err);
    return finish_with_value(out, request, result, status, err);
}

static int hash_files(const char **out, const wf_scope *scope, wf_arena *arena, const char *patterns,
                      bool follow_links, wf_error *err)
{
    const wf_engine *engine = scope->user;
    wf_glob glob = {.fs = &wf_host_fs,
                    .base = engine->root,
                    .home = wf_get_text(engine->environment, "HOME"),
                    .follow_links = follow_links};
    return wf_glob_hash(out, arena, &glob, patterns, err);
}

static int evaluate(const wf_value **out, wf_arena *arena, wf_engine *engine, const char *expression,
                    const wf_expr_names *names, wf_error *err)
{
    const wf_value *text = wf_string(arena, expression);
    wf_scope scope = {.contexts = names->values, .success = true, .hash_files = hash_files, .user = engine};
    WF_TRY(wf_arena_check(arena, err));
    wf_span trimmed = wf_trim(wf_span_of(expression));
    if (!trimmed.len) { /* null to GitHub's evaluator, though its workflow parser refuses an empty ${{ }} */
        *out = NULL;
    } else if (wf_starts_with(trimmed.ptr, "${{")) {
        const wf_value *compiled;
        WF_TRY(wf_template_compile(&compiled, arena, text, names, err));
        WF_TRY(wf_expand(out, arena, compiled, &scope, err));
    } else {
        const wf_expr *expr;
        WF_TRY(wf_expr_parse(&expr, arena, wf_span_of(expression), names, err));
        WF_TRY(wf_expr_eval(out, arena, expr, &scope, err));
    }
    return wf_arena_check(arena, err);
}

static int eval_in_run(const wf_value **out, wf_request *request, wf_engine *engine, const char *expression,
                       wf_error *err)
{
    wf_arena *arena = &request->arena;
    WF_TRY(wf_request_trigger(request, true, err));
    wf_value *contexts = wf_object_clone(arena, request->config.input.contexts);
    wf_set(arena, contexts, "env", request->given.env);
    wf_set(arena, contexts, "secrets", request->given.secrets);
    wf_set(arena, contexts, "runner", wf_runner_context(arena, &request->config, NULL));
    wf_expr_names names = {.words = WF_STEP_CONTEXTS " status", .values = contexts};
    return evaluate(out, arena, engine, expression, &names, err);
}

static int eval_in_json(wf_value **out, wf_engine *engine, const char *expression, const char *json,
                        wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const wf_value *contexts, *value;
    if (wf_json_parse(&contexts, &arena, wf_span_of(json), 0, err) < 0)
        return wf_wrap(err, "the context");
    if (wf_kind_of(contexts) != WF_OBJECT)
        return wf_fail(err, WF_EINVAL, "the context must be a JSON object");
    wf_expr_names names = {.words = "hashFiles status", .values = contexts};
    WF_TRY(evaluate(&value, &arena, engine, expression, &names, err));
    return wf_owned_copy(out, value, err);
}

int wf_eval(wf_value **out, wf_engine *engine, const char *expression, const char *context_json,
            const wf_options *options, wf_error *err)
{
    WF_ENTER(err);
    WF_NEED(err, out);
    WF_NEED(err, engine);
    WF_NEED(err, expression);
    WF_TRY(wf_check_options_version(options, err));
    if (context_json)
        return eval_in_json(out, engine, expression, context_json, err);
    wf_request *request;
    const wf_value *value = NULL;
    int status = wf_request_new(&request, engine, options, err);
    if (status == 0)
        status = eval_in_run(&value, request, engine, expression, err);
    return finish_with_value(out, request, value, status, err);
}

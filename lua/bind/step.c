/* What a function reads of its step, and what it sets for the later ones. */
#include "base/json.h"
#include "base/pattern.h"
#include "job/only_tests.h"
#include "lua/bind/bindings.h"
#include "model/workflow_schema.h"

/* Gives a value as text. A table would read "Object" in an expression, which is of no use, so it becomes
 * JSON. */
static wf_span as_text(wfl_call *call, const wf_value *value)
{
    if (wf_is_scalar(value))
        return wf_span_of(wf_to_text(call->arena, value));
    return wf_span_of(wf_json_text(call->arena, value, WF_JSON_BYTES));
}

static int output(wfl_call *call)
{
    wf_step_set_output(call->step, call->args[0]->text, as_text(call, call->args[1]));
    return WF_OK;
}

static int set_env(wfl_call *call)
{
    const char *name = call->args[0]->text;
    if (strchr(name, '=') || wf_equal_folded(name, "NODE_OPTIONS"))
        return wf_fail(call->err, WF_EINVAL, "the variable '%s' cannot be set by a step", name);
    wf_step_set_env_now(call->step, name, as_text(call, call->args[1]));
    return WF_OK;
}

static int mask(wfl_call *call)
{
    wf_step_add_mask(call->step, as_text(call, call->args[0]));
    return WF_OK;
}

static int summary(wfl_call *call)
{
    wf_step_add_summary(call->step, wf_value_span(call->args[0]));
    return WF_OK;
}

static int eval(wfl_call *call)
{
    wf_expr_names names = {.words = call->step ? WF_STEP_CONTEXTS " status" : WF_JOB_CONTEXTS " status"};
    const wf_value *compiled;
    WF_TRY(wf_condition_compile(&compiled, call->arena, call->args[0], &names, call->err));
    return wf_expand(&call->results[0], call->arena, compiled, call->invocation->scope, call->err);
}

static int expand(wfl_call *call)
{
    wf_diagnostics diagnostics = {.arena = call->arena};
    const wf_value *compiled =
        wf_schema_check(&diagnostics, call->args[0], WF_TYPED(WF_IS_SCALAR, WF_STEP_CONTEXTS), WF_LUA);
    WF_TRY(wf_diagnostics_check(&diagnostics, call->err));
    return wf_expand(&call->results[0], call->arena, compiled, call->invocation->scope, call->err);
}

typedef struct listing {
    wf_arena *arena;
    const char *base;
    wf_value *paths;
} listing;

static int add_path(const wf_glob_hit *hit, void *user, wf_error *err)
{
    listing *list = user;
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_push(list->arena, list->paths,
            wf_string_copy(list->arena, wf_span_of(wf_path_relative(&scratch, list->base, hit->path))));
    return wf_arena_check(&scratch, err);
}

static int glob(wfl_call *call)
{
    wf_glob search = wf_step_glob(call->step);
    listing list = {.arena = call->arena, .base = search.base, .paths = wf_array(call->arena)};
    WF_TRY(wf_glob_compile(&search, call->arena, wf_join_lines(call->arena, call->args[0]), call->err));
    WF_TRY(wf_glob_walk(&search, add_path, &list, call->err));
    wf_sort_strings(list.paths);
    call->results[0] = list.paths;
    return WF_OK;
}

/* (glob, path) -> whether it matches the path, or a folder above it */
static int path_matches(wfl_call *call)
{
    wf_pattern pattern;
    if (!wf_pattern_compile(&pattern, call->arena, wf_value_span(call->args[0])))
        return wf_fail(call->err, WF_EINVAL, "the path pattern '%s' has too many parts", call->args[0]->text);
    unsigned match = wf_pattern_match(&pattern, call->args[1]->text);
    call->results[0] = wf_bool(match & (WF_MATCH_PATH | WF_MATCH_ABOVE));
    return WF_OK;
}

/* (absolute path) */
static int note_report(wfl_call *call)
{
    wf_warm_note_report(wf_step_job(call->step), call->args[0]->text);
    return WF_OK;
}

static int shard(wfl_call *call)
{
    return wf_step_shard(&call->results[0], call->arena, call->step, call->args[0], call->err);
}

/* () -> the names of --test, or nothing */
static int only_tests(wfl_call *call)
{
    const wf_value *names = wf_step_config(call->step)->only_tests;
    if (wf_value_count(names))
        call->results[0] = names;
    return WF_OK;
}

static int select_tests(wfl_call *call)
{
    return wf_step_select_tests(&call->results[0], call->arena, call->step, call->args[0], call->err);
}

/* (name) -> that context, whether reads are being traced, and whether they count as a warm job's inputs */
static int context(wfl_call *call)
{
    const wf_scope *scope = call->invocation->scope;
    if (scope && !call->invocation->diagnostics)
        call->results[0] = wf_value_get(scope->contexts, call->args[0]->text);
    call->results[1] = wf_bool(scope && scope->trace);
    call->results[2] = wf_bool(scope && scope->on_read);
    return WF_OK;
}

/* (path, key, value). Notes that a function has read ctx.<path>.<key>, and warns if that looks
 * like a typo. */
static int did_read(wfl_call *call)
{
    if (!call->invocation->scope)
        return WF_OK;
    wf_scope scope = *call->invocation->scope;
    const char *path = call->args[0]->text;
    const char *key = call->args[1]->text;
    scope.at = call->pos;
    wf_trace_read(scope.trace, wf_format(call->arena, "ctx.%s.%s", path, key), call->args[2]);
    if (!call->args[2] && wf_ends_with(path, ".outputs"))
        wf_check_suspect_read(&scope, path, wf_dig(scope.contexts, path), key);
    return WF_OK;
}

/* (path). Notes that the job depends on that part of its contexts. */
static int note_input(wfl_call *call)
{
    wfl_note_read(call, call->args[0]->text);
    return WF_OK;
}

/* () -> cwd, env. Counts a deferred function, and gives what to pass to `resume` when its turn comes. */
static int defer(wfl_call *call)
{
    call->script->deferred++;
    wf_deferral deferral = wf_step_defer(call->step);
    call->results[0] = wf_string(call->arena, deferral.cwd);
    call->results[1] = deferral.env;
    return WF_OK;
}

/* (cwd, env). Gives a deferred function the directory and variables of the step that deferred it. */
static int resume(wfl_call *call)
{
    wf_step_enter_deferred(call->step, (wf_deferral){.cwd = call->args[0]->text, .env = call->args[1]});
    return WF_OK;
}

/* () -> the inputs and the saved state of the step's action */
static int action(wfl_call *call)
{
    call->results[0] = wf_step_action_inputs(call->step);
    call->results[1] = wf_step_action_state(call->step);
    return WF_OK;
}

static int save_state(wfl_call *call)
{
    wf_step_save_state(call->step, call->args[0]->text, as_text(call, call->args[1]));
    return WF_OK;
}

static int set_repeat_command(wfl_call *call)
{
    wf_step_set_repeat_command(call->step, call->args[0]);
    return WF_OK;
}

static int warn(wfl_call *call)
{
    if (call->step)
        wf_step_annotate(call->step, "warning", call->args[0]->text, NULL);
    return WF_OK;
}

/* () -> the keys that any step may have */
static int step_keys(wfl_call *call)
{
    wf_value *keys = wf_array(call->arena);
    for (const wf_field *field = wf_step_schema.fields; field->name; field++)
        if (!wf_word_in(field->name, "uses with"))
            wf_push(call->arena, keys,
                    wf_string(call->arena, wf_spell_key(call->arena, field->name, WF_LUA)));
    call->results[0] = keys;
    return WF_OK;
}

/* (name, candidates) -> a hint at the candidate that was probably meant */
static int nearest(wfl_call *call)
{
    wf_nearest search = {.name = call->args[0]->text};
    WF_EACH(candidate, call->args[1])
        wf_nearest_offer(&search, wf_value_text(candidate->value));
    call->results[0] = wf_string(call->arena, wf_nearest_hint(&search, call->arena));
    return WF_OK;
}

/* (message). While a workflow is being loaded, adds an error to the others and lets the file go on; else
 * raises. */
static int diagnostic(wfl_call *call)
{
    wf_diagnostics *diagnostics = call->invocation->diagnostics;
    if (!diagnostics)
        return wf_fail(call->err, WF_EINVAL, "%s", call->args[0]->text);
    wf_pos pos = {.file = wf_strdup(diagnostics->arena, call->pos.file), .line = call->pos.line};
    wf_diagnose(diagnostics, pos, "%s", call->args[0]->text);
    return WF_OK;
}

/* clang-format off */
#define NAME {"name", &wf_name_schema, WF_REQUIRED}
#define PATH {"path", &wf_name_schema, WF_REQUIRED}
#define VALUE {"value", &wf_any_schema}
/* clang-format on */

const wfl_primitive wfl_step_primitives[] = {
    {"output", output, WFL_METHOD, {NAME, VALUE}},
    {"setenv", set_env, WFL_METHOD, {NAME, VALUE}},
    {"mask", mask, WFL_METHOD, {{"secret", &wf_text_schema, WF_REQUIRED}}},
    {"summary", summary, WFL_METHOD, {{"markdown", &wf_text_schema, WF_REQUIRED}}},
    {"eval", eval, WFL_METHOD | WFL_ANYWHERE, {{"expression", &wf_name_schema, WF_REQUIRED}}},
    {"glob", glob, WFL_METHOD, {{"pattern", &wfl_lines_schema, WF_REQUIRED}}},
    {"path_matches", path_matches, 0, {{"glob", &wf_text_schema, WF_REQUIRED}, PATH}},
    {"note_report", note_report, 0, {PATH}},
    {"shard",
     shard,
     WFL_METHOD,
     {{"items", WF_LIST_OF(WF_SCHEMA(.kinds = WF_IS_STRING | WF_IS_NUMBER)), WF_REQUIRED}}},
    {"only_tests", only_tests},
    {"select_tests", select_tests, 0, {{"tests", WF_LIST_OF(&wf_string_schema), WF_REQUIRED}}},
    {"context", context, WFL_ANYWHERE, {NAME}},
    {"did_read", did_read, WFL_ANYWHERE, {PATH, {"key", &wf_text_schema, WF_REQUIRED}, VALUE}},
    {"note_input", note_input, WFL_ANYWHERE, {PATH}},
    {"expand", expand, 0, {{"template", &wf_string_schema, WF_REQUIRED}}},
    {"defer", defer},
    {"resume", resume, 0, {{"cwd", &wf_name_schema, WF_REQUIRED}, {"env", WF_VARIABLES(NULL)}}},
    {"action", action},
    {"save_state", save_state, 0, {NAME, VALUE}},
    {"set_repeat_command", set_repeat_command, 0, {{"command", WF_LIST_OF(&wf_text_schema), WF_REQUIRED}}},
    {"warn", warn, WFL_ANYWHERE, {{"message", &wf_string_schema, WF_REQUIRED}}},
    {"step_keys", step_keys, WFL_ANYWHERE},
    {"nearest",
     nearest,
     WFL_ANYWHERE,
     {{"name", &wf_text_schema, WF_REQUIRED}, {"candidates", &wfl_lines_schema}}},
    {"fault", diagnostic, WFL_ANYWHERE, {{"message", &wf_string_schema, WF_REQUIRED}}},
    {0},
};

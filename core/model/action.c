#include "model/action.h"

#include "model/workflow_schema.h"

#define HOOK_CONDITION WF_CONDITION(WF_RUNNER_WORDS " hashFiles")
#define LOOSE(...)                                                                                           \
    WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = &ignored, .fields = WF_FIELDS(__VA_ARGS__))
/* clang-format off */
#define STEP_KEYS \
    {"name", WF_TYPED(WF_IS_STRING, WF_ACTION_WORDS)}, \
    {"id", &wf_name_schema}, \
    {"if", WF_CONDITION(WF_ACTION_WORDS)}, \
    {"env", WF_VARIABLES(WF_ACTION_WORDS)}, \
    {"continue-on-error", WF_TYPED(WF_IS_BOOL, WF_ACTION_WORDS)}
/* clang-format on */

static const wf_schema ignored = {.kinds = WF_IS_NULL | WF_IS_SCALAR | WF_IS_LIST | WF_IS_MAPPING,
                                  .is_literal = true,
                                  .rest = &wf_any_schema,
                                  .item = &wf_any_schema};
static const wf_schema text = {.kinds = WF_IS_STRING, .words = WF_ACTION_WORDS};
static const wf_schema entry = {.kinds = WF_IS_STRING, .lua_kinds = WF_IS_FUNCTION, .non_empty = true};

static const wf_schema run_step = {.kinds = WF_IS_MAPPING,
                                   .fields = WF_FIELDS(STEP_KEYS, {"run", &text, WF_REQUIRED},
                                                       {"shell", &text, WF_REQUIRED},
                                                       {"working-directory", &text})};
static const wf_schema step = {
    .kinds = WF_IS_MAPPING,
    .marker = "uses",
    .otherwise = &run_step,
    .fields = WF_FIELDS(STEP_KEYS, {"uses", &wf_name_schema}, {"with", WF_STRINGS(WF_ACTION_WORDS)})};

static const wf_schema runs = {
    .kinds = WF_IS_MAPPING,
    .fields = WF_FIELDS(
        {"using", &wf_name_schema, WF_REQUIRED}, {"steps", WF_LIST_OF(&step)}, {"pre", &entry},
        {"main", &entry}, {"post", &entry}, {"pre-if", HOOK_CONDITION}, {"post-if", HOOK_CONDITION},
        {"image", &wf_name_schema}, {"entrypoint", &wf_name_schema}, {"pre-entrypoint", &wf_name_schema},
        {"post-entrypoint", &wf_name_schema},
        {"args", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_LIST, .item = &wf_text_schema, .words = "inputs")},
        {"env", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = &wf_text_schema,
                          .case_sensitive = true, .words = "inputs")})};

const wf_schema wf_action_schema = {
    .kinds = WF_IS_MAPPING,
    .rest = &ignored,
    .fields = WF_FIELDS(
        {"runs", &runs, WF_REQUIRED},
        {"inputs",
         WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING,
                   .rest = LOOSE(
                       {"default", WF_SCHEMA(.kinds = WF_IS_STRING, .any_scalar = true,
                                             .words = "github strategy matrix job runner hashFiles")}))},
        {"outputs", WF_SCHEMA(.kinds = WF_IS_NULL | WF_IS_MAPPING, .rest = LOOSE({"value", &text}))})};

static void read_kind(wf_diagnostics *diagnostics, wf_action *action, const wf_value *using,
                      wf_dialect dialect)
{
    uint64_t version;
    if (dialect == WF_LUA)
        action->kind = WF_ACTION_BUILTIN;
    else if (wf_equal_folded(using->text, "composite"))
        action->kind = WF_ACTION_COMPOSITE;
    else if (wf_equal_folded(using->text, "docker"))
        action->kind = WF_ACTION_DOCKER;
    else if (using->count > 4 && wf_compare_folded((wf_span){using->text, 4}, wf_span_of("node")) == 0 &&
             wf_parse_digits(wf_span_of(using->text + 4), 10, &version))
        action->kind = WF_ACTION_JAVASCRIPT;
    else
        wf_diagnose(diagnostics, using->pos,
                    "'using' must be composite, docker or a node version, but is '%s'", using->text);
}

/* pre-if and post-if default to always(), and have no implicit success(). */
static wf_condition hook_condition(wf_diagnostics *diagnostics, const wf_value *written)
{
    wf_arena *arena = diagnostics->arena;
    const wf_expr *expr = wf_kind_of(written) == WF_TEMPLATE ? written->code : NULL;
    if (expr && (wf_expr_calls_status(expr) || expr->op == WF_OP_JOIN))
        return wf_condition_of(written);
    wf_value *source =
        wf_string(arena, expr ? wf_format(arena, "always() && (%s)", expr->source) : "always()");
    if (source)
        source->pos = wf_pos_of(written);
    return wf_condition_of(wf_schema_check(diagnostics, source, HOOK_CONDITION, WF_YAML));
}

wf_action *wf_action_build(wf_diagnostics *diagnostics, const wf_value *document, wf_dialect dialect)
{
    size_t known = diagnostics->errors;
    const wf_value *checked = wf_schema_check(diagnostics, document, &wf_action_schema, dialect);
    const wf_value *how = wf_value_get(checked, "runs"), *using = wf_value_get(how, "using");
    wf_action *action = WF_NEW(diagnostics->arena, wf_action);
    if (!action || !using)
        return NULL;
    *action =
        (wf_action){.inputs = wf_value_get(checked, "inputs"),
                    .outputs = wf_value_get(checked, "outputs"),
                    .steps = wf_steps_build(diagnostics, wf_value_get(how, "steps")),
                    .entry = {wf_value_get(how, "pre"), wf_value_get(how, "main"), wf_value_get(how, "post")},
                    .condition = {[WF_PRE] = hook_condition(diagnostics, wf_value_get(how, "pre-if")),
                                  [WF_POST] = hook_condition(diagnostics, wf_value_get(how, "post-if"))}};
    read_kind(diagnostics, action, using, dialect);
    action->runs = how;
    for (int stage = WF_PRE; stage <= WF_POST && action->kind == WF_ACTION_DOCKER; stage++)
        action->entry[stage] =
            wf_value_get(how, (const char *[]){"pre-entrypoint", "entrypoint", "post-entrypoint"}[stage]);
    const char *needed = action->kind == WF_ACTION_COMPOSITE ? "steps"
                         : action->kind == WF_ACTION_DOCKER  ? "image"
                                                             : "main";
    if (diagnostics->errors == known && !wf_find(how, needed))
        wf_diagnose(diagnostics, how->pos, "'runs' needs the key '%s'", needed);
    return diagnostics->errors == known && !diagnostics->arena->failed ? action : NULL;
}

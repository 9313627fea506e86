#include "model/action.h"

#include "model/workflow_schema.h"

/* Returns whether `using` is "node" and a version, such as node20. */
static bool names_nodejs(const wf_value *using)
{
    uint64_t version;
    return using->count > 4 && wf_compare_folded((wf_span){using->text, 4}, wf_span_of("node")) == 0 &&
           wf_parse_digits(wf_span_of(using->text + 4), 10, &version);
}

static void read_kind(wf_diagnostics *diagnostics, wf_action *action, const wf_value *using,
                      wf_dialect dialect)
{
    if (dialect == WF_LUA)
        action->kind = WF_ACTION_BUILTIN;
    else if (wf_equal_folded(using->text, "composite"))
        action->kind = WF_ACTION_COMPOSITE;
    else if (wf_equal_folded(using->text, "docker"))
        action->kind = WF_ACTION_DOCKER;
    else if (names_nodejs(using))
        action->kind = WF_ACTION_JAVASCRIPT;
    else
        wf_diagnose(diagnostics, using->pos,
                    "'using' must be composite, docker or a node version, but is '%s'", using->text);
}

/* Returns the key that `runs` must have for this kind of action. */
static const char *required_key(wf_action_kind kind)
{
    if (kind == WF_ACTION_COMPOSITE)
        return "steps";
    return kind == WF_ACTION_DOCKER ? "image" : "main";
}

/* Builds the condition of a pre-if or post-if. These default to always(), and have no implicit success(). */
static wf_condition hook_condition(wf_diagnostics *diagnostics, const wf_value *written)
{
    wf_arena *arena = diagnostics->arena;
    const wf_expr *expr = wf_kind_of(written) == WF_TEMPLATE ? written->code : NULL;
    if (expr && (wf_expr_calls_status(expr) || expr->op == WF_OP_JOIN))
        return wf_condition_of(written);
    const char *text = "always()";
    if (expr)
        text = wf_format(arena, "always() && (%s)", expr->source);
    wf_value *source = wf_string(arena, text);
    if (source)
        source->pos = wf_pos_of(written);
    return wf_condition_of(wf_schema_check(diagnostics, source, WF_HOOK_CONDITION, WF_YAML));
}

wf_action *wf_action_build(wf_diagnostics *diagnostics, const wf_value *document, wf_dialect dialect)
{
    size_t errors_before = diagnostics->errors;
    const wf_value *checked = wf_schema_check(diagnostics, document, &wf_action_schema, dialect);
    const wf_value *runs = wf_value_get(checked, "runs");
    const wf_value *using = wf_value_get(runs, "using");
    wf_action *action = WF_NEW(diagnostics->arena, wf_action);
    if (!action || !using)
        return NULL;
    *action = (wf_action){
        .inputs = wf_value_get(checked, "inputs"),
        .outputs = wf_value_get(checked, "outputs"),
        .steps = wf_steps_build(diagnostics, wf_value_get(runs, "steps")),
        .entry = {wf_value_get(runs, "pre"), wf_value_get(runs, "main"), wf_value_get(runs, "post")},
        .condition = {[WF_PRE] = hook_condition(diagnostics, wf_value_get(runs, "pre-if")),
                      [WF_POST] = hook_condition(diagnostics, wf_value_get(runs, "post-if"))}};
    read_kind(diagnostics, action, using, dialect);
    action->runs = runs;
    if (action->kind == WF_ACTION_DOCKER) {
        action->entry[WF_PRE] = wf_value_get(runs, "pre-entrypoint");
        action->entry[WF_MAIN] = wf_value_get(runs, "entrypoint");
        action->entry[WF_POST] = wf_value_get(runs, "post-entrypoint");
    }
    const char *needed = required_key(action->kind);
    if (diagnostics->errors == errors_before && !wf_find(runs, needed))
        wf_diagnose(diagnostics, runs->pos, "'runs' needs the key '%s'", needed);
    if (diagnostics->errors != errors_before || diagnostics->arena->failed)
        return NULL;
    return action;
}

#include "schedule/explain.h"

#include "base/json.h"
#include "expr/template.h"

enum { MAX_OPERANDS = 100, MAX_VALUE = 400, SHORTEST_PART = 8 };
/* An unreached operand is evaluated again for each one around it, until this much has been made. */
enum { MAX_TEXT_MADE = 4 << 20, MAX_VALUES_MADE = 100000 };

/* Of two, the later one here wins. */
typedef enum secrecy { OPEN, BY_NAME, SECRET } secrecy;

typedef struct explainer {
    wf_arena *arena;
    wf_arena scratch;
    const wf_trace *trace;
    wf_scope harmless; /* reads no file and warns of nothing */
    wf_expr_budget made;
    const wf_privacy *privacy;
    wf_value *operands;
} explainer;

wf_trace *wf_explain_begin(wf_arena *arena, const wf_condition *condition)
{
    wf_trace *trace = condition->expression || condition->function ? WF_NEW(arena, wf_trace) : NULL;
    if (trace)
        trace->arena = arena;
    return trace;
}

static bool is_secret(explainer *e, const char *text)
{
    return e->privacy->masker && wf_holds_secret(e->privacy->masker, wf_span_of(text));
}

/* A short value, such as "1", is known only under its own name; a long one wherever it has been passed on. */
static bool is_given_by_name(explainer *e, const char *path, const char *text)
{
    WF_EACH(name, *text ? e->privacy->by_name : NULL) {
        bool named = strcasestr(path, name->key) || strpbrk(path, "[*");
        WF_EACH(given, name->value) {
            const char *value = wf_value_text(given->value);
            if (strlen(value) >= SHORTEST_PART ? strstr(text, value) != NULL : named && wf_streq(text, value))
                return true;
        }
    }
    return false;
}

static secrecy secrecy_of(explainer *e, const char *path, const wf_value *value)
{
    if (wf_kind_of(value) == WF_BOOL)
        return OPEN;
    if (wf_is_scalar(value)) {
        const char *text = wf_to_text(&e->scratch, value);
        return is_secret(e, text) ? SECRET : is_given_by_name(e, path, text) ? BY_NAME : OPEN;
    }
    secrecy most = OPEN;
    WF_EACH(entry, value) {
        secrecy level = entry->key && is_secret(e, entry->key)
                            ? SECRET
                            : secrecy_of(e, entry->key ? entry->key : path, entry->value);
        most = WF_MAX(most, level);
    }
    return most;
}

static const char *excerpt(explainer *e, const char *text)
{
    return wf_excerpt(e->arena, wf_span_of(text), MAX_VALUE);
}

static wf_value *add_operand(explainer *e, const char *text, int depth)
{
    wf_value *operand = wf_object(e->arena);
    wf_set_text(e->arena, operand, "text", excerpt(e, text));
    wf_set_number(e->arena, operand, "depth", depth);
    wf_push(e->arena, e->operands, operand);
    return operand;
}

/* A boolean tells no more than the result does, so it is always shown. Returns what is hidden. */
static secrecy set_value(explainer *e, wf_value *operand, const wf_value *value, secrecy level)
{
    if (level && wf_kind_of(value) != WF_BOOL) {
        wf_set_text(e->arena, operand, "hidden", level == SECRET ? "secret" : "by_name");
        return level;
    }
    WF_AUTO_BUF wf_buf json = {0}; /* not in the arena, which would keep every operand's */
    wf_error ignored;
    wf_json_write_start(&json, value, WF_JSON_BYTES, MAX_VALUE);
    e->scratch.failed |= wf_buf_check(&json, &ignored) < 0;
    if (json.len > MAX_VALUE)
        wf_set_text(e->arena, operand, "excerpt", excerpt(e, wf_buf_text(&json)));
    else
        wf_set(e->arena, operand, "value", wf_value_copy(e->arena, value));
    return OPEN;
}

static bool try_evaluating(const wf_value **out, explainer *e, const wf_expr *expr)
{
    wf_error ignored;
    return e->made.text <= MAX_TEXT_MADE && e->made.values <= WF_MAX_VALUES &&
           wf_expr_eval(out, &e->scratch, expr, &e->harmless, &ignored) >= 0;
}

static secrecy describe(explainer *e, const wf_expr *expr, int depth);

/* A path is one operand: `env` in `env.A` is none, but `x` in `env[x]` and `f()` in `f().a` are. */
static secrecy describe_parts(explainer *e, const wf_expr *expr, int depth)
{
    bool is_path = expr->op == WF_OP_INDEX || expr->op == WF_OP_STAR;
    secrecy most = OPEN;
    for (const wf_expr *part = expr->first; part; part = part->next) {
        bool is_prefix = is_path && part == expr->first &&
                         (part->op == WF_OP_NAME || part->op == WF_OP_INDEX || part->op == WF_OP_STAR);
        secrecy level = is_prefix ? describe_parts(e, part, depth) : describe(e, part, depth);
        most = WF_MAX(most, level);
    }
    return most;
}

/* What is made from a hidden value is hidden too: no masker knows the pieces of fromJSON(secret). */
static secrecy describe(explainer *e, const wf_expr *expr, int depth)
{
    if (expr->op == WF_OP_LITERAL)
        return OPEN;
    if (wf_value_count(e->operands) >= MAX_OPERANDS)
        return SECRET;
    const char *text = wf_expr_text(&e->scratch, expr);
    wf_value *operand = add_operand(e, text, depth);
    secrecy inherited = describe_parts(e, expr, depth + 1);
    const wf_traced *traced = wf_trace_find(e->trace, expr);
    const wf_value *value = traced ? traced->value : NULL;
    if (!traced)
        wf_set(e->arena, operand, "unreached", wf_bool(true));
    if (!traced && !try_evaluating(&value, e, expr))
        return inherited;
    secrecy own = secrecy_of(e, text, value);
    return set_value(e, operand, value, WF_MAX(inherited, own));
}

static void describe_expression(explainer *e, const wf_expr *whole)
{
    /* The value of the whole is the condition's result, which needs no line of its own. */
    if (whole->op >= WF_OP_NOT)
        describe_parts(e, whole, 0);
    else
        describe(e, whole, 0);
}

static void describe_reads(explainer *e)
{
    WF_EACH(read, e->trace ? e->trace->reads : NULL)
        set_value(e, add_operand(e, read->key, 0), read->value, secrecy_of(e, read->key, read->value));
}

static const char *status_of(const wf_scope *scope)
{
    return scope->success     ? "success"
           : scope->cancelled ? "cancelled"
           : scope->failure   ? "failure"
                              : "skipped";
}

const wf_value *wf_explain(wf_arena *arena, const wf_condition *condition, const wf_scope *scope, bool holds,
                           const wf_privacy *privacy)
{
    const wf_value *expression = condition->expression, *function = condition->function;
    if (holds && !expression && !function)
        return NULL;
    wf_value *about = wf_object(arena);
    wf_set(arena, about, "holds", wf_bool(holds));
    wf_set_text(arena, about, "status", status_of(scope));
    if (!expression || !wf_expr_calls_status(expression->code))
        wf_set(arena, about, "implicit_success", wf_bool(scope->success));
    if (!expression && !function)
        return about;

    explainer e = {arena, .trace = scope->trace, .privacy = privacy, .operands = wf_array(arena),
                   .harmless = {scope->contexts, scope->success, scope->failure, scope->cancelled}};
    e.made.values = WF_MAX_VALUES - MAX_VALUES_MADE; /* so that one operand alone cannot make more */
    e.harmless.made = &e.made;
    wf_pos pos = (function ? function : expression)->pos;
    wf_set_text(arena, about, "text", expression ? expression->text : NULL);
    if (function)
        wf_set(arena, about, "function", wf_bool(true));
    wf_set_text(arena, about, "file", pos.file);
    if (pos.line)
        wf_set_number(arena, about, "line", pos.line);
    if (expression)
        describe_expression(&e, expression->code);
    describe_reads(&e);
    if (!e.scratch.failed) /* what was not read cannot have been checked for secrets */
        wf_set(arena, about, "operands", e.operands);
    wf_arena_free(&e.scratch);
    return about;
}

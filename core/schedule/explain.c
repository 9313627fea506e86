#include "schedule/explain.h"

#include "base/json.h"
#include "expr/template.h"

enum { MAX_OPERANDS = 100, MAX_VALUE = 400, SHORTEST_PART = 8 };
/* An unreached operand is evaluated again for each one around it, until this much has been made. */
enum { MAX_TEXT_MADE = 4 << 20, MAX_VALUES_MADE = 100000 };

/* Why a value is hidden. Of two, the later one here wins. */
typedef enum secrecy { OPEN, BY_NAME, SECRET } secrecy;

/* The description of one condition's operands, while it is made. */
typedef struct explainer {
    wf_arena *arena;
    wf_arena scratch;
    const wf_trace *trace;
    wf_scope quiet_scope; /* reads no file and warns of nothing */
    wf_expr_budget made;
    const wf_privacy *privacy;
    wf_value *operands;
} explainer;

wf_trace *wf_explain_begin(wf_arena *arena, const wf_condition *condition)
{
    if (!condition->expression && !condition->function)
        return NULL;
    wf_trace *trace = WF_NEW(arena, wf_trace);
    if (trace)
        trace->arena = arena;
    return trace;
}

static bool is_secret(explainer *self, const char *text)
{
    return self->privacy->masker && wf_holds_secret(self->privacy->masker, wf_span_of(text));
}

/* Tells whether `text` shows a value that was given by name. A short value, such as "1", is known only under
 * its own name; a long one wherever it has been passed on. */
static bool is_given_by_name(explainer *self, const char *path, const char *text)
{
    if (!*text)
        return false;
    WF_EACH(name, self->privacy->by_name) {
        bool may_be_named = strcasestr(path, name->key) || strpbrk(path, "[*");
        WF_EACH(given, name->value) {
            const char *value = wf_value_text(given->value);
            if (strlen(value) >= SHORTEST_PART && strstr(text, value))
                return true;
            if (may_be_named && wf_streq(text, value))
                return true;
        }
    }
    return false;
}

static secrecy secrecy_of(explainer *self, const char *path, const wf_value *value)
{
    if (wf_kind_of(value) == WF_BOOL)
        return OPEN;
    if (wf_is_scalar(value)) {
        const char *text = wf_to_text(&self->scratch, value);
        if (is_secret(self, text))
            return SECRET;
        return is_given_by_name(self, path, text) ? BY_NAME : OPEN;
    }
    secrecy most = OPEN;
    WF_EACH(entry, value) {
        secrecy level = SECRET;
        if (!entry->key)
            level = secrecy_of(self, path, entry->value);
        else if (!is_secret(self, entry->key))
            level = secrecy_of(self, entry->key, entry->value);
        most = WF_MAX(most, level);
    }
    return most;
}

static const char *excerpt(explainer *self, const char *text)
{
    return wf_excerpt(self->arena, wf_span_of(text), MAX_VALUE);
}

static wf_value *add_operand(explainer *self, const char *text, int depth)
{
    wf_value *operand = wf_object(self->arena);
    wf_set_text(self->arena, operand, "text", excerpt(self, text));
    wf_set_number(self->arena, operand, "depth", depth);
    wf_push(self->arena, self->operands, operand);
    return operand;
}

/* Gives an operand its value, or the reason why that is hidden, which it returns. A boolean says no more than
 * the result does, so it is always shown. */
static secrecy set_value(explainer *self, wf_value *operand, const wf_value *value, secrecy level)
{
    if (level && wf_kind_of(value) != WF_BOOL) {
        wf_set_text(self->arena, operand, "hidden", level == SECRET ? "secret" : "by_name");
        return level;
    }
    WF_AUTO_BUF wf_buf json = {0}; /* not in the arena, which would keep every operand's */
    wf_error ignored;
    wf_json_write_start(&json, value, WF_JSON_BYTES, MAX_VALUE);
    if (wf_buf_check(&json, &ignored) < 0)
        self->scratch.failed = true;
    if (json.len > MAX_VALUE)
        wf_set_text(self->arena, operand, "excerpt", excerpt(self, wf_buf_text(&json)));
    else
        wf_set(self->arena, operand, "value", wf_value_copy(self->arena, value));
    return OPEN;
}

/* Evaluates an operand that the condition did not reach, unless the budget for that is spent. */
static bool try_evaluating(const wf_value **out, explainer *self, const wf_expr *expr)
{
    if (self->made.text > MAX_TEXT_MADE || self->made.values > WF_MAX_VALUES)
        return false;
    wf_error ignored;
    return wf_expr_eval(out, &self->scratch, expr, &self->quiet_scope, &ignored) >= 0;
}

static secrecy describe(explainer *self, const wf_expr *expr, int depth);

/* Describes the operands of `expr`. A path is one operand: `env` in `env.A` is none, but `x` in `env[x]` and
 * `f()` in `f().a` are. */
static secrecy describe_parts(explainer *self, const wf_expr *expr, int depth)
{
    bool is_path = expr->op == WF_OP_INDEX || expr->op == WF_OP_STAR;
    secrecy most = OPEN;
    for (const wf_expr *part = expr->first; part; part = part->next) {
        bool is_prefix = is_path && part == expr->first &&
                         (part->op == WF_OP_NAME || part->op == WF_OP_INDEX || part->op == WF_OP_STAR);
        secrecy level;
        if (is_prefix)
            level = describe_parts(self, part, depth);
        else
            level = describe(self, part, depth);
        most = WF_MAX(most, level);
    }
    return most;
}

/* Describes `expr` as an operand, and then its own operands. What is made from a hidden value is hidden too:
 * no masker knows the pieces of fromJSON(secret). */
static secrecy describe(explainer *self, const wf_expr *expr, int depth)
{
    if (expr->op == WF_OP_LITERAL)
        return OPEN;
    if (wf_value_count(self->operands) >= MAX_OPERANDS)
        return SECRET;
    const char *text = wf_expr_text(&self->scratch, expr);
    wf_value *operand = add_operand(self, text, depth);
    secrecy inherited = describe_parts(self, expr, depth + 1);
    const wf_traced *traced = wf_trace_find(self->trace, expr);
    const wf_value *value = NULL;
    if (traced) {
        value = traced->value;
    } else {
        wf_set(self->arena, operand, "unreached", wf_bool(true));
        if (!try_evaluating(&value, self, expr))
            return inherited;
    }
    secrecy own = secrecy_of(self, text, value);
    return set_value(self, operand, value, WF_MAX(inherited, own));
}

static void describe_expression(explainer *self, const wf_expr *whole)
{
    /* The value of the whole is the condition's result, which needs no line of its own. */
    if (whole->op >= WF_OP_NOT)
        describe_parts(self, whole, 0);
    else
        describe(self, whole, 0);
}

/* Describes what a function condition has read. */
static void describe_reads(explainer *self)
{
    if (!self->trace)
        return;
    WF_EACH(read, self->trace->reads) {
        secrecy level = secrecy_of(self, read->key, read->value);
        set_value(self, add_operand(self, read->key, 0), read->value, level);
    }
}

static const char *status_of(const wf_scope *scope)
{
    if (scope->success)
        return "success";
    if (scope->cancelled)
        return "cancelled";
    if (scope->failure)
        return "failure";
    return "skipped";
}

const wf_value *wf_explain(wf_arena *arena, const wf_condition *condition, const wf_scope *scope, bool holds,
                           const wf_privacy *privacy)
{
    const wf_value *expression = condition->expression;
    const wf_value *function = condition->function;
    if (holds && !expression && !function)
        return NULL;
    wf_value *about = wf_object(arena);
    wf_set(arena, about, "holds", wf_bool(holds));
    wf_set_text(arena, about, "status", status_of(scope));
    if (!expression || !wf_expr_calls_status(expression->code))
        wf_set(arena, about, "implicit_success", wf_bool(scope->success));
    if (!expression && !function)
        return about;

    explainer self = {.arena = arena,
                      .trace = scope->trace,
                      .privacy = privacy,
                      .operands = wf_array(arena),
                      .quiet_scope = {.contexts = scope->contexts,
                                      .success = scope->success,
                                      .failure = scope->failure,
                                      .cancelled = scope->cancelled}};
    self.made.values = WF_MAX_VALUES - MAX_VALUES_MADE; /* so that one operand alone cannot make more */
    self.quiet_scope.made = &self.made;
    wf_pos pos = function ? function->pos : expression->pos;
    if (expression)
        wf_set_text(arena, about, "text", expression->text);
    if (function)
        wf_set(arena, about, "function", wf_bool(true));
    wf_set_text(arena, about, "file", pos.file);
    if (pos.line)
        wf_set_number(arena, about, "line", pos.line);
    if (expression)
        describe_expression(&self, expression->code);
    describe_reads(&self);
    if (!self.scratch.failed) /* what was not read cannot have been checked for secrets */
        wf_set(arena, about, "operands", self.operands);
    wf_arena_free(&self.scratch);
    return about;
}

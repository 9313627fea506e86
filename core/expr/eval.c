/* Evaluates a parsed expression, with the language's rules for converting and comparing values. */
#include "base/json.h"
#include "expr/functions.h"
#include "expr/trace.h"

#include <math.h>

/* Parses hexadecimal after "0x", or octal after "0o". */
static bool parse_prefixed_digits(wf_span text, uint64_t *out)
{
    if (text.len <= 2 || text.ptr[0] != '0')
        return false;
    wf_span digits = {text.ptr + 2, text.len - 2};
    if (text.ptr[1] == 'x')
        return wf_parse_digits(digits, 16, out);
    return text.ptr[1] == 'o' && wf_parse_digits(digits, 8, out);
}

double wf_parse_number(wf_span text)
{
    text = wf_trim(text);
    double number = 0;
    if (!text.len || wf_parse_decimal(text, &number))
        return number;
    uint64_t digits;
    if (parse_prefixed_digits(text, &digits) && digits <= UINT32_MAX)
        return (double)(int32_t)digits;
    if (wf_span_is(text, "Infinity") || wf_span_is(text, "+Infinity"))
        return HUGE_VAL;
    if (wf_span_is(text, "-Infinity"))
        return -HUGE_VAL;
    return (double)NAN;
}

double wf_to_number(const wf_value *value)
{
    if (!value)
        return 0;
    switch (value->kind) {
    case WF_NULL:
        return 0;
    case WF_BOOL:
        return value->boolean;
    case WF_NUMBER:
        return value->number;
    case WF_STRING:
        return wf_parse_number(wf_value_span(value));
    default:
        return (double)NAN;
    }
}

/* Orders two values: returns a negative number, zero or a positive one, or NaN when they have no order. */
static double compare(const wf_value *a, const wf_value *b)
{
    if (wf_kind_of(a) == WF_STRING && wf_kind_of(b) == WF_STRING)
        return wf_compare_folded(wf_value_span(a), wf_value_span(b));
    if (!wf_is_scalar(a) && a == b)
        return 0;
    double left = wf_to_number(a);
    double right = wf_to_number(b);
    return left == right ? 0 : left - right; /* the difference of equal infinities is NaN */
}

bool wf_loosely_equal(const wf_value *a, const wf_value *b)
{
    return compare(a, b) == 0;
}

/* Returns whether a comparison is true of two values that compare() has put in this order. */
static bool holds(wf_op op, double order)
{
    switch (op) {
    case WF_OP_EQ:
        return order == 0;
    case WF_OP_NE:
        return order != 0;
    case WF_OP_LT:
        return order < 0;
    case WF_OP_LE:
        return order <= 0;
    case WF_OP_GT:
        return order > 0;
    default:
        return order >= 0;
    }
}

static const wf_entry *find_member(wf_arena *arena, const wf_value *collection, const wf_value *index)
{
    if (!wf_is_scalar(index))
        return NULL;
    if (wf_kind_of(collection) == WF_OBJECT)
        return wf_find(collection, wf_to_text(arena, index));
    double position = wf_to_number(index);
    if (position >= 0 && position < (double)wf_value_count(collection))
        return &wf_entries(collection)[(size_t)position];
    return NULL;
}

/* Evaluates `from[index]`, or `from.*` if `all` is set. After a filter, that applies to each item. */
static const wf_value *select_members(wf_arena *arena, const wf_value *from, bool all, const wf_value *index)
{
    bool filtered = from && from->filtered;
    if (!all && !filtered) {
        const wf_entry *entry = find_member(arena, from, index);
        return entry ? entry->value : NULL;
    }
    wf_value *selected = wf_array(arena);
    if (selected)
        selected->filtered = true;
    if (!filtered) {
        wf_extend(arena, selected, from);
        return selected;
    }
    WF_EACH(item, from) {
        if (all) {
            wf_extend(arena, selected, item->value);
            continue;
        }
        const wf_entry *entry = find_member(arena, item->value, index);
        if (entry)
            wf_push(arena, selected, entry->value);
    }
    return selected;
}

/* Adds to the scope's budget, and fails past its limits. Each call's result is limited too, but an expression
 * may hold many calls, and a template many expressions. */
static int count_made(const wf_scope *scope, size_t text, size_t values, wf_error *err)
{
    scope->made->text += text;
    if (scope->made->text > WF_MAX_TEXT)
        return wf_fail(err, WF_EINVAL, "the expression makes more than the limit of 64 MiB of text in all");
    scope->made->values += values;
    if (scope->made->values > WF_MAX_VALUES)
        return wf_fail(err, WF_EINVAL, "the expression makes more than the limit of 1,000,000 values in all");
    return WF_OK;
}

static size_t values_below(const wf_value *value)
{
    size_t count = 0;
    WF_EACH(entry, value)
        count += 1 + values_below(entry->value);
    return count;
}

static int eval_call(const wf_value **out, wf_arena *arena, const wf_expr *expr, const wf_scope *scope,
                     wf_error *err)
{
    wf_value *args = wf_array(arena);
    for (const wf_expr *operand = expr->first; operand && !expr->function->lazy; operand = operand->next) {
        WF_TRY(wf_expr_eval(out, arena, operand, scope, err));
        wf_push(arena, args, *out);
    }
    wf_function_call call = {.expr = expr, .arena = arena, .scope = scope, .err = err, .args = args};
    if (expr->function->run(&call) < 0) {
        if (call.has_column)
            return wf_error_code(err);
        wf_error_prefix(err, "%s()", expr->function->name);
        return wf_expr_wrap_column(err, expr->source, expr->offset);
    }
    *out = call.result;
    /* A lazy function only passes a collection on. */
    size_t new_values = expr->function->lazy ? 0 : values_below(*out);
    return count_made(scope, wf_value_length(*out), new_values, err);
}

static int eval_join(const wf_value **out, wf_arena *arena, const wf_expr *expr, const wf_scope *scope,
                     wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (const wf_expr *piece = expr->first; piece; piece = piece->next) {
        WF_TRY(wf_expr_eval(out, arena, piece, scope, err));
        WF_TRY(count_made(scope, wf_value_length(*out), 0, err));
        wf_span span = wf_value_span(wf_stringify(arena, *out));
        wf_buf_add(&text, span.ptr, span.len);
    }
    *out = wf_string_from(arena, &text);
    return WF_OK;
}

static int eval_operator(const wf_value **out, wf_arena *arena, const wf_expr *expr, const wf_scope *scope,
                         wf_error *err)
{
    const wf_value *left = NULL;
    const wf_value *right = NULL;
    WF_TRY(wf_expr_eval(&left, arena, expr->first, scope, err));
    if (expr->first->next)
        WF_TRY(wf_expr_eval(&right, arena, expr->first->next, scope, err));
    if (expr->op == WF_OP_INDEX || expr->op == WF_OP_STAR)
        *out = select_members(arena, left, expr->op == WF_OP_STAR, right);
    else if (expr->op == WF_OP_NOT)
        *out = wf_bool(!wf_value_truthy(left));
    else
        *out = wf_bool(holds(expr->op, compare(left, right)));
    bool is_missing_key = !*out && wf_value_count(left) && right && right->kind == WF_STRING;
    if (is_missing_key && wf_expr_is_outputs(expr->first))
        wf_check_suspect_read(scope, wf_expr_text(arena, expr->first), left, right->text);
    size_t new_values = 0;
    if (*out && (*out)->filtered)
        new_values = wf_value_count(*out);
    return count_made(scope, 0, new_values, err);
}

/* Gives the dotted path of a name with literal keys after it, or NULL for any other part. */
static const char *literal_path(wf_arena *arena, const wf_expr *expr)
{
    if (expr->op == WF_OP_NAME)
        return wf_value_text(expr->value);
    if (expr->op != WF_OP_INDEX || expr->last->op != WF_OP_LITERAL ||
        !wf_is_identifier(wf_value_span(expr->last->value)))
        return NULL;
    const char *above = literal_path(arena, expr->first);
    return above ? wf_format(arena, "%s.%s", above, wf_value_text(expr->last->value)) : NULL;
}

int wf_expr_eval(const wf_value **out, wf_arena *arena, const wf_expr *expr, const wf_scope *scope,
                 wf_error *err)
{
    const char *path = scope->on_read ? literal_path(arena, expr) : NULL;
    if (path) {
        wf_scope told = *scope;
        told.on_read = NULL;
        scope->on_read(scope, path);
        return wf_expr_eval(out, arena, expr, &told, err);
    }
    if (!scope->made) {
        wf_scope counting = *scope;
        counting.made = &(wf_expr_budget){0};
        return wf_expr_eval(out, arena, expr, &counting, err);
    }
    *out = NULL;
    switch (expr->op) {
    case WF_OP_LITERAL:
        *out = expr->value;
        break;
    case WF_OP_NAME:
        *out = wf_value_get(scope->contexts, wf_value_text(expr->value));
        break;
    case WF_OP_AND:
    case WF_OP_OR:
        for (const wf_expr *operand = expr->first; operand; operand = operand->next) {
            WF_TRY(wf_expr_eval(out, arena, operand, scope, err));
            if (wf_value_truthy(*out) == (expr->op == WF_OP_OR))
                break;
        }
        break;
    case WF_OP_CALL:
        WF_TRY(eval_call(out, arena, expr, scope, err));
        break;
    case WF_OP_JOIN:
        WF_TRY(eval_join(out, arena, expr, scope, err));
        break;
    default:
        WF_TRY(eval_operator(out, arena, expr, scope, err));
    }
    if (scope->trace)
        wf_trace_part(scope->trace, expr, *out);
    return wf_arena_check(arena, err);
}

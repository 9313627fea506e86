#include "expr/trace.h"

#include "expr/functions.h"
#include "expr/template.h"

enum { MAX_PARTS = 20000, MAX_READS = 100 };

void wf_trace_part(wf_trace *trace, const wf_expr *expr, const wf_value *value)
{
    wf_traced *part =
        expr->op != WF_OP_LITERAL && trace->part_count < MAX_PARTS ? WF_NEW(trace->arena, wf_traced) : NULL;
    if (!part)
        return;
    *part = (wf_traced){trace->parts, expr, value};
    trace->parts = part;
    trace->part_count++;
}

const wf_traced *wf_trace_find(const wf_trace *trace, const wf_expr *expr)
{
    const wf_traced *part = trace ? trace->parts : NULL;
    while (part && part->expr != expr)
        part = part->next;
    return part;
}

void wf_trace_read(wf_trace *trace, const char *path, const wf_value *value)
{
    if (!trace || wf_find(trace->reads, path) || wf_value_count(trace->reads) >= MAX_READS)
        return;
    trace->reads = trace->reads ? trace->reads : wf_map(trace->arena);
    wf_set(trace->arena, trace->reads, wf_strdup(trace->arena, path), wf_value_copy(trace->arena, value));
}

static int tightness(const wf_expr *expr)
{
    static const int levels[WF_OP_JOIN + 1] = {
        [WF_OP_OR] = -5, [WF_OP_AND] = -4, [WF_OP_EQ] = -3, [WF_OP_NE] = -3, [WF_OP_LT] = -2,
        [WF_OP_LE] = -2, [WF_OP_GT] = -2,  [WF_OP_GE] = -2, [WF_OP_NOT] = -1};
    return levels[expr->op];
}

static void write_expr(wf_buf *out, wf_arena *arena, const wf_expr *expr);

static void write_inside(wf_buf *out, wf_arena *arena, const wf_expr *expr, int least)
{
    wf_buf_puts(out, tightness(expr) < least ? "(" : "");
    write_expr(out, arena, expr);
    wf_buf_puts(out, tightness(expr) < least ? ")" : "");
}

static void write_literal(wf_buf *out, wf_arena *arena, const wf_value *value)
{
    if (wf_kind_of(value) != WF_STRING) {
        wf_buf_puts(out, value ? wf_to_text(arena, value) : "null");
        return;
    }
    wf_buf_putc(out, '\'');
    for (const char *c = value->text; *c; c++)
        wf_buf_repeat(out, *c, *c == '\'' ? 2 : 1);
    wf_buf_putc(out, '\'');
}

static void write_member(wf_buf *out, wf_arena *arena, const wf_expr *expr)
{
    const wf_expr *index = expr->first->next;
    write_inside(out, arena, expr->first, 0);
    if (!index || (index->op == WF_OP_LITERAL && wf_is_identifier(wf_value_span(index->value)))) {
        wf_buf_printf(out, ".%s", index ? index->value->text : "*");
        return;
    }
    wf_buf_putc(out, '[');
    write_expr(out, arena, index);
    wf_buf_putc(out, ']');
}

static void write_operands(wf_buf *out, wf_arena *arena, const wf_expr *expr)
{
    static const char *const between[WF_OP_JOIN + 1] = {
        [WF_OP_CALL] = ", ", [WF_OP_AND] = " && ", [WF_OP_OR] = " || ", [WF_OP_EQ] = " == ",
        [WF_OP_NE] = " != ", [WF_OP_LT] = " < ",   [WF_OP_LE] = " <= ", [WF_OP_GT] = " > ",
        [WF_OP_GE] = " >= ", [WF_OP_JOIN] = " "};
    for (const wf_expr *operand = expr->first; operand; operand = operand->next) {
        write_inside(out, arena, operand, tightness(expr) ? tightness(expr) + 1 : -5);
        wf_buf_puts(out, operand->next ? between[expr->op] : "");
    }
}

static void write_expr(wf_buf *out, wf_arena *arena, const wf_expr *expr)
{
    if (expr->op == WF_OP_LITERAL) {
        write_literal(out, arena, expr->value);
    } else if (expr->op == WF_OP_NAME) {
        wf_buf_puts(out, wf_value_text(expr->value));
    } else if (expr->op == WF_OP_INDEX || expr->op == WF_OP_STAR) {
        write_member(out, arena, expr);
    } else if (expr->op == WF_OP_CALL) {
        wf_buf_printf(out, "%s(", expr->function->name);
        write_operands(out, arena, expr);
        wf_buf_putc(out, ')');
    } else {
        wf_buf_puts(out, expr->op == WF_OP_NOT ? "!" : "");
        write_operands(out, arena, expr);
    }
}

const char *wf_expr_text(wf_arena *arena, const wf_expr *expr)
{
    WF_AUTO_BUF wf_buf text = {0};
    write_expr(&text, arena, expr);
    return wf_buf_keep(&text, arena);
}

static bool says(const wf_expr *expr, wf_op op, const char *word)
{
    return expr->op == op && wf_equal_folded(wf_value_text(expr->value), word);
}

bool wf_expr_is_outputs(const wf_expr *expr)
{
    if (expr->op != WF_OP_INDEX || expr->first->op != WF_OP_INDEX ||
        !says(expr->last, WF_OP_LITERAL, "outputs"))
        return false;
    const wf_expr *root = expr->first->first;
    return says(root, WF_OP_NAME, "steps") || says(root, WF_OP_NAME, "needs") ||
           says(root, WF_OP_NAME, "jobs");
}

/* `py38` beside `py39` is a series, not a slip. */
static bool differ_only_in_digits(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

void wf_check_suspect_read(const wf_scope *scope, const char *path, const wf_value *outputs, const char *name)
{
    if (!scope->on_suspect_read || wf_kind_of(outputs) != WF_OBJECT || wf_find(outputs, name))
        return;
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_EACH(output, outputs) {
        wf_nearest nearest = {.name = name};
        wf_nearest_offer(&nearest, output->key);
        if (!nearest.best || nearest.distance > 1 || differ_only_in_digits(name, output->key))
            continue;
        const char *place =
            scope->at.file
                ? wf_format(&scratch, "%s: ", wf_pos_text(&scratch, (wf_pos){scope->at.file, scope->at.line}))
                : "";
        scope->on_suspect_read(scope,
                               wf_format(&scratch, "%s%s.%s is read but was never set (did you mean '%s'?)",
                                         place, path, name, output->key));
        return;
    }
}

/* The part of trace.h that writes a parsed expression back as text. */
#include "expr/functions.h"
#include "expr/trace.h"

/* How tightly a part binds its operands, from the loosest. */
typedef enum precedence { OR, AND, EQUALITY, ORDER, NOT, PRIMARY } precedence;

static precedence precedence_of(const wf_expr *expr)
{
    switch (expr->op) {
    case WF_OP_OR:
        return OR;
    case WF_OP_AND:
        return AND;
    case WF_OP_EQ:
    case WF_OP_NE:
        return EQUALITY;
    case WF_OP_LT:
    case WF_OP_LE:
    case WF_OP_GT:
    case WF_OP_GE:
        return ORDER;
    case WF_OP_NOT:
        return NOT;
    default:
        return PRIMARY;
    }
}

static void write_expr(wf_buf *out, wf_arena *arena, const wf_expr *expr);

/* Writes an operand, in parentheses if it binds less tightly than `least`. */
static void write_operand(wf_buf *out, wf_arena *arena, const wf_expr *expr, precedence least)
{
    bool needs_parentheses = precedence_of(expr) < least;
    if (needs_parentheses)
        wf_buf_putc(out, '(');
    write_expr(out, arena, expr);
    if (needs_parentheses)
        wf_buf_putc(out, ')');
}

static void write_literal(wf_buf *out, wf_arena *arena, const wf_value *value)
{
    if (!value) {
        wf_buf_puts(out, "null");
        return;
    }
    if (value->kind != WF_STRING) {
        wf_buf_puts(out, wf_to_text(arena, value));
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
    write_operand(out, arena, expr->first, PRIMARY);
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
    precedence least = OR; /* a call's arguments need no parentheses */
    if (precedence_of(expr) != PRIMARY)
        least = precedence_of(expr) + 1;
    for (const wf_expr *operand = expr->first; operand; operand = operand->next) {
        write_operand(out, arena, operand, least);
        if (operand->next)
            wf_buf_puts(out, between[expr->op]);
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
        if (expr->op == WF_OP_NOT)
            wf_buf_putc(out, '!');
        write_operands(out, arena, expr);
    }
}

const char *wf_expr_text(wf_arena *arena, const wf_expr *expr)
{
    WF_AUTO_BUF wf_buf text = {0};
    write_expr(&text, arena, expr);
    return wf_buf_keep(&text, arena);
}

#include "model/secrets.h"

#include "expr/expr.h"

static bool is_the_context(const wf_expr *expr)
{
    return expr->op == WF_OP_NAME && wf_equal_folded(expr->value->text, "secrets");
}

static bool search_expression(wf_arena *arena, wf_value *names, const wf_expr *expr)
{
    if (expr->op == WF_OP_INDEX && is_the_context(expr->first) && expr->last->op == WF_OP_LITERAL &&
        wf_value_length(expr->last->value)) {
        wf_set(arena, names, expr->last->value->text, NULL);
        return true;
    }
    bool is_whole = !is_the_context(expr);
    for (const wf_expr *part = expr->first; part; part = part->next)
        is_whole &= search_expression(arena, names, part);
    return is_whole;
}

bool wf_find_secret_names(wf_arena *arena, wf_value *names, const wf_value *tree)
{
    bool is_whole = wf_kind_of(tree) != WF_FUNCTION;
    if (wf_kind_of(tree) == WF_TEMPLATE && tree->code)
        is_whole = search_expression(arena, names, tree->code);
    WF_EACH(entry, tree) {
        is_whole &= wf_find_secret_names(arena, names, entry->written_key);
        is_whole &= wf_find_secret_names(arena, names, entry->value);
    }
    return is_whole;
}

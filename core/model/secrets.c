#include "model/secrets.h"

#include "expr/expr.h"

static bool is_secrets_context(const wf_expr *expr)
{
    return expr->op == WF_OP_NAME && wf_equal_folded(expr->value->text, "secrets");
}

/* Adds the names of the secrets that an expression reads. Returns false if it may read others too. */
static bool search_expression(wf_arena *arena, wf_value *names, const wf_expr *expr)
{
    if (expr->op == WF_OP_INDEX && is_secrets_context(expr->first) && expr->last->op == WF_OP_LITERAL &&
        wf_value_length(expr->last->value)) {
        wf_set(arena, names, expr->last->value->text, NULL);
        return true;
    }
    bool found_all = !is_secrets_context(expr);
    for (const wf_expr *part = expr->first; part; part = part->next)
        if (!search_expression(arena, names, part))
            found_all = false;
    return found_all;
}

bool wf_find_secret_names(wf_arena *arena, wf_value *names, const wf_value *tree)
{
    bool found_all = wf_kind_of(tree) != WF_FUNCTION;
    if (wf_kind_of(tree) == WF_TEMPLATE && tree->code)
        found_all = search_expression(arena, names, tree->code);
    WF_EACH(entry, tree) {
        if (!wf_find_secret_names(arena, names, entry->written_key))
            found_all = false;
        if (!wf_find_secret_names(arena, names, entry->value))
            found_all = false;
    }
    return found_all;
}

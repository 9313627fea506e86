#include "model/secrets.h"

#include "expr/expr.h"

static bool is_context(const wf_expr *expr, const char *context)
{
    return expr->op == WF_OP_NAME && wf_equal_folded(expr->value->text, context);
}

/* Adds the keys of a context that an expression reads. Returns false if it may read others too. */
static bool search_expression(wf_arena *arena, wf_value *names, const char *context, const wf_expr *expr)
{
    if (expr->op == WF_OP_INDEX && is_context(expr->first, context) && expr->last->op == WF_OP_LITERAL &&
        wf_value_length(expr->last->value)) {
        wf_set(arena, names, expr->last->value->text, NULL);
        return true;
    }
    bool found_all = !is_context(expr, context);
    for (const wf_expr *part = expr->first; part; part = part->next)
        if (!search_expression(arena, names, context, part))
            found_all = false;
    return found_all;
}

static bool search_tree(wf_arena *arena, wf_value *names, const char *context, const wf_value *tree)
{
    bool found_all = wf_kind_of(tree) != WF_FUNCTION;
    if (wf_kind_of(tree) == WF_TEMPLATE && tree->code)
        found_all = search_expression(arena, names, context, tree->code);
    WF_EACH(entry, tree) {
        if (!search_tree(arena, names, context, entry->written_key))
            found_all = false;
        if (!search_tree(arena, names, context, entry->value))
            found_all = false;
    }
    return found_all;
}

bool wf_find_secret_names(wf_arena *arena, wf_value *names, const wf_value *tree)
{
    return search_tree(arena, names, "secrets", tree);
}

static bool may_read(wf_arena *arena, const wf_value *tree, const char *context, const char *key)
{
    wf_value *names = wf_object(arena);
    return !search_tree(arena, names, context, tree) || wf_find(names, key);
}

bool wf_may_read_token(wf_arena *arena, const wf_value *tree)
{
    return may_read(arena, tree, "github", "token") || may_read(arena, tree, "secrets", "GITHUB_TOKEN");
}

#include "model/secrets.h"

#include "expr/expr.h"
#include "expr/functions.h"

static bool is_context(const wf_expr *expr, const char *context)
{
    return expr->op == WF_OP_NAME && wf_equal_folded(expr->value->text, context);
}

/* Gives NAME for the expression `context.NAME`, and otherwise NULL. */
static const char *key_read(const wf_expr *expr, const char *context)
{
    if (expr->op == WF_OP_INDEX && is_context(expr->first, context) && expr->last->op == WF_OP_LITERAL &&
        wf_value_length(expr->last->value))
        return expr->last->value->text;
    return NULL;
}

/* Adds the keys of a context that an expression reads. Returns false if it may read others too. */
static bool search_expression(wf_arena *arena, wf_value *names, const char *context, const wf_expr *expr)
{
    if (key_read(expr, context)) {
        wf_set(arena, names, key_read(expr, context), NULL);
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

wf_key_reads wf_key_reads_of(wf_arena *arena, const char *context)
{
    return (wf_key_reads){
        .arena = arena, .context = context, .used = wf_object(arena), .tested = wf_object(arena)};
}

static void find_in_expression(wf_key_reads *reads, const wf_expr *expr, bool is_test)
{
    const char *key = key_read(expr, reads->context);
    if (key)
        wf_set(reads->arena, is_test ? reads->tested : reads->used, key, NULL);
    bool passes_on = expr->op == WF_OP_JOIN || expr->op == WF_OP_INDEX ||
                     (expr->op == WF_OP_CALL && wf_word_in(expr->function->name, "format fromJSON toJSON"));
    for (const wf_expr *part = expr->first; part; part = part->next)
        find_in_expression(reads, part, is_test || !passes_on);
}

void wf_find_key_reads(wf_key_reads *reads, const wf_value *tree, bool is_test)
{
    if (wf_kind_of(tree) == WF_TEMPLATE && tree->code)
        find_in_expression(reads, tree->code, is_test);
    WF_EACH(entry, tree)
        wf_find_key_reads(reads, entry->value, is_test);
}

const wf_value *wf_key_reads_untested(const wf_key_reads *reads)
{
    wf_value *keys = wf_object(reads->arena);
    WF_EACH(key, reads->used) {
        if (!wf_find(reads->tested, key->key))
            wf_set(reads->arena, keys, key->key, NULL);
    }
    return keys;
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

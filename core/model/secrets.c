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

/* Evaluates an expression, and tells whether its value is sure to be the same once the job runs. */
static bool evaluate_early(const wf_value **out, const wf_key_reads *reads, const wf_expr *expr)
{
    static const char *const changing[] = {"steps", "env", "job"};
    for (size_t i = 0; i < WF_COUNT(changing); i++)
        if (wf_expr_reads(expr, changing[i]))
            return false;
    wf_error unknown;
    return reads->scope && wf_expr_eval(out, reads->arena, expr, reads->scope, &unknown) == 0;
}

/* Tells whether an && or || is sure to have the value of its last operand. */
static bool gives_last_operand(const wf_key_reads *reads, const wf_expr *expr)
{
    if (expr->op != WF_OP_AND && expr->op != WF_OP_OR)
        return false;
    for (const wf_expr *part = expr->first; part != expr->last; part = part->next) {
        const wf_value *value;
        if (!evaluate_early(&value, reads, part) || wf_value_truthy(value) != (expr->op == WF_OP_AND))
            return false;
    }
    return true;
}

/* Gives the key of `context.NAME` or `context[EXPRESSION]`, if it is known; or NULL. */
static const char *known_key(const wf_key_reads *reads, const wf_expr *expr)
{
    const wf_value *key;
    if (expr->op == WF_OP_INDEX && is_context(expr->first, reads->context) &&
        evaluate_early(&key, reads, expr->last) && wf_value_length(key))
        return key->text;
    return key_read(expr, reads->context);
}

static void find_in_expression(wf_key_reads *reads, const wf_expr *expr, bool is_test)
{
    const char *key = known_key(reads, expr);
    if (key)
        wf_set(reads->arena, is_test ? reads->tested : reads->used, key, NULL);
    bool passes_on = expr->op == WF_OP_JOIN || expr->op == WF_OP_INDEX ||
                     (expr->op == WF_OP_CALL && wf_word_in(expr->function->name, "format fromJSON toJSON"));
    bool passes_last_on = !is_test && gives_last_operand(reads, expr);
    for (const wf_expr *part = expr->first; part; part = part->next)
        find_in_expression(reads, part, is_test || !(passes_on || (passes_last_on && part == expr->last)));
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

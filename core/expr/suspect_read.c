/* The part of trace.h that warns about a read of a misspelt output. */
#include "expr/template.h"
#include "expr/trace.h"

static bool is_word(const wf_expr *expr, wf_op op, const char *word)
{
    return expr->op == op && wf_equal_folded(wf_value_text(expr->value), word);
}

bool wf_expr_is_outputs(const wf_expr *expr)
{
    if (expr->op != WF_OP_INDEX || expr->first->op != WF_OP_INDEX ||
        !is_word(expr->last, WF_OP_LITERAL, "outputs"))
        return false;
    const wf_expr *root = expr->first->first;
    return is_word(root, WF_OP_NAME, "steps") || is_word(root, WF_OP_NAME, "needs") ||
           is_word(root, WF_OP_NAME, "jobs");
}

/* Returns whether two names are the same but for their digits: `py38` beside `py39` is a series, not
 * a typo. */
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
        wf_pos line = {.file = scope->at.file, .line = scope->at.line};
        const char *place = "";
        if (line.file)
            place = wf_format(&scratch, "%s: ", wf_pos_text(&scratch, line));
        scope->on_suspect_read(scope,
                               wf_format(&scratch, "%s%s.%s is read but was never set (did you mean '%s'?)",
                                         place, path, name, output->key));
        return;
    }
}

#include "expr/template.h"

const char *wf_pos_text(wf_arena *arena, wf_pos pos)
{
    const char *file = pos.file ? pos.file : "?";
    if (pos.column)
        return wf_format(arena, "%s:%d:%d", file, pos.line, pos.column);
    if (pos.line)
        return wf_format(arena, "%s:%d", file, pos.line);
    return file;
}

int wf_wrap_pos(wf_error *err, wf_pos pos)
{
    if (!pos.file)
        return wf_error_code(err);
    WF_AUTO_ARENA wf_arena arena = {0};
    return wf_wrap(err, "%s", wf_pos_text(&arena, pos));
}

bool wf_has_expression(const wf_value *string)
{
    return wf_kind_of(string) == WF_STRING && strstr(string->text, "${{");
}

/* Finds the first "}}" outside a quoted string, or returns NULL. */
static const char *find_closer(const char *text)
{
    for (bool quoted = false; *text; text++) {
        if (*text == '\'')
            quoted = !quoted;
        if (!quoted && text[0] == '}' && text[1] == '}')
            return text;
    }
    return NULL;
}

static void add_piece(wf_expr *whole, wf_expr *piece)
{
    if (whole->last)
        whole->last->next = piece;
    else
        whole->first = piece;
    whole->last = piece;
    whole->count++;
}

static void add_literal(wf_arena *arena, wf_expr *whole, const char *from, const char *to)
{
    if (from >= to)
        return;
    wf_expr *piece = WF_NEW(arena, wf_expr);
    if (!piece)
        return;
    piece->value = wf_string_copy(arena, (wf_span){from, (size_t)(to - from)});
    add_piece(whole, piece);
}

static int make_template(const wf_value **out, wf_arena *arena, const wf_value *string, const wf_expr *expr,
                         wf_error *err)
{
    wf_value *template = wf_value_new(arena, WF_TEMPLATE);
    if (!template)
        return wf_fail_memory(err);
    *template = *string;
    template->kind = WF_TEMPLATE;
    template->code = expr;
    *out = template;
    return wf_arena_check(arena, err);
}

int wf_template_compile(const wf_value **out, wf_arena *arena, const wf_value *string,
                        const wf_expr_names *names, wf_error *err)
{
    if (!wf_has_expression(string)) {
        *out = string;
        return WF_OK;
    }
    wf_expr *whole = WF_NEW(arena, wf_expr);
    if (!whole)
        return wf_fail_memory(err);
    whole->op = WF_OP_JOIN;
    const char *rest = string->text;
    const char *end = rest + strlen(rest);
    /* Not strstr, which under a sanitizer measures all the rest for each expression. */
    for (const char *open; (open = memmem(rest, (size_t)(end - rest), "${{", 3));) {
        const char *close = find_closer(open + 3);
        if (!close)
            return wf_fail(err, WF_EINVAL, "the expression is not closed with '}}': %.*s",
                           (int)WF_MIN(strcspn(open, "\n"), 100), open);
        const wf_expr *expr;
        WF_TRY(wf_expr_parse(&expr, arena, wf_trim((wf_span){open + 3, (size_t)(close - open - 3)}), names,
                             err));
        add_literal(arena, whole, rest, open);
        add_piece(whole, (wf_expr *)expr);
        rest = close + 2;
    }
    add_literal(arena, whole, rest, string->text + string->count);

    /* An expression that stands alone keeps its type, and one that is a quoted string is plain text. */
    const wf_expr *only = whole->first;
    if (!only || only->next)
        return make_template(out, arena, string, whole, err);
    if (only->op != WF_OP_LITERAL || wf_kind_of(only->value) != WF_STRING)
        return make_template(out, arena, string, only, err);
    wf_value *literal = wf_string_copy(arena, wf_value_span(only->value));
    if (literal)
        literal->pos = string->pos;
    *out = literal;
    return wf_arena_check(arena, err);
}

int wf_condition_compile(const wf_value **out, wf_arena *arena, const wf_value *string,
                         const wf_expr_names *names, wf_error *err)
{
    const wf_value *text = NULL;
    WF_TRY(wf_template_compile(&text, arena, string, names, err));
    if (wf_kind_of(text) == WF_TEMPLATE) {
        *out = text;
        return WF_OK;
    }
    if (!wf_trim(wf_value_span(text)).len) {
        *out = NULL;
        return WF_OK;
    }
    const wf_expr *expr;
    WF_TRY(wf_expr_parse(&expr, arena, wf_trim(wf_value_span(text)), names, err));
    return make_template(out, arena, text, expr, err);
}

static int wrong_type(const wf_value *tree, const wf_value *got, const char *wanted, wf_error *err)
{
    bool convertible = wf_kind_of(got) == WF_STRING && got->count;
    const char *source = wf_kind_of(tree) == WF_TEMPLATE ? tree->text : "this";
    const char *hint = convertible ? " (fromJSON() converts a string)" : "";
    wf_error_set(err, WF_EINVAL, "expected %s, but %.200s gave %s%s", wanted, source,
                 wf_kind_name(wf_kind_of(got)), hint);
    return wf_wrap_pos(err, tree->pos);
}

/* Sets an expanded `value` in `object` under the entry's key. Besides plain keys there are keys made by an
 * expression, and `${{ insert }}`, which merges a mapping. */
static int expand_member(wf_value *object, wf_arena *arena, const wf_entry *entry, const wf_value *value,
                         const wf_scope *scope, wf_error *err)
{
    const char *key = entry->key;
    if (wf_kind_of(entry->written_key) == WF_TEMPLATE && !entry->written_key->code) {
        if (wf_kind_of(value) != WF_OBJECT)
            return wrong_type(entry->value, value, "a mapping", err);
        wf_extend(arena, object, value);
        return WF_OK;
    }
    if (wf_kind_of(entry->written_key) == WF_TEMPLATE)
        WF_TRY(wf_expand_text(&key, arena, entry->written_key, scope, err));
    wf_set(arena, object, key, value);
    return WF_OK;
}

int wf_expand(const wf_value **out, wf_arena *arena, const wf_value *tree, const wf_scope *scope,
              wf_error *err)
{
    *out = tree;
    if (wf_kind_of(tree) == WF_TEMPLATE) {
        wf_scope here = *scope;
        here.at = tree->pos;
        if (wf_expr_eval(out, arena, tree->code, &here, err) < 0)
            return wf_wrap_pos(err, tree->pos);
        return WF_OK;
    }
    if (!wf_value_count(tree))
        return WF_OK;

    wf_value *copy = wf_value_new(arena, tree->kind);
    if (!copy)
        return wf_fail_memory(err);
    copy->pos = tree->pos;
    copy->case_sensitive = tree->case_sensitive;
    WF_EACH(entry, tree) {
        const wf_value *value;
        WF_TRY(wf_expand(&value, arena, entry->value, scope, err));
        if (entry->key)
            WF_TRY(expand_member(copy, arena, entry, value, scope, err));
        else if (wf_kind_of(entry->value) == WF_TEMPLATE && wf_kind_of(value) == WF_ARRAY)
            wf_extend(arena, copy, value); /* GitHub splices a list into a list */
        else
            wf_push(arena, copy, value);
    }
    *out = copy;
    return wf_arena_check(arena, err);
}

int wf_expand_text(const char **out, wf_arena *arena, const wf_value *tree, const wf_scope *scope,
                   wf_error *err)
{
    const wf_value *value;
    if (!tree)
        return WF_OK;
    WF_TRY(wf_expand(&value, arena, tree, scope, err));
    if (!wf_is_scalar(value))
        return wrong_type(tree, value, "a string", err);
    *out = wf_to_text(arena, value);
    return wf_arena_check(arena, err);
}

int wf_expand_bool(bool *out, wf_arena *arena, const wf_value *tree, const wf_scope *scope, wf_error *err)
{
    const wf_value *value;
    if (!tree)
        return WF_OK;
    WF_TRY(wf_expand(&value, arena, tree, scope, err));
    if (wf_kind_of(value) != WF_BOOL)
        return wrong_type(tree, value, "a boolean", err);
    *out = value->boolean;
    return WF_OK;
}

int wf_expand_number(double *out, wf_arena *arena, const wf_value *tree, const wf_scope *scope, wf_error *err)
{
    const wf_value *value;
    if (!tree)
        return WF_OK;
    WF_TRY(wf_expand(&value, arena, tree, scope, err));
    if (wf_kind_of(value) != WF_NUMBER)
        return wrong_type(tree, value, "a number", err);
    *out = value->number;
    return WF_OK;
}

int wf_expand_strings(wf_value *into, wf_arena *arena, const wf_value *tree, const wf_scope *scope,
                      wf_error *err)
{
    const wf_value *mapping;
    if (!tree)
        return WF_OK;
    WF_TRY(wf_expand(&mapping, arena, tree, scope, err));
    if (wf_kind_of(mapping) != WF_OBJECT)
        return wrong_type(tree, mapping, "a mapping", err);
    WF_EACH(entry, mapping) {
        const wf_value *written = wf_value_get(tree, entry->key);
        if (!wf_is_scalar(entry->value))
            return wrong_type(written ? written : tree, entry->value,
                              wf_format(arena, "a string for '%s'", entry->key), err);
        wf_set(arena, into, entry->key, wf_stringify(arena, entry->value));
    }
    return wf_arena_check(arena, err);
}

int wf_condition_eval(bool *out, wf_arena *arena, const wf_value *condition, const wf_scope *scope,
                      wf_error *err)
{
    const wf_value *value;
    *out = scope->success;
    if (!condition || (!scope->success && !wf_expr_calls_status(condition->code)))
        return WF_OK;
    WF_TRY(wf_expand(&value, arena, condition, scope, err));
    *out = wf_value_truthy(value);
    return WF_OK;
}

bool wf_tree_reads(const wf_value *tree, const char *context)
{
    if (wf_kind_of(tree) == WF_TEMPLATE)
        return tree->code && wf_expr_reads(tree->code, context);
    WF_EACH(entry, tree) {
        if (wf_tree_reads(entry->value, context) || wf_tree_reads(entry->written_key, context))
            return true;
    }
    return false;
}

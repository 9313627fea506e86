/* An expression means the same bare, in braces, traced and as `why` prints it; operators keep their laws. */
#include "tests/fuzz/fuzz.h"

#include "base/json.h"
#include "expr/template.h"
#include "expr/trace.h"

static const char contexts[] =
    "{github: {ref: 'refs/heads/main', event: {commits: [{id: 1, tags: ['a', 'B']}, {id: 2}, null, [3]]}},"
    " inputs: {n: 2.5, on: true, none: null, empty: '', json: '{\"a\":[1,{\"b\":2}]}', text: '\xc3\xa9 {0}'},"
    " needs: {a: {result: 'success', outputs: {name: 'x', py38: '0x1f'}}, b: {result: 'failure'}},"
    " matrix: {list: [1, '1', true, [], {}]}}";

static const wf_expr_names vocabulary = {WF_CELL_CONTEXTS " hashFiles status"};

static int echo_patterns(const char **out, const wf_scope *scope, wf_arena *arena, const char *patterns,
                         bool follow_links, wf_error *err)
{
    (void)scope, (void)arena, (void)follow_links, (void)err;
    *out = patterns;
    return WF_OK;
}

static void check_slip(const wf_scope *scope, const char *message)
{
    (void)scope;
    EXPECT(strstr(message, "did you mean"), "%s", message);
}

static const wf_scope *plain_scope(void)
{
    static wf_arena arena;
    static wf_scope scope = {.success = true, .hash_files = echo_patterns, .on_suspect_read = check_slip};
    wf_error err;
    if (!scope.contexts)
        EXPECT(wf_json_parse(&scope.contexts, &arena, wf_span_of(contexts), WF_JSON_LENIENT, &err) == 0, "%s",
               err.message);
    return &scope;
}

/* NULL after an error, and otherwise a list of the one value. */
static const wf_value *outcome(wf_arena *arena, const wf_expr *expr, const wf_scope *scope)
{
    const wf_value *value;
    wf_error err = {0};
    if (!fuzz_accepted(wf_expr_eval(&value, arena, expr, scope, &err), &err))
        return NULL;
    wf_value *list = wf_array(arena);
    wf_push(arena, list, value);
    return list;
}

/* Numbers are printed with 15 digits, so theirs are not compared. */
static bool same_tree(const wf_expr *a, const wf_expr *b)
{
    for (; a && b; a = a->next, b = b->next) {
        bool numbers = wf_kind_of(a->value) == WF_NUMBER && wf_kind_of(b->value) == WF_NUMBER;
        if (a->op != b->op || a->function != b->function ||
            !(numbers || fuzz_same_value(a->value, b->value)) || !same_tree(a->first, b->first))
            return false;
    }
    return !a && !b;
}

static void check_printing(wf_arena *arena, const wf_expr *expr)
{
    const char *text = wf_expr_text(arena, expr);
    const wf_expr *again;
    wf_error err;
    if (wf_expr_parse(&again, arena, wf_span_of(text), &vocabulary, &err) < 0)
        EXPECT(strstr(err.message, "21,000"), "%s", err.message);
    else
        EXPECT(same_tree(expr, again), "printed as %s", text);
}

static bool compares(wf_arena *arena, const wf_value *a, wf_op op, const wf_value *b)
{
    wf_expr right = {.value = b}, left = {.value = a, .next = &right};
    wf_expr whole = {.op = op, .first = &left, .last = &right, .count = 2};
    return wf_value_truthy(wf_value_at(outcome(arena, &whole, plain_scope()), 0));
}

static void check_laws(wf_arena *arena, const wf_value *a, const wf_value *b)
{
    bool equal = compares(arena, a, WF_OP_EQ, b), less = compares(arena, a, WF_OP_LT, b);
    EXPECT(
        equal == compares(arena, b, WF_OP_EQ, a) && equal != compares(arena, a, WF_OP_NE, b) &&
            less == compares(arena, b, WF_OP_GT, a) && (less || equal) == compares(arena, a, WF_OP_LE, b) &&
            (less || equal) == compares(arena, b, WF_OP_GE, a) && !(less && compares(arena, a, WF_OP_GE, b)),
        "%s and %s are in no order", fuzz_show(arena, a), fuzz_show(arena, b));
}

static void check_tracing(wf_arena *arena, const wf_expr *expr, const wf_value *expected)
{
    wf_trace trace = {arena};
    wf_scope scope = *plain_scope();
    scope.trace = &trace;
    EXPECT(fuzz_same_value(expected, outcome(arena, expr, &scope)), "tracing changes the result");
    const wf_traced *part = trace.parts;
    for (int i = 0; i < 8 && part && part->next; i++, part = part->next)
        check_laws(arena, part->value, part->next->value);
}

/* Gives an outcome. */
static const wf_value *expand(wf_arena *arena, const wf_value *text)
{
    const wf_value *compiled;
    wf_error err = {0};
    bool holds;
    if (fuzz_accepted(wf_condition_compile(&compiled, arena, text, &vocabulary, &err), &err))
        fuzz_accepted(wf_condition_eval(&holds, arena, compiled, plain_scope(), &err), &err);
    if (!fuzz_accepted(wf_template_compile(&compiled, arena, text, &vocabulary, &err), &err))
        return NULL;
    return outcome(arena, compiled->kind == WF_TEMPLATE ? compiled->code : &(wf_expr){.value = compiled},
                   plain_scope());
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    const wf_expr *expr;
    wf_error err = {0};
    if (!fuzz_accepted(wf_expr_parse(&expr, arena, input, &vocabulary, &err), &err)) {
        expand(arena, wf_string_copy(arena, input));
        return;
    }
    EXPECT(expr->depth <= 50, "its depth is %d", expr->depth);
    const wf_value *result = outcome(arena, expr, plain_scope());
    const char *braced = wf_format(arena, "${{%.*s}}", (int)input.len, input.ptr);
    EXPECT(fuzz_same_value(result, expand(arena, wf_string(arena, braced))), "braces change the result");
    check_printing(arena, expr);
    check_tracing(arena, expr, result);
}

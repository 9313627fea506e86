#include "expr/functions.h"
#include "expr/lexer.h"

#include <math.h>

/* Parentheses add nothing to a tree's depth, but they do recurse. */
enum { MAX_NESTING = 200, MAX_LENGTH = 21000 };

typedef struct parser {
    wf_arena *arena;
    const char *source;
    const wf_expr_names *vocabulary;
    wf_token token;
    int nesting;
    wf_error *err;
} parser;

int wf_expr_blame(wf_error *err, const char *source, size_t offset)
{
    enum { SHOWN = 200 };
    wf_error cause = *err;
    size_t length = strlen(source), from = offset > SHOWN - 40 ? offset - SHOWN / 2 : 0;
    char excerpt[SHOWN + 1] = {0};
    for (size_t i = 0; i < SHOWN && from + i < length; i++)
        excerpt[i] = (char)(wf_is_space(source[from + i]) ? ' ' : source[from + i]);
    return wf_fail(err, cause.code, "%s at column %zu of: %s%s%s", cause.message,
                   wf_utf8_count((wf_span){source, offset}) + 1, from ? WF_CUT : "", excerpt,
                   from + SHOWN < length ? WF_CUT : "");
}

static size_t here(const parser *p)
{
    return (size_t)(p->token.text.ptr - p->source);
}

/* Parsing functions return NULL once p->err is set. */
#define refuse(p, offset, ...)                                                                               \
    (wf_error_set((p)->err, WF_EINVAL, __VA_ARGS__), wf_expr_blame((p)->err, (p)->source, offset), NULL)

static wf_expr *unexpected(const parser *p)
{
    wf_span text = p->token.text;
    if (p->token.kind == WF_TOKEN_END)
        return refuse(p, here(p), "the expression ends too early");
    if (text.ptr[0] == '\'' && p->token.kind == WF_TOKEN_BAD)
        return refuse(p, here(p), "a string is not closed");
    const char *hint = text.ptr[0] == '"'                                  ? " (strings take single quotes)"
                       : wf_span_is(text, "~")                             ? " (write '!=')"
                       : wf_span_is(text, "and") || wf_span_is(text, "or") ? " (write '&&' or '||')"
                                                                           : "";
    return refuse(p, here(p), "unexpected '%.*s'%s", (int)WF_MIN(text.len, 60), text.ptr, hint);
}

static wf_expr *too_deep(const parser *p, size_t offset)
{
    return refuse(p, offset, "the expression is deeper than the limit of %d levels", WF_MAX_EXPR_DEPTH);
}

static void advance(parser *p)
{
    p->token = wf_token_after(p->token);
}

static bool take(parser *p, const char *symbol)
{
    if (p->token.kind != WF_TOKEN_SYMBOL || !wf_span_is(p->token.text, symbol))
        return false;
    advance(p);
    return true;
}

static wf_expr *new_node(parser *p, wf_op op, size_t offset, const wf_value *value)
{
    wf_expr *node = WF_NEW(p->arena, wf_expr);
    if (p->vocabulary->parts)
        ++*p->vocabulary->parts;
    if (node)
        *node = (wf_expr){.op = op, .value = value, .depth = 1, .source = p->source, .offset = offset};
    return node;
}

/* A run of `&&` or of `||` becomes one node, so that its length does not count as depth. */
static wf_expr *adopt(parser *p, wf_expr *parent, wf_expr *child)
{
    if (!parent || !child)
        return NULL;
    bool flatten = child->op == parent->op && (child->op == WF_OP_AND || child->op == WF_OP_OR);
    *(parent->last ? &parent->last->next : &parent->first) = flatten ? child->first : child;
    parent->last = flatten ? child->last : child;
    parent->count += flatten ? child->count : 1;
    parent->depth = WF_MAX(parent->depth, child->depth + !flatten);
    return parent->depth > WF_MAX_EXPR_DEPTH ? too_deep(p, parent->offset) : parent;
}

static wf_expr *parse_binary(parser *p, int level);

static bool is_allowed(const parser *p, const char *name)
{
    for (wf_span rest = wf_span_of(p->vocabulary->words), word; wf_split(&rest, ' ', &word);)
        if (wf_compare_folded(word, wf_span_of(name)) == 0)
            return true;
    return false;
}

static wf_expr *check_arity(parser *p, wf_expr *call)
{
    const wf_function *function = call->function;
    /* Only a job's success() and failure() may name jobs. */
    size_t most = wf_streq(function->word, "status") && is_allowed(p, "steps") ? 0 : function->most;
    if (call->count < function->least)
        return refuse(p, call->offset, "too few arguments to %s(), which needs %zu", function->name,
                      function->least);
    if (call->count > most)
        return refuse(p, call->offset, "too many arguments to %s(), which takes %zu", function->name, most);
    if (wf_streq(function->name, "case") && call->count % 2 == 0)
        return refuse(p, call->offset, "case() needs an odd number of arguments: pairs, then a default");
    return call;
}

static wf_expr *parse_call(parser *p, const char *name, size_t offset)
{
    const wf_function *function = wf_function_find(name);
    if (!function) {
        wf_nearest nearest = {.name = name};
        wf_function_offer_names(&nearest);
        return refuse(p, offset, "unknown function '%s'%s", name, wf_nearest_hint(&nearest, p->arena));
    }
    if (function->word && !is_allowed(p, function->word))
        return refuse(p, offset, "%s() is available only in %s", function->name,
                      wf_streq(function->word, "status") ? "conditions" : "a step's keys");
    wf_expr *call = new_node(p, WF_OP_CALL, offset, NULL);
    if (!call)
        return NULL;
    call->function = function;
    while (!take(p, ")")) {
        if (call->count && !take(p, ","))
            return unexpected(p);
        if (!adopt(p, call, parse_binary(p, 0)))
            return NULL;
    }
    return check_arity(p, call);
}

static wf_expr *parse_name(parser *p, const wf_value *word, size_t offset)
{
    static const char contexts[] = WF_RUNNER_WORDS " secrets jobs";
    const char *name = wf_value_text(word);
    bool pseudo = wf_equal_folded(name, "status") || wf_equal_folded(name, "hashFiles");
    if (wf_find(p->vocabulary->values, name) || (!pseudo && is_allowed(p, name)))
        return new_node(p, WF_OP_NAME, offset, word);

    WF_AUTO_BUF wf_buf usable = {0};
    wf_nearest nearest = {.name = name};
    for (wf_span rest = wf_span_of(contexts), piece; wf_split(&rest, ' ', &piece);) {
        const char *context = wf_strndup(p->arena, piece.ptr, piece.len);
        if (is_allowed(p, context)) {
            wf_buf_printf(&usable, "%s%s", usable.len ? ", " : "", context);
            wf_nearest_offer(&nearest, context);
        }
    }
    if (usable.len && wf_word_in(name, contexts))
        return refuse(p, offset, "the '%s' context is not available here (only %s)", name, usable.ptr);
    return refuse(p, offset, "unknown name '%s'%s", name, wf_nearest_hint(&nearest, p->arena));
}

static wf_expr *parse_word(parser *p)
{
    size_t offset = here(p);
    wf_span word = p->token.text;
    advance(p);
    if (wf_span_is(word, "null"))
        return new_node(p, WF_OP_LITERAL, offset, NULL);
    if (wf_span_is(word, "true") || wf_span_is(word, "false"))
        return new_node(p, WF_OP_LITERAL, offset, wf_bool(word.ptr[0] == 't'));
    if (wf_span_is(word, "NaN") || wf_span_is(word, "Infinity"))
        return new_node(p, WF_OP_LITERAL, offset, wf_number(p->arena, wf_parse_number(word)));
    const wf_value *name = wf_string_copy(p->arena, word);
    return take(p, "(") ? parse_call(p, wf_value_text(name), offset) : parse_name(p, name, offset);
}

static const wf_value *unquote(parser *p, wf_span quoted)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (size_t i = 1; i + 1 < quoted.len; i += quoted.ptr[i] == '\'' ? 2 : 1)
        wf_buf_putc(&text, quoted.ptr[i]);
    return wf_string_from(p->arena, &text);
}

static wf_expr *take_literal(parser *p, const wf_value *value)
{
    size_t offset = here(p);
    advance(p);
    return new_node(p, WF_OP_LITERAL, offset, value);
}

static wf_expr *parse_enclosed(parser *p, const char *closer)
{
    wf_expr *inner = parse_binary(p, 0);
    return !inner || take(p, closer) ? inner : unexpected(p);
}

static wf_expr *parse_primary(parser *p)
{
    if (p->token.kind == WF_TOKEN_WORD)
        return parse_word(p);
    if (p->token.kind == WF_TOKEN_STRING)
        return take_literal(p, unquote(p, p->token.text));
    if (p->token.kind == WF_TOKEN_NUMBER) {
        double number = wf_parse_number(p->token.text);
        return isnan(number) ? unexpected(p) : take_literal(p, wf_number(p->arena, number));
    }
    return take(p, "(") ? parse_enclosed(p, ")") : unexpected(p);
}

static wf_expr *parse_postfix(parser *p)
{
    wf_expr *left = parse_primary(p);
    while (left && left->op != WF_OP_LITERAL) {
        bool dot = take(p, ".");
        if (!dot && !take(p, "["))
            break;
        bool star = take(p, "*");
        if (star ? !dot && !take(p, "]") : dot && p->token.kind != WF_TOKEN_WORD)
            return unexpected(p);
        left = adopt(p, new_node(p, star ? WF_OP_STAR : WF_OP_INDEX, left->offset, NULL), left);
        if (left && !star)
            left = adopt(p, left,
                         dot ? take_literal(p, wf_string_copy(p->arena, p->token.text))
                             : parse_enclosed(p, "]"));
    }
    return left;
}

static wf_expr *parse_unary(parser *p)
{
    size_t offset = here(p);
    if (++p->nesting > MAX_NESTING)
        return too_deep(p, offset);
    wf_expr *node =
        take(p, "!") ? adopt(p, new_node(p, WF_OP_NOT, offset, NULL), parse_unary(p)) : parse_postfix(p);
    p->nesting--;
    return node;
}

static wf_expr *parse_binary(parser *p, int level)
{
    static const struct {
        const char *symbol;
        wf_op op;
        int level;
    } operators[] = {{"||", WF_OP_OR, 0}, {"&&", WF_OP_AND, 1}, {"==", WF_OP_EQ, 2}, {"!=", WF_OP_NE, 2},
                     {"<", WF_OP_LT, 3},  {"<=", WF_OP_LE, 3},  {">", WF_OP_GT, 3},  {">=", WF_OP_GE, 3}};
    wf_expr *left = parse_unary(p);
    for (size_t i = 0; left && i < WF_COUNT(operators);) {
        if (operators[i].level < level || !take(p, operators[i].symbol)) {
            i++;
            continue;
        }
        left = adopt(p, new_node(p, operators[i].op, left->offset, NULL), left);
        left = left ? adopt(p, left, parse_binary(p, operators[i].level + 1)) : NULL;
        i = 0;
    }
    return left;
}

int wf_expr_parse(const wf_expr **out, wf_arena *arena, wf_span text, const wf_expr_names *vocabulary,
                  wf_error *err)
{
    if (text.len > MAX_LENGTH)
        return wf_fail(err, WF_EINVAL, "the expression is longer than the limit of 21,000 characters");
    if (!wf_trim(text).len || memchr(text.ptr, '\0', text.len))
        return wf_fail(err, WF_EINVAL, "the expression %s",
                       wf_trim(text).len ? "holds a NUL byte" : "is empty");
    parser p = {arena, wf_strndup(arena, text.ptr, text.len), vocabulary, .err = err};
    p.token = wf_token_after((wf_token){WF_TOKEN_END, {p.source, 0}});
    const wf_expr *expr = parse_binary(&p, 0);
    if (expr && p.token.kind != WF_TOKEN_END)
        expr = unexpected(&p);
    WF_TRY(wf_arena_check(arena, err));
    if (vocabulary->parts && *vocabulary->parts > WF_MAX_EXPR_PARTS)
        return wf_fail(err, WF_EINVAL,
                       "the expressions are past the limit of 500,000 operands and operators in all, "
                       "counting what aliases repeat");
    if (!expr)
        return WF_EINVAL;
    *out = expr;
    return WF_OK;
}

bool wf_expr_calls_status(const wf_expr *expr)
{
    bool calls = expr->op == WF_OP_CALL && wf_streq(expr->function->word, "status");
    for (const wf_expr *operand = expr->first; operand && !calls; operand = operand->next)
        calls = wf_expr_calls_status(operand);
    return calls;
}

bool wf_expr_reads(const wf_expr *expr, const char *context)
{
    bool reads = expr->op == WF_OP_NAME && wf_equal_folded(wf_value_text(expr->value), context);
    for (const wf_expr *operand = expr->first; operand && !reads; operand = operand->next)
        reads = wf_expr_reads(operand, context);
    return reads;
}

/* Parses an expression by recursive descent. A parsing function returns NULL once it has set the parser's
 * error, or when out of memory. */
#include "expr/functions.h"
#include "expr/lexer.h"

#include <math.h>

/* Parentheses add nothing to a tree's depth, but they do recurse. */
enum { MAX_NESTING = 200, MAX_LENGTH = 21000 };

typedef struct expr_parser {
    wf_arena *arena;
    const char *source;
    const wf_expr_names *names;
    wf_token token; /* the next one to be parsed */
    int nesting;
    wf_error *err;
} expr_parser;

int wf_expr_wrap_column(wf_error *err, const char *source, size_t offset)
{
    enum { SHOWN = 200 };
    wf_error cause = *err;
    size_t length = strlen(source);
    size_t from = 0;
    if (offset > SHOWN - 40)
        from = offset - SHOWN / 2;
    char excerpt[SHOWN + 1] = {0};
    for (size_t i = 0; i < SHOWN && from + i < length; i++)
        excerpt[i] = (char)(wf_is_space(source[from + i]) ? ' ' : source[from + i]);
    size_t column = wf_utf8_count((wf_span){source, offset}) + 1;
    const char *before = from ? WF_CUT : "";
    const char *after = from + SHOWN < length ? WF_CUT : "";
    return wf_fail(err, cause.code, "%s at column %zu of: %s%s%s", cause.message, column, before, excerpt,
                   after);
}

static size_t token_offset(const expr_parser *parser)
{
    return (size_t)(parser->token.text.ptr - parser->source);
}

/* Sets the error, with the column of `offset`, and returns NULL. */
WF_PRINTF(3, 4) static wf_expr *refuse(const expr_parser *parser, size_t offset, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wf_error_vset(parser->err, WF_EINVAL, format, args);
    va_end(args);
    wf_expr_wrap_column(parser->err, parser->source, offset);
    return NULL;
}

/* Returns advice for a token that is a habit from another language, or "". */
static const char *hint_for(wf_span token)
{
    if (token.ptr[0] == '"')
        return " (strings take single quotes)";
    if (wf_span_is(token, "~"))
        return " (write '!=')";
    if (wf_span_is(token, "and") || wf_span_is(token, "or"))
        return " (write '&&' or '||')";
    return "";
}

static wf_expr *unexpected(const expr_parser *parser)
{
    wf_span text = parser->token.text;
    if (parser->token.kind == WF_TOKEN_END)
        return refuse(parser, token_offset(parser), "the expression ends too early");
    if (text.ptr[0] == '\'' && parser->token.kind == WF_TOKEN_BAD)
        return refuse(parser, token_offset(parser), "a string is not closed");
    return refuse(parser, token_offset(parser), "unexpected '%.*s'%s", (int)WF_MIN(text.len, 60), text.ptr,
                  hint_for(text));
}

static wf_expr *too_deep(const expr_parser *parser, size_t offset)
{
    return refuse(parser, offset, "the expression is deeper than the limit of %d levels", WF_MAX_EXPR_DEPTH);
}

static void advance(expr_parser *parser)
{
    parser->token = wf_token_after(parser->token);
}

/* Steps over the next token if it is `symbol`, and returns whether it did. */
static bool take(expr_parser *parser, const char *symbol)
{
    if (parser->token.kind != WF_TOKEN_SYMBOL || !wf_span_is(parser->token.text, symbol))
        return false;
    advance(parser);
    return true;
}

static wf_expr *new_part(expr_parser *parser, wf_op op, size_t offset, const wf_value *value)
{
    wf_expr *part = WF_NEW(parser->arena, wf_expr);
    if (parser->names->parts)
        ++*parser->names->parts;
    if (part)
        *part = (wf_expr){.op = op, .value = value, .depth = 1, .source = parser->source, .offset = offset};
    return part;
}

/* Adds `child` to the operands of `parent`, and returns `parent`. A run of `&&` or of `||` becomes one part,
 * so that its length does not count as depth. */
static wf_expr *add_operand(expr_parser *parser, wf_expr *parent, wf_expr *child)
{
    if (!parent || !child)
        return NULL;
    wf_expr **end = parent->last ? &parent->last->next : &parent->first;
    if (child->op == parent->op && (child->op == WF_OP_AND || child->op == WF_OP_OR)) {
        *end = child->first;
        parent->last = child->last;
        parent->count += child->count;
        parent->depth = WF_MAX(parent->depth, child->depth);
    } else {
        *end = child;
        parent->last = child;
        parent->count++;
        parent->depth = WF_MAX(parent->depth, child->depth + 1);
    }
    if (parent->depth > WF_MAX_EXPR_DEPTH)
        return too_deep(parser, parent->offset);
    return parent;
}

static wf_expr *parse_binary(expr_parser *parser, int level);

static bool is_allowed(const expr_parser *parser, const char *name)
{
    for (wf_span rest = wf_span_of(parser->names->words), word; wf_split(&rest, ' ', &word);)
        if (wf_compare_folded(word, wf_span_of(name)) == 0)
            return true;
    return false;
}

static wf_expr *check_arity(expr_parser *parser, wf_expr *call)
{
    const wf_function *function = call->function;
    size_t most = function->most;
    if (wf_streq(function->needs_word, "status") && is_allowed(parser, "steps"))
        most = 0; /* only a job's success() and failure() may name jobs */
    if (call->count < function->least)
        return refuse(parser, call->offset, "too few arguments to %s(), which needs %zu", function->name,
                      function->least);
    if (call->count > most)
        return refuse(parser, call->offset, "too many arguments to %s(), which takes %zu", function->name,
                      most);
    if (wf_streq(function->name, "case") && call->count % 2 == 0)
        return refuse(parser, call->offset, "case() needs an odd number of arguments: pairs, then a default");
    return call;
}

static wf_expr *parse_call(expr_parser *parser, const char *name, size_t offset)
{
    const wf_function *function = wf_function_find(name);
    if (!function) {
        wf_nearest nearest = {.name = name};
        wf_function_offer_names(&nearest);
        return refuse(parser, offset, "unknown function '%s'%s", name,
                      wf_nearest_hint(&nearest, parser->arena));
    }
    if (function->needs_word && !is_allowed(parser, function->needs_word))
        return refuse(parser, offset, "%s() is available only in %s", function->name,
                      wf_streq(function->needs_word, "status") ? "conditions" : "a step's keys");
    wf_expr *call = new_part(parser, WF_OP_CALL, offset, NULL);
    if (!call)
        return NULL;
    call->function = function;
    while (!take(parser, ")")) {
        if (call->count && !take(parser, ","))
            return unexpected(parser);
        if (!add_operand(parser, call, parse_binary(parser, 0)))
            return NULL;
    }
    return check_arity(parser, call);
}

static wf_expr *parse_name(expr_parser *parser, const wf_value *word, size_t offset)
{
    static const char contexts[] = WF_RUNNER_CONTEXTS " secrets jobs";
    const char *name = wf_value_text(word);
    bool is_no_context = wf_equal_folded(name, "status") || wf_equal_folded(name, "hashFiles");
    if (wf_find(parser->names->values, name) || (!is_no_context && is_allowed(parser, name)))
        return new_part(parser, WF_OP_NAME, offset, word);

    WF_AUTO_BUF wf_buf usable = {0};
    wf_nearest nearest = {.name = name};
    for (wf_span rest = wf_span_of(contexts), piece; wf_split(&rest, ' ', &piece);) {
        const char *context = wf_strndup(parser->arena, piece.ptr, piece.len);
        if (is_allowed(parser, context)) {
            wf_buf_printf(&usable, "%s%s", usable.len ? ", " : "", context);
            wf_nearest_offer(&nearest, context);
        }
    }
    if (usable.len && wf_word_in(name, contexts))
        return refuse(parser, offset, "the '%s' context is not available here (only %s)", name, usable.ptr);
    return refuse(parser, offset, "unknown name '%s'%s", name, wf_nearest_hint(&nearest, parser->arena));
}

static wf_expr *parse_word(expr_parser *parser)
{
    size_t offset = token_offset(parser);
    wf_span word = parser->token.text;
    advance(parser);
    if (wf_span_is(word, "null"))
        return new_part(parser, WF_OP_LITERAL, offset, NULL);
    if (wf_span_is(word, "true") || wf_span_is(word, "false"))
        return new_part(parser, WF_OP_LITERAL, offset, wf_bool(word.ptr[0] == 't'));
    if (wf_span_is(word, "NaN") || wf_span_is(word, "Infinity"))
        return new_part(parser, WF_OP_LITERAL, offset, wf_number(parser->arena, wf_parse_number(word)));
    const wf_value *name = wf_string_copy(parser->arena, word);
    if (take(parser, "("))
        return parse_call(parser, wf_value_text(name), offset);
    return parse_name(parser, name, offset);
}

static const wf_value *unquote(expr_parser *parser, wf_span quoted)
{
    WF_AUTO_BUF wf_buf text = {0};
    for (size_t i = 1; i + 1 < quoted.len; i++) {
        wf_buf_putc(&text, quoted.ptr[i]);
        if (quoted.ptr[i] == '\'') /* a quote is written twice */
            i++;
    }
    return wf_string_from(parser->arena, &text);
}

static wf_expr *take_literal(expr_parser *parser, const wf_value *value)
{
    size_t offset = token_offset(parser);
    advance(parser);
    return new_part(parser, WF_OP_LITERAL, offset, value);
}

static wf_expr *parse_enclosed(expr_parser *parser, const char *closer)
{
    wf_expr *inner = parse_binary(parser, 0);
    if (!inner)
        return NULL;
    if (!take(parser, closer))
        return unexpected(parser);
    return inner;
}

static wf_expr *parse_primary(expr_parser *parser)
{
    if (parser->token.kind == WF_TOKEN_WORD)
        return parse_word(parser);
    if (parser->token.kind == WF_TOKEN_STRING)
        return take_literal(parser, unquote(parser, parser->token.text));
    if (parser->token.kind == WF_TOKEN_NUMBER) {
        double number = wf_parse_number(parser->token.text);
        if (isnan(number))
            return unexpected(parser);
        return take_literal(parser, wf_number(parser->arena, number));
    }
    if (take(parser, "("))
        return parse_enclosed(parser, ")");
    return unexpected(parser);
}

/* Makes a part for an operator that follows its first operand, `left`. */
static wf_expr *new_operator(expr_parser *parser, wf_op op, wf_expr *left)
{
    return add_operand(parser, new_part(parser, op, left->offset, NULL), left);
}

/* Parses what follows the dot in `left.name` or `left.*`. */
static wf_expr *parse_after_dot(expr_parser *parser, wf_expr *left)
{
    if (take(parser, "*"))
        return new_operator(parser, WF_OP_STAR, left);
    if (parser->token.kind != WF_TOKEN_WORD)
        return unexpected(parser);
    wf_expr *index = new_operator(parser, WF_OP_INDEX, left);
    if (!index)
        return NULL;
    return add_operand(parser, index,
                       take_literal(parser, wf_string_copy(parser->arena, parser->token.text)));
}

/* Parses what follows the opening bracket in `left[index]` or `left[*]`. */
static wf_expr *parse_after_bracket(expr_parser *parser, wf_expr *left)
{
    if (take(parser, "*")) {
        if (!take(parser, "]"))
            return unexpected(parser);
        return new_operator(parser, WF_OP_STAR, left);
    }
    wf_expr *index = new_operator(parser, WF_OP_INDEX, left);
    if (!index)
        return NULL;
    return add_operand(parser, index, parse_enclosed(parser, "]"));
}

static wf_expr *parse_postfix(expr_parser *parser)
{
    wf_expr *left = parse_primary(parser);
    while (left && left->op != WF_OP_LITERAL) {
        if (take(parser, "."))
            left = parse_after_dot(parser, left);
        else if (take(parser, "["))
            left = parse_after_bracket(parser, left);
        else
            break;
    }
    return left;
}

static wf_expr *parse_unary(expr_parser *parser)
{
    size_t offset = token_offset(parser);
    if (++parser->nesting > MAX_NESTING)
        return too_deep(parser, offset);
    wf_expr *part;
    if (take(parser, "!"))
        part = add_operand(parser, new_part(parser, WF_OP_NOT, offset, NULL), parse_unary(parser));
    else
        part = parse_postfix(parser);
    parser->nesting--;
    return part;
}

typedef struct binary_operator {
    const char *symbol;
    wf_op op;
    int level; /* a higher one binds more tightly */
} binary_operator;

/* Steps over the next token if it is an operator of at least this level. Returns the operator, or NULL. */
static const binary_operator *take_operator(expr_parser *parser, int level)
{
    static const binary_operator operators[] = {
        {"||", WF_OP_OR, 0}, {"&&", WF_OP_AND, 1}, {"==", WF_OP_EQ, 2}, {"!=", WF_OP_NE, 2},
        {"<", WF_OP_LT, 3},  {"<=", WF_OP_LE, 3},  {">", WF_OP_GT, 3},  {">=", WF_OP_GE, 3}};
    for (size_t i = 0; i < WF_COUNT(operators); i++)
        if (operators[i].level >= level && take(parser, operators[i].symbol))
            return &operators[i];
    return NULL;
}

/* Parses operands and the operators between them, up to an operator of less than this level. */
static wf_expr *parse_binary(expr_parser *parser, int level)
{
    wf_expr *left = parse_unary(parser);
    while (left) {
        const binary_operator *found = take_operator(parser, level);
        if (!found)
            break;
        left = new_operator(parser, found->op, left);
        if (left)
            left = add_operand(parser, left, parse_binary(parser, found->level + 1));
    }
    return left;
}

int wf_expr_parse(const wf_expr **out, wf_arena *arena, wf_span text, const wf_expr_names *names,
                  wf_error *err)
{
    if (text.len > MAX_LENGTH)
        return wf_fail(err, WF_EINVAL, "the expression is longer than the limit of 21,000 characters");
    if (!wf_trim(text).len)
        return wf_fail(err, WF_EINVAL, "the expression is empty");
    if (memchr(text.ptr, '\0', text.len))
        return wf_fail(err, WF_EINVAL, "the expression holds a NUL byte");
    expr_parser parser = {
        .arena = arena, .source = wf_strndup(arena, text.ptr, text.len), .names = names, .err = err};
    parser.token = wf_token_after((wf_token){WF_TOKEN_END, {parser.source, 0}});
    const wf_expr *expr = parse_binary(&parser, 0);
    if (expr && parser.token.kind != WF_TOKEN_END)
        expr = unexpected(&parser);
    WF_TRY(wf_arena_check(arena, err));
    if (names->parts && *names->parts > WF_MAX_EXPR_PARTS)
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
    bool calls = expr->op == WF_OP_CALL && wf_streq(expr->function->needs_word, "status");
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

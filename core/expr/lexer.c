#include "expr/lexer.h"

/* Returns the length of the white space character at `text`, or 0. A no-break space counts, since copying
 * from a web page leaves those. */
static size_t space_at(const char *text)
{
    if (wf_is_space(*text))
        return 1;
    return wf_starts_with(text, "\xc2\xa0") ? 2 : 0;
}

static bool is_boundary(const char *at)
{
    return !*at || space_at(at) || strchr("()[],.!<>=&|", *at);
}

static wf_token read_string(const char *start)
{
    for (const char *c = start + 1; *c; c++) {
        if (*c == '\'' && c[1] == '\'')
            c++;
        else if (*c == '\'')
            return (wf_token){WF_TOKEN_STRING, {start, (size_t)(c + 1 - start)}};
    }
    return (wf_token){WF_TOKEN_BAD, wf_span_of(start)};
}

static wf_token read_word(const char *start, bool is_number)
{
    const char *end = start + 1;
    while (!is_boundary(end) || (is_number && *end == '.'))
        end++;
    wf_span text = {start, (size_t)(end - start)};
    if (is_number)
        return (wf_token){WF_TOKEN_NUMBER, text};
    return (wf_token){wf_is_identifier(text) ? WF_TOKEN_WORD : WF_TOKEN_BAD, text};
}

/* Returns whether a value can end with this token. A dot then selects a property; anywhere else it starts a
 * number. */
static bool ends_a_value(wf_token token)
{
    if (token.kind == WF_TOKEN_SYMBOL)
        return strchr(")]*", token.text.ptr[0]) != NULL;
    return token.kind != WF_TOKEN_END;
}

wf_token wf_token_after(wf_token previous)
{
    static const char *const pairs[] = {"==", "!=", "<=", ">=", "&&", "||"};
    const char *start = previous.text.ptr + previous.text.len;
    while (space_at(start))
        start += space_at(start);
    if (!*start)
        return (wf_token){WF_TOKEN_END, {start, 0}};
    if (*start == '\'')
        return read_string(start);
    for (size_t i = 0; i < WF_COUNT(pairs); i++)
        if (wf_starts_with(start, pairs[i]))
            return (wf_token){WF_TOKEN_SYMBOL, {start, 2}};
    if (strchr("()[],*!<>", *start) || (*start == '.' && ends_a_value(previous)))
        return (wf_token){WF_TOKEN_SYMBOL, {start, 1}};
    return read_word(start, wf_is_digit(*start) || strchr("+-.", *start));
}

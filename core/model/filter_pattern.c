/* Compiles a pattern into tokens, and matches by following all the ways through them at once. */
#include "model/filter_pattern.h"

#define SPECIAL "*?+[]\\!"

typedef enum token_kind {
    LITERAL,
    SET,
    NOT_SLASH,
    ANYTHING,
    NO_FOLDER /* takes no character, and may jump over the two tokens after it: `**` and a slash */
} token_kind;

typedef struct wf_filter_token {
    token_kind kind;
    uint32_t character; /* of a literal */
    wf_span set;        /* between the brackets */
    bool is_optional, repeats;
} token;

/* Takes the first character off a text that is not empty. A byte that is no UTF-8 gets a code of its own. */
static uint32_t take_character(wf_span *text)
{
    enum { PAST_UNICODE = 0x110000 };
    uint32_t code = (unsigned char)text->ptr[0];
    size_t length = 1;
    if (code >= 0x80 && !(length = wf_utf8_decode(*text, &code))) {
        code = PAST_UNICODE + (unsigned char)text->ptr[0];
        length = 1;
    }
    text->ptr += length;
    text->len -= length;
    return code;
}

static bool take_if(wf_span *text, char wanted)
{
    return text->len && text->ptr[0] == wanted && take_character(text);
}

/* Takes a character or a range off a set. Returns false if the range has no end. */
static bool take_range(wf_span *set, uint32_t *first, uint32_t *last)
{
    *first = *last = take_character(set);
    if (!take_if(set, '-'))
        return true;
    if (!set->len)
        return false;
    *last = take_character(set);
    return true;
}

/* Reads a set, from after its opening bracket. */
static int take_set(token *out, wf_span *rest, wf_error *err)
{
    const char *end = memchr(rest->ptr, ']', rest->len);
    if (!end)
        return wf_fail(err, WF_EINVAL, "a '[' has no ']'");
    wf_span set = {rest->ptr, (size_t)(end - rest->ptr)};
    *out = (token){.kind = SET, .set = set};
    *rest = (wf_span){end + 1, rest->len - set.len - 1};
    if (!set.len)
        return wf_fail(err, WF_EINVAL, "'[]' is empty");
    for (uint32_t first, last; set.len;) {
        if (!take_range(&set, &first, &last))
            return wf_fail(err, WF_EINVAL, "a range in '[]' has no end");
        if (first > last)
            return wf_fail(err, WF_EINVAL, "a range in '[]' runs backwards");
    }
    return WF_OK;
}

static void add(wf_filter_pattern *pattern, token added)
{
    pattern->tokens[pattern->count++] = added;
}

/* Adds what follows from a `*`, which has been taken. */
static void add_stars(wf_filter_pattern *pattern, wf_span *rest)
{
    token star = {.kind = NOT_SLASH, .is_optional = true, .repeats = true};
    while (take_if(rest, '*'))
        star.kind = ANYTHING;
    bool starts_name = !pattern->count || pattern->tokens[pattern->count - 1].character == '/';
    if (star.kind == ANYTHING && starts_name && rest->len && rest->ptr[0] == '/')
        add(pattern, (token){.kind = NO_FOLDER, .is_optional = true});
    add(pattern, star);
}

/* Applies a `?` or `+` to the last token. */
static int add_repetition(wf_filter_pattern *pattern, char sign, wf_error *err)
{
    token *last = pattern->count ? &pattern->tokens[pattern->count - 1] : NULL;
    if (!last || last->is_optional)
        return wf_fail(err, WF_EINVAL, "'%c' must follow a character or a '[]' (write '\\%c' for the sign)",
                       sign, sign);
    if (sign == '+') { /* once, and then any number of times */
        add(pattern, *last);
        last++;
        last->repeats = true;
    }
    last->is_optional = true;
    return WF_OK;
}

static int add_next(wf_filter_pattern *pattern, wf_span *rest, wf_error *err)
{
    uint32_t character = take_character(rest);
    if (character == '?' || character == '+')
        return add_repetition(pattern, (char)character, err);
    if (character == '[')
        return take_set(&pattern->tokens[pattern->count++], rest, err);
    if (character == '*') {
        add_stars(pattern, rest);
        return WF_OK;
    }
    if (character == '\\' && rest->len && strchr(SPECIAL, rest->ptr[0]))
        character = take_character(rest);
    add(pattern, (token){.kind = LITERAL, .character = character});
    return WF_OK;
}

/* Finds the text that every matching name starts with, and that which it ends with. */
static void find_plain_ends(wf_filter_pattern *pattern, wf_span text)
{
    pattern->prefix = (wf_span){text.ptr, strcspn(text.ptr, SPECIAL)};
    if (text.ptr[pattern->prefix.len] == '?') /* the last character is optional, and has up to four bytes */
        pattern->prefix.len -= WF_MIN(pattern->prefix.len, (size_t)4);
    size_t start = text.len;
    while (start && !strchr(SPECIAL "/", text.ptr[start - 1]))
        start--;
    pattern->suffix = (wf_span){text.ptr + start, text.len - start};
}

int wf_filter_pattern_compile(wf_filter_pattern *out, wf_arena *arena, const char *text, wf_error *err)
{
    wf_span rest = wf_span_of(text);
    *out = (wf_filter_pattern){.is_negated = take_if(&rest, '!')};
    if (!rest.len)
        return wf_fail(err, WF_EINVAL, "it is empty");
    out->tokens = WF_NEW_ARRAY(arena, token, rest.len);
    out->states = WF_NEW_ARRAY(arena, bool, 2 * (rest.len + 1));
    if (!out->tokens || !out->states)
        return wf_fail_memory(err);
    find_plain_ends(out, rest);
    while (rest.len)
        WF_TRY(add_next(out, &rest, err));
    return WF_OK;
}

static bool is_in_set(wf_span set, uint32_t character)
{
    for (uint32_t first, last; set.len && take_range(&set, &first, &last);)
        if (character >= first && character <= last)
            return true;
    return false;
}

static bool accepts(const token *wanted, uint32_t character)
{
    switch (wanted->kind) {
    case LITERAL:
        return character == wanted->character;
    case SET:
        return is_in_set(wanted->set, character);
    case NOT_SLASH:
        return character != '/';
    default:
        return wanted->kind == ANYTHING;
    }
}

/* Adds the states that are reached without a character. State `i` is before token `i`. */
static void skip_optional(const wf_filter_pattern *pattern, bool *states)
{
    for (size_t i = 0; i < pattern->count; i++) {
        if (states[i] && pattern->tokens[i].is_optional)
            states[i + 1] = true;
        if (states[i] && pattern->tokens[i].kind == NO_FOLDER)
            states[i + 3] = true;
    }
}

static bool has_plain_ends(const wf_filter_pattern *pattern, wf_span name)
{
    wf_span prefix = pattern->prefix, suffix = pattern->suffix;
    return name.len >= WF_MAX(prefix.len, suffix.len) && memcmp(name.ptr, prefix.ptr, prefix.len) == 0 &&
           memcmp(name.ptr + name.len - suffix.len, suffix.ptr, suffix.len) == 0;
}

bool wf_filter_pattern_matches(const wf_filter_pattern *pattern, wf_span name)
{
    if (!has_plain_ends(pattern, name))
        return false;
    size_t size = pattern->count + 1;
    bool *states = pattern->states, *next = pattern->states + size;
    memset(states, 0, size);
    states[0] = true;
    skip_optional(pattern, states);
    while (name.len) {
        uint32_t character = take_character(&name);
        bool is_alive = false;
        memset(next, 0, size);
        for (size_t i = 0; i < pattern->count; i++)
            if (states[i] && accepts(&pattern->tokens[i], character))
                is_alive = next[pattern->tokens[i].repeats ? i : i + 1] = true;
        if (!is_alive)
            return false;
        skip_optional(pattern, next);
        memcpy(states, next, size);
    }
    return states[pattern->count];
}

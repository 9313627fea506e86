#include "base/file.h"
#include "base/json.h"

#include <math.h>

typedef struct reader {
    wf_arena *arena; /* NULL only checks the text */
    const char *start, *at, *end;
    unsigned flags;
    size_t spent, nodes;
    wf_buf text;
    wf_error *err;
} reader;

static int refuse(reader *r, const char *cause)
{
    int line = 1;
    const char *line_start = r->start;
    for (const char *c = r->start; c < r->at; c++) {
        if (*c == '\n') {
            line++;
            line_start = c + 1;
        }
    }
    size_t column = wf_utf8_count((wf_span){line_start, (size_t)(r->at - line_start)}) + 1;
    return wf_fail(r->err, WF_EINVAL, "%s at line %d, column %zu of the JSON", cause, line, column);
}

static bool lenient(const reader *r)
{
    return r->flags & WF_JSON_LENIENT;
}

static bool is_at(const reader *r, const char *word)
{
    size_t length = strlen(word);
    return (size_t)(r->end - r->at) >= length && memcmp(r->at, word, length) == 0;
}

static bool take(reader *r, const char *word)
{
    if (!is_at(r, word))
        return false;
    r->at += strlen(word);
    return true;
}

/* Refuses what stands at the reader's place. If it is one of the things that people type, or that an editor
 * or a web page puts in, the message names it in place of the `expectation`. */
static int refuse_unexpected(reader *r, const char *expectation)
{
    static const struct {
        const char *start, *cause;
    } suspect_reads[] = {{"//", "a comment is not allowed"},
                         {"/*", "a comment is not allowed"},
                         {"#", "a comment is not allowed"},
                         {"'", "single quotes must be double quotes"},
                         {"\xe2\x80\x98", "curly quotes must be straight double quotes"},
                         {"\xe2\x80\x99", "curly quotes must be straight double quotes"},
                         {"\xe2\x80\x9c", "curly quotes must be straight double quotes"},
                         {"\xe2\x80\x9d", "curly quotes must be straight double quotes"},
                         {"\xe2\x80\x9e", "curly quotes must be straight double quotes"},
                         {"\xc2\xa0", "a no-break space must be a plain space"},
                         {"\xe2\x80\xaf", "a no-break space must be a plain space"},
                         {"\xe2\x80\x8b", "a zero-width space is not allowed"},
                         {"\xef\xbb\xbf", "a byte order mark is not allowed"},
                         {"```", "a Markdown fence is not allowed"},
                         {"NaN", "NaN is not allowed"},
                         {"Infinity", "infinity is not allowed"},
                         {"-Infinity", "infinity is not allowed"},
                         {"True", "'True' must be 'true'"},
                         {"False", "'False' must be 'false'"},
                         {"None", "'None' must be 'null'"}};
    for (size_t i = 0; i < WF_COUNT(suspect_reads) && !lenient(r); i++)
        if (is_at(r, suspect_reads[i].start))
            return refuse(r, suspect_reads[i].cause);
    return refuse(r, expectation);
}

static void skip_blanks(reader *r)
{
    for (;;) {
        while (r->at < r->end && wf_is_space(*r->at))
            r->at++;
        const char *closer = !lenient(r) ? NULL : take(r, "//") ? "\n" : take(r, "/*") ? "*/" : NULL;
        if (!closer)
            return;
        while (r->at < r->end && !take(r, closer))
            r->at++;
    }
}

static bool at_quote(const reader *r)
{
    return r->at < r->end && (*r->at == '"' || (*r->at == '\'' && lenient(r)));
}

static bool take_unit(reader *r, uint32_t *unit)
{
    uint64_t value;
    if (r->end - r->at < 4 || !wf_parse_digits((wf_span){r->at, 4}, 16, &value))
        return false;
    r->at += 4;
    *unit = (uint32_t)value;
    return true;
}

static int read_escape(reader *r)
{
    static const char letters[] = "bfnrt\"\\/'", meanings[] = "\b\f\n\r\t\"\\/'";
    const char *letter = r->at < r->end && *r->at ? strchr(letters, *r->at) : NULL;
    if (letter) {
        wf_buf_putc(&r->text, meanings[letter - letters]);
        r->at++;
        return WF_OK;
    }
    uint32_t code, low;
    if (!take(r, "u") || !take_unit(r, &code))
        return refuse(r, "bad escape");
    const char *after = r->at;
    if ((code & 0xfc00) == 0xd800 && take(r, "\\u") && take_unit(r, &low) && (low & 0xfc00) == 0xdc00)
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    else
        r->at = after;
    wf_utf8_encode(&r->text, code);
    return WF_OK;
}

static int read_string(reader *r, const wf_value **out)
{
    char quote = *r->at++;
    wf_buf_resize(&r->text, 0);
    for (;;) {
        const char *run = r->at;
        while (r->at < r->end && *r->at != quote && *r->at != '\\')
            r->at++;
        wf_buf_add(&r->text, run, (size_t)(r->at - run));
        if (r->at == r->end)
            return refuse(r, "a string is not closed");
        if (*r->at++ == quote)
            break;
        WF_TRY(read_escape(r));
    }
    *out = r->arena ? wf_string_from(r->arena, &r->text) : NULL;
    return WF_OK;
}

static wf_span take_word(reader *r, const char *punctuation)
{
    const char *start = r->at;
    while (r->at < r->end && *r->at &&
           (wf_is_letter(*r->at) || wf_is_digit(*r->at) || (lenient(r) && (*r->at & 0x80)) ||
            strchr(punctuation, *r->at)))
        r->at++;
    return (wf_span){start, (size_t)(r->at - start)};
}

/* The numbers that Json.NET takes beyond JSON's. */
static bool lenient_number(wf_span word, double *out)
{
    uint64_t digits;
    if (wf_span_is(word, "NaN"))
        *out = (double)NAN;
    else if (wf_span_is(word, "Infinity") || wf_span_is(word, "-Infinity"))
        *out = word.ptr[0] == '-' ? -HUGE_VAL : HUGE_VAL;
    else if (word.len > 1 && word.ptr[0] == '0' &&
             ((word.ptr[1] | 0x20) == 'x'
                  ? wf_parse_digits((wf_span){word.ptr + 2, word.len - 2}, 16, &digits)
                  : wf_parse_digits(word, 8, &digits)))
        *out = (double)digits;
    else
        return false;
    return true;
}

static int read_word(reader *r, const wf_value **out)
{
    wf_span word = take_word(r, "+-.");
    double number;
    if (wf_span_is(word, "null")) {
        *out = NULL;
    } else if (wf_span_is(word, "true") || wf_span_is(word, "false")) {
        *out = wf_bool(word.ptr[0] == 't');
    } else if ((lenient(r) && lenient_number(word, &number)) ||
               (wf_parse_decimal(word, &number) && word.ptr[0] != '+')) {
        *out = r->arena ? wf_number(r->arena, number) : NULL;
    } else {
        r->at = word.ptr;
        return refuse_unexpected(r, r->at == r->end ? "a value is missing" : "expected a value");
    }
    return WF_OK;
}

static int read_key(reader *r, const char **out)
{
    const wf_value *key = NULL;
    wf_span bare = lenient(r) ? take_word(r, "_$") : (wf_span){0};
    if (!bare.len && !at_quote(r))
        return refuse_unexpected(r, lenient(r) ? "expected a key" : "expected a key in double quotes");
    if (!bare.len)
        WF_TRY(read_string(r, &key));
    *out = bare.len && r->arena ? wf_strndup(r->arena, bare.ptr, bare.len) : wf_value_text(key);
    skip_blanks(r);
    return take(r, ":") ? WF_OK : refuse_unexpected(r, "expected ':'");
}

static int read_value(reader *r, const wf_value **out, int depth);

static int read_members(reader *r, wf_value *collection, bool keyed, int depth)
{
    const char *closer = keyed ? "}" : "]";
    if (depth > WF_MAX_DEPTH)
        return refuse(r, "nested deeper than the limit of 100 levels");
    for (const char *comma = NULL;;) {
        skip_blanks(r);
        if (take(r, closer)) {
            if (!comma || lenient(r))
                return WF_OK;
            r->at = comma;
            return refuse(r, "a trailing comma is not allowed");
        }
        const char *key = NULL;
        const wf_value *item = NULL;
        if (keyed)
            WF_TRY(read_key(r, &key));
        WF_TRY(read_value(r, &item, depth));
        if (keyed)
            wf_set(r->arena, collection, key, item);
        else
            wf_push(r->arena, collection, item);
        skip_blanks(r);
        if (take(r, closer))
            return WF_OK;
        comma = r->at;
        if (!take(r, ","))
            return refuse_unexpected(r, keyed ? "expected ',' or '}'" : "expected ',' or ']'");
    }
}

static int read_value(reader *r, const wf_value **out, int depth)
{
    if (r->spent + ++r->nodes > WF_MAX_VALUES)
        return refuse(r, r->spent ? "more than the limit of 1,000,000 values in all"
                                  : "more than the limit of 1,000,000 values");
    skip_blanks(r);
    if (at_quote(r))
        return read_string(r, out);
    bool keyed = take(r, "{");
    if (!keyed && !take(r, "["))
        return read_word(r, out);
    wf_value *collection = !r->arena                       ? NULL
                           : !keyed                        ? wf_array(r->arena)
                           : r->flags & WF_JSON_EXACT_KEYS ? wf_map(r->arena)
                                                           : wf_object(r->arena);
    *out = collection;
    return read_members(r, collection, keyed, depth + 1);
}

static int read_text(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags, size_t spent,
                     wf_error *err)
{
    reader r = {arena, text.ptr, text.ptr, text.ptr + text.len, flags, spent, .err = err};
    const wf_value *value = NULL;
    int status = read_value(&r, &value, 0);
    wf_buf_free(&r.text);
    if (arena)
        WF_TRY(wf_arena_check(arena, err));
    WF_TRY(status);
    skip_blanks(&r);
    if (r.at < r.end)
        return refuse_unexpected(&r, "text after the value");
    *out = value;
    return WF_OK;
}

/* Text that is long enough to be past the limit is checked first, so that refusing it takes no memory. */
int wf_json_parse_more(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags, size_t spent,
                       wf_error *err)
{
    const wf_value *nothing;
    if (spent + text.len / 2 >= WF_MAX_VALUES)
        WF_TRY(read_text(&nothing, NULL, text, flags, spent, err));
    return read_text(out, arena, text, flags, spent, err);
}

int wf_json_parse(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags, wf_error *err)
{
    return wf_json_parse_more(out, arena, text, flags, 0, err);
}

int wf_json_load(const wf_value **out, wf_arena *arena, const char *path, wf_error *err)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_read_file(&text, path, SIZE_MAX, err));
    if (wf_json_parse(out, arena, (wf_span){wf_buf_text(&text), text.len}, WF_JSON_EXACT_KEYS, err) < 0)
        return wf_wrap(err, "%s is damaged", path);
    return WF_OK;
}

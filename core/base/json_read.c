/* Reads JSON: strictly, or leniently as GitHub's fromJSON does. */
#include "base/file.h"
#include "base/json.h"

#include <math.h>

typedef struct json_reader {
    wf_arena *arena; /* NULL only checks the text */
    const char *start, *at, *end;
    unsigned flags;
    size_t spent;  /* values that were made before this text */
    size_t values; /* read from this text so far */
    wf_buf text;   /* the string that is being read */
    wf_error *err;
} json_reader;

/* Fails with `cause`, and the line and column at which the reader stands. */
static int refuse(json_reader *json, const char *cause)
{
    int line = 1;
    const char *line_start = json->start;
    for (const char *c = json->start; c < json->at; c++) {
        if (*c == '\n') {
            line++;
            line_start = c + 1;
        }
    }
    size_t column = wf_utf8_count((wf_span){line_start, (size_t)(json->at - line_start)}) + 1;
    return wf_fail(json->err, WF_EINVAL, "%s at line %d, column %zu of the JSON", cause, line, column);
}

static bool is_lenient(const json_reader *json)
{
    return json->flags & WF_JSON_LENIENT;
}

static bool is_at(const json_reader *json, const char *word)
{
    size_t length = strlen(word);
    return (size_t)(json->end - json->at) >= length && memcmp(json->at, word, length) == 0;
}

/* Steps over `word` if the reader stands at it, and returns whether it did. */
static bool take(json_reader *json, const char *word)
{
    if (!is_at(json, word))
        return false;
    json->at += strlen(word);
    return true;
}

/* Refuses what stands at the reader's place. If it is one of the things that people type, or that an editor
 * or a web page puts in, the message names it in place of the `expectation`. */
static int refuse_unexpected(json_reader *json, const char *expectation)
{
    static const struct {
        const char *start, *cause;
    } mistakes[] = {{"//", "a comment is not allowed"},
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
    for (size_t i = 0; i < WF_COUNT(mistakes) && !is_lenient(json); i++)
        if (is_at(json, mistakes[i].start))
            return refuse(json, mistakes[i].cause);
    return refuse(json, expectation);
}

/* Steps over the start of a comment. Returns the text that will end it, or NULL if none starts here. */
static const char *take_comment_start(json_reader *json)
{
    if (!is_lenient(json))
        return NULL;
    if (take(json, "//"))
        return "\n";
    if (take(json, "/*"))
        return "*/";
    return NULL;
}

/* Steps over white space and, where they are allowed, comments. */
static void skip_blanks(json_reader *json)
{
    for (;;) {
        while (json->at < json->end && wf_is_space(*json->at))
            json->at++;
        const char *closer = take_comment_start(json);
        if (!closer)
            return;
        while (json->at < json->end && !take(json, closer))
            json->at++;
    }
}

static bool at_quote(const json_reader *json)
{
    return json->at < json->end && (*json->at == '"' || (*json->at == '\'' && is_lenient(json)));
}

/* Reads the four hexadecimal digits of a UTF-16 code unit. */
static bool take_unit(json_reader *json, uint32_t *unit)
{
    uint64_t value;
    if (json->end - json->at < 4 || !wf_parse_digits((wf_span){json->at, 4}, 16, &value))
        return false;
    json->at += 4;
    *unit = (uint32_t)value;
    return true;
}

/* Reads what follows a backslash, and appends its meaning to r->text. */
static int read_escape(json_reader *json)
{
    static const char letters[] = "bfnrt\"\\/'";
    static const char meanings[] = "\b\f\n\r\t\"\\/'";
    const char *letter = NULL;
    if (json->at < json->end && *json->at)
        letter = strchr(letters, *json->at);
    if (letter) {
        wf_buf_putc(&json->text, meanings[letter - letters]);
        json->at++;
        return WF_OK;
    }
    uint32_t code, low;
    if (!take(json, "u") || !take_unit(json, &code))
        return refuse(json, "bad escape");
    const char *after = json->at;
    if ((code & 0xfc00) == 0xd800 && take(json, "\\u") && take_unit(json, &low) && (low & 0xfc00) == 0xdc00)
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    else
        json->at = after;
    wf_utf8_encode(&json->text, code);
    return WF_OK;
}

static int read_string(json_reader *json, const wf_value **out)
{
    char quote = *json->at++;
    wf_buf_resize(&json->text, 0);
    for (;;) {
        const char *run = json->at;
        while (json->at < json->end && *json->at != quote && *json->at != '\\')
            json->at++;
        wf_buf_add(&json->text, run, (size_t)(json->at - run));
        if (json->at == json->end)
            return refuse(json, "a string is not closed");
        if (*json->at++ == quote)
            break;
        WF_TRY(read_escape(json));
    }
    *out = NULL;
    if (json->arena)
        *out = wf_string_from(json->arena, &json->text);
    return WF_OK;
}

static bool is_in_word(const json_reader *json, char c, const char *punctuation)
{
    if (wf_is_letter(c) || wf_is_digit(c))
        return true;
    if (is_lenient(json) && (c & 0x80))
        return true;
    return c && strchr(punctuation, c);
}

/* Reads a run of letters, digits and `punctuation`, which may be empty. */
static wf_span take_word(json_reader *json, const char *punctuation)
{
    const char *start = json->at;
    while (json->at < json->end && is_in_word(json, *json->at, punctuation))
        json->at++;
    return (wf_span){start, (size_t)(json->at - start)};
}

/* Parses hexadecimal after "0x", or octal after "0". */
static bool parse_prefixed_digits(wf_span word, uint64_t *out)
{
    if (word.len < 2 || word.ptr[0] != '0')
        return false;
    if ((word.ptr[1] | 0x20) == 'x')
        return wf_parse_digits((wf_span){word.ptr + 2, word.len - 2}, 16, out);
    return wf_parse_digits(word, 8, out);
}

/* Parses the numbers that Json.NET takes beyond JSON's. */
static bool parse_lenient_number(wf_span word, double *out)
{
    uint64_t digits;
    if (wf_span_is(word, "NaN"))
        *out = (double)NAN;
    else if (wf_span_is(word, "Infinity"))
        *out = HUGE_VAL;
    else if (wf_span_is(word, "-Infinity"))
        *out = -HUGE_VAL;
    else if (parse_prefixed_digits(word, &digits))
        *out = (double)digits;
    else
        return false;
    return true;
}

static bool parse_number(const json_reader *json, wf_span word, double *out)
{
    if (is_lenient(json) && parse_lenient_number(word, out))
        return true;
    return wf_parse_decimal(word, out) && word.ptr[0] != '+';
}

static int make_number(json_reader *json, const wf_value **out, wf_span word, double number)
{
    bool is_lossless = json->flags & WF_JSON_LOSSLESS;
    if (is_lossless && isinf(number)) {
        json->at = word.ptr;
        return refuse(json, "a number is too large");
    }
    wf_value *value = json->arena ? wf_number(json->arena, number) : NULL;
    if (value && is_lossless && fabs(number) >= 0x1p53)
        value->written = wf_strndup(json->arena, word.ptr, word.len);
    *out = value;
    return WF_OK;
}

/* Reads null, a boolean or a number. */
static int read_word(json_reader *json, const wf_value **out)
{
    wf_span word = take_word(json, "+-.");
    double number;
    if (wf_span_is(word, "null")) {
        *out = NULL;
    } else if (wf_span_is(word, "true") || wf_span_is(word, "false")) {
        *out = wf_bool(word.ptr[0] == 't');
    } else if (parse_number(json, word, &number)) {
        return make_number(json, out, word, number);
    } else {
        json->at = word.ptr;
        return refuse_unexpected(json, json->at == json->end ? "a value is missing" : "expected a value");
    }
    return WF_OK;
}

/* Reads an object's key and the colon after it. */
static int read_key(json_reader *json, const char **out)
{
    wf_span bare = {0};
    if (is_lenient(json))
        bare = take_word(json, "_$");
    if (bare.len) {
        *out = "";
        if (json->arena)
            *out = wf_strndup(json->arena, bare.ptr, bare.len);
    } else if (at_quote(json)) {
        const wf_value *key = NULL;
        WF_TRY(read_string(json, &key));
        if ((json->flags & WF_JSON_LOSSLESS) && strlen(wf_buf_text(&json->text)) < json->text.len)
            return refuse(json, "a key cannot hold a NUL");
        *out = wf_value_text(key);
    } else {
        return refuse_unexpected(json,
                                 is_lenient(json) ? "expected a key" : "expected a key in double quotes");
    }
    skip_blanks(json);
    if (!take(json, ":"))
        return refuse_unexpected(json, "expected ':'");
    return WF_OK;
}

static int read_value(json_reader *json, const wf_value **out, int depth);

/* Reads the entries of an array or an object, and its closing bracket. */
static int read_members(json_reader *json, wf_value *collection, bool is_object, int depth)
{
    const char *closer = is_object ? "}" : "]";
    if (depth > WF_MAX_DEPTH)
        return refuse(json, "nested deeper than the limit of 100 levels");
    for (const char *comma = NULL;;) {
        skip_blanks(json);
        if (take(json, closer)) {
            if (!comma || is_lenient(json))
                return WF_OK;
            json->at = comma;
            return refuse(json, "a trailing comma is not allowed");
        }
        const char *key = NULL;
        const wf_value *item = NULL;
        if (is_object)
            WF_TRY(read_key(json, &key));
        WF_TRY(read_value(json, &item, depth));
        if (is_object)
            wf_set(json->arena, collection, key, item);
        else
            wf_push(json->arena, collection, item);
        skip_blanks(json);
        if (take(json, closer))
            return WF_OK;
        comma = json->at;
        if (!take(json, ","))
            return refuse_unexpected(json, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
    }
}

static wf_value *new_collection(const json_reader *json, bool is_object)
{
    if (!json->arena)
        return NULL;
    if (!is_object)
        return wf_array(json->arena);
    if (json->flags & WF_JSON_EXACT_KEYS)
        return wf_map(json->arena);
    return wf_object(json->arena);
}

static int read_value(json_reader *json, const wf_value **out, int depth)
{
    json->values++;
    if (json->spent + json->values > WF_MAX_VALUES)
        return refuse(json, json->spent ? "more than the limit of 1,000,000 values in all"
                                        : "more than the limit of 1,000,000 values");
    skip_blanks(json);
    if (at_quote(json))
        return read_string(json, out);
    bool is_object = take(json, "{");
    if (!is_object && !take(json, "["))
        return read_word(json, out);
    wf_value *collection = new_collection(json, is_object);
    *out = collection;
    return read_members(json, collection, is_object, depth + 1);
}

static int read_text(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags, size_t spent,
                     wf_error *err)
{
    json_reader json = {.arena = arena,
                        .start = text.ptr,
                        .at = text.ptr,
                        .end = text.ptr + text.len,
                        .flags = flags,
                        .spent = spent,
                        .err = err};
    const wf_value *value = NULL;
    int status = read_value(&json, &value, 0);
    wf_buf_free(&json.text);
    if (arena)
        WF_TRY(wf_arena_check(arena, err));
    WF_TRY(status);
    skip_blanks(&json);
    if (json.at < json.end)
        return refuse_unexpected(&json, "text after the value");
    *out = value;
    return WF_OK;
}

int wf_json_parse_more(const wf_value **out, wf_arena *arena, wf_span text, unsigned flags, size_t spent,
                       wf_error *err)
{
    /* Text that is long enough to be past the limit is checked first, so that refusing it takes no memory. */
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

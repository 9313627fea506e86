/* The reader takes all that RFC 8259 allows, the writer gives nothing else, and values survive the trip. */
#include "tests/fuzz/fuzz.h"

#include "base/json.h"

#include <math.h>

/* A recogniser of the RFC's grammar. Each function moves *at past what it accepts. */

static bool skip_any(const char **at, const char *set)
{
    size_t length = strspn(*at, set);
    *at += length;
    return length > 0;
}

static bool skip_one(const char **at, const char *set)
{
    return **at && strchr(set, **at) && ++*at;
}

static bool skip_word(const char **at, const char *word)
{
    return wf_starts_with(*at, word) && (*at += strlen(word));
}

static bool skip_symbol(const char **at, const char *symbol)
{
    skip_any(at, " \t\r\n");
    return skip_one(at, symbol);
}

static bool skip_number(const char **at)
{
    static const char digits[] = "0123456789";
    skip_one(at, "-");
    if (!(skip_one(at, "0") || skip_any(at, digits)) || (skip_one(at, ".") && !skip_any(at, digits)))
        return false;
    if (!skip_one(at, "eE"))
        return true;
    skip_one(at, "+-");
    return skip_any(at, digits);
}

static bool skip_escape(const char **at)
{
    if (!skip_one(at, "u"))
        return skip_one(at, "\"\\/bfnrt");
    return strspn(*at, "0123456789abcdefABCDEF") >= 4 && (*at += 4);
}

static bool skip_rest_of_string(const char **at)
{
    while (!skip_one(at, "\"")) {
        uint32_t code = 0;
        size_t size = wf_utf8_decode((wf_span){*at, strnlen(*at, 4)}, &code);
        *at += size;
        if (!size || code < 0x20 || (code == '\\' && !skip_escape(at)))
            return false;
    }
    return true;
}

static bool skip_value(const char **at, int depth)
{
    if (skip_symbol(at, "\""))
        return skip_rest_of_string(at);
    if (!skip_one(at, "[{"))
        return skip_word(at, "null") || skip_word(at, "true") || skip_word(at, "false") || skip_number(at);
    bool keyed = (*at)[-1] == '{';
    if (depth == 100 || skip_symbol(at, keyed ? "}" : "]"))
        return depth < 100;
    do {
        if ((keyed && !(skip_symbol(at, "\"") && skip_rest_of_string(at) && skip_symbol(at, ":"))) ||
            !skip_value(at, depth + 1))
            return false;
    } while (skip_symbol(at, ","));
    return skip_symbol(at, keyed ? "}" : "]");
}

static bool is_standard(wf_arena *arena, wf_span text)
{
    const char *start = wf_strndup(arena, text.ptr, text.len), *at = start;
    return skip_value(&at, 0) && at + strspn(at, " \t\r\n") == start + text.len;
}

static bool is_finite(const wf_value *value)
{
    WF_EACH(entry, value) {
        if (!is_finite(entry->value))
            return false;
    }
    return isfinite(wf_value_number(value));
}

static const wf_value *read_back(wf_arena *arena, const char *text, unsigned flags)
{
    const wf_value *value;
    wf_error err;
    EXPECT(wf_json_parse(&value, arena, wf_span_of(text), flags | WF_JSON_EXACT_KEYS, &err) == 0, "%s: %s",
           text, err.message);
    return value;
}

static void check_writing(wf_arena *arena, const wf_value *value, unsigned layout)
{
    const char *plain = wf_json_text(arena, value, layout);
    EXPECT(is_standard(arena, wf_span_of(plain)), "this is not JSON: %s", plain);
    const char *stored = wf_json_text(arena, value, layout | WF_JSON_BYTES);
    EXPECT(fuzz_same_value(value, read_back(arena, stored, 0)) || !is_finite(value), "%s changed", stored);
    read_back(arena, wf_json_text(arena, value, layout | WF_JSON_GITHUB), WF_JSON_LENIENT);
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    unsigned keys = input.len & 1 ? WF_JSON_EXACT_KEYS : 0;
    const wf_value *strict = NULL, *lenient = NULL;
    wf_error err = {0};
    bool is_strict = fuzz_accepted(wf_json_parse(&strict, arena, input, keys, &err), &err);
    bool is_lenient =
        fuzz_accepted(wf_json_parse(&lenient, arena, input, keys | WF_JSON_LENIENT, &err), &err);
    EXPECT(is_lenient || !is_strict, "only fromJSON refuses it: %s", err.message);
    EXPECT(is_lenient || strstr(err.message, " at line "), "no place in: %s", err.message);
    if (is_standard(arena, input))
        EXPECT(is_strict && fuzz_same_value(strict, lenient), "standard JSON is misread: %s", err.message);
    if (!is_lenient)
        return;
    EXPECT(fuzz_same_value(lenient, wf_value_copy(arena, lenient)), "a copy differs");
    WF_EACH(entry, lenient)
        EXPECT(!entry->key || wf_find(lenient, entry->key) == entry, "the key '%s' is not found", entry->key);
    check_writing(arena, lenient, input.len & 2 ? WF_JSON_INDENT : 0);
}

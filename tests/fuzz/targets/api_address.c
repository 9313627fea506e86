/* Changing the addresses in JSON changes nothing else, and base64 gives back what it was given. */
#include "tests/fuzz/fuzz.h"

#include "base/base64.h"
#include "base/json.h"
#include "job/github/api_addresses.h"

#define FROM "https://a"
#define TO "http://b/api"

/* Checks that two trees differ at most in the start of strings that are under a key. */
static void compare(const wf_value *before, const wf_value *after, bool has_key)
{
    EXPECT(wf_kind_of(before) == wf_kind_of(after) && wf_value_count(before) == wf_value_count(after),
           "a value has another shape");
    for (size_t i = 0; i < wf_value_count(before); i++)
        compare(wf_value_at(before, i), wf_value_at(after, i), before->kind == WF_OBJECT);
    if (wf_kind_of(before) != WF_STRING || fuzz_same_text(wf_value_span(before), wf_value_span(after)))
        return;
    EXPECT(has_key && wf_starts_with(before->text, FROM "/") && wf_starts_with(after->text, TO "/") &&
               wf_streq(before->text + strlen(FROM), after->text + strlen(TO)),
           "'%s' has become '%s'", before->text, after->text);
}

static void check_json(wf_arena *arena, wf_span input)
{
    const wf_value *before, *after;
    wf_error err;
    wf_span changed = wf_rebase_json(arena, input, FROM, TO);
    if (wf_json_parse(&before, arena, input, WF_JSON_EXACT_KEYS, &err) < 0)
        return;
    EXPECT(wf_json_parse(&after, arena, changed, WF_JSON_EXACT_KEYS, &err) == 0, "%s", err.message);
    compare(before, after, false);
    compare(before, wf_rebase_value(arena, before, FROM, TO), false);
}

static void check_base64(wf_arena *arena, wf_span input)
{
    wf_span bytes;
    if (wf_base64_bytes(&bytes, arena, input))
        EXPECT(bytes.len <= input.len, "decoding has made it longer");
    EXPECT(wf_base64_bytes(&bytes, arena, wf_span_of(wf_base64(arena, input))) &&
               fuzz_same_text(bytes, input),
           "it does not survive base64");
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    const char *text = wf_strndup(arena, input.ptr, input.len);
    check_json(arena, input);
    check_base64(arena, input);
    EXPECT(!strstr(wf_rebase_links(arena, text, FROM, TO), "<" FROM "/"), "a link is left");
    if (wf_is_plain_target("", text))
        EXPECT(!strstr(wf_format(arena, "/%s/", text), "/../"), "'%s' leads upwards", text);
}

#include "unit.h"

#include "base/json.h"
#include "image/dockerfile.h"

/* Gives the images as "REFERENCE[PLATFORM] ...", sorted, and a "?" if there may be more. */
static const char *images_of(wf_arena *arena, const char *text, wf_build_spec spec)
{
    bool is_complete;
    spec.dockerfile = wf_span_of(text);
    const wf_value *images = wf_dockerfile_images(&is_complete, arena, &spec);
    wf_value *words = wf_array(arena);
    WF_EACH(image, images) {
        const char *word = wf_text_at(image->value, "reference");
        if (wf_find(image->value, "platform"))
            word = wf_format(arena, "%s[%s]", word, wf_text_at(image->value, "platform"));
        wf_push(arena, words, wf_string(arena, word));
    }
    wf_sort_strings(words);
    if (!is_complete)
        wf_push(arena, words, wf_string(arena, "?"));
    char *joined = (char *)wf_join_lines(arena, words);
    for (char *c = joined; (c = strchr(c, '\n'));)
        *c = ' ';
    return joined;
}

TEST(a_dockerfile_names_the_images_of_the_stages_that_are_needed)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"FROM scratch", ""},
        {"\xef\xbb\xbf"
         "from a:1\r\nRUN x\r\n",
         "a:1"},
        {"# FROM no\n  FROM \\  \r\n# between\n\n  a\\\n:1 AS b", "a:1"},
        {"# syntax=x\n# Escape = `\nFROM `\n a\nRUN c:\\\nFROM b\nCOPY --from=0 x y", "a b"},
        {"FROM a AS One\nFROM unused\nFROM one\nCOPY --chown=1 --from=b:2 x --from=no", "a b:2"},
        {"FROM a AS a\nFROM a\nCOPY --from=\"b\" x y\nCOPY --from=b x y", "a b"},
        {"FROM a\nRUN --mount=type=bind,from=b,target=/x --mount=\"from=c,ro\" x --mount=from=no", "a b c"},
        {"FROM a\nRUN python <<-'END' <<TWO\n\tfrom x import y\n\tEND\nFROM no\nTWO\nCOPY --from=b x y",
         "a b"},
        {"FROM a\nRUN cat <<<word; echo '<<no'\nCOPY --from=b x y", "a b"},
        {"ARG R=\"r.io\" V=1\nARG I=$R/a:${V}\nFROM $I", "r.io/a:1"},
        {"ARG E= U\nFROM ${E:-a}${E-no}${U-b}${U+no}${E+c}${E:+no}$U:${U:-${U:-'1'}}", "abc:1"},
        {"ARG V=1\nFROM a:$V\nARG V=2\nFROM b:$V\nCOPY --from=0 x y", "a:1 b:1"},
        {"ARG V=1.2\nFROM a:${V%.*}\nCOPY --from=b x y", "b ?"},
        {"ARG V=${U/a/b}\nFROM a:$V", "?"},
        {"FROM a\nCOPY --from=$B x y", "a ?"},
        {"FROM ${A", "?"},
        {"FROM --platform=linux/s390x a", "a[linux/s390x]"}};
    for (size_t i = 0; i < WF_COUNT(cases); i++)
        assert_string_equal(images_of(arena, cases[i][0], (wf_build_spec){0}), cases[i][1]);
}

TEST(a_builds_arguments_target_and_platform_choose_its_images)
{
    const char *text = "ARG V=1\nFROM a:$V$UNDECLARED AS first\nFROM b:$TARGETARCH-$TARGETVARIANT";
    wf_build_spec spec = {.target = "first"};
    assert_ok(
        wf_json_parse(&spec.arguments, arena, wf_span_of("{\"V\": \"2\", \"UNDECLARED\": \"x\"}"), 0, err));
    assert_string_equal(images_of(arena, text, spec), "a:2");
    assert_string_equal(images_of(arena, text, (wf_build_spec){.target = "none"}), "");
    assert_string_equal(images_of(arena, text, (wf_build_spec){.platform = "linux/arm/v6"}),
                        "b:arm-v6[linux/arm/v6]");
}

TEST(a_dockerfile_cannot_make_its_reader_grow_without_end)
{
    WF_AUTO_BUF wf_buf doubling = {0};
    WF_AUTO_BUF wf_buf nested = {0};
    WF_AUTO_BUF wf_buf stages = {0};
    wf_buf_puts(&doubling, "ARG A=a\n");
    wf_buf_puts(&nested, "FROM ");
    for (int i = 0; i < 100000; i++) {
        wf_buf_puts(&doubling, i < 100 ? "ARG A=$A$A\n" : "");
        wf_buf_puts(&nested, "${A:-");
        wf_buf_puts(&stages, "FROM a\n");
    }
    wf_buf_puts(&doubling, "FROM $A");
    assert_string_equal(images_of(arena, wf_buf_text(&doubling), (wf_build_spec){0}), "?");
    assert_string_equal(images_of(arena, wf_buf_text(&nested), (wf_build_spec){0}), "?");
    assert_string_equal(images_of(arena, wf_buf_text(&stages), (wf_build_spec){0}), "?");
}

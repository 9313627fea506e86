#include "unit.h"

#include "base/path.h"
#include "base/pattern.h"

static const char *round_trip(wf_arena *arena, const char *text)
{
    return wf_json_text(arena, unit_json(arena, text), 0);
}

TEST(json_keeps_text_and_numbers)
{
    assert_string_equal(
        round_trip(arena, "[\"a\\n\\u00e9\\ud83d\\ude00\\u0000\", 0.1, 0.30000000000000004, -0]"),
        "[\"a\\n\xc3\xa9\xf0\x9f\x98\x80\\u0000\",0.1,0.30000000000000004,0]");
    assert_string_equal(wf_json_text(arena, wf_string(arena, "a\xff"), 0), "\"a\\ufffd\"");
    assert_string_equal(wf_json_text(arena, wf_string(arena, "a\xff"), WF_JSON_BYTES), "\"a\xff\"");
}

TEST(json_escapes_long_runs_of_control_bytes)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_BUF wf_buf wanted = {0};
    for (int i = 0; i < 300; i++) {
        wf_buf_add(&text, "\0\x0f\x10\x1f\b\f\n\r\t\"\\", 11);
        wf_buf_puts(&wanted, "\\u0000\\u000f\\u0010\\u001f\\b\\f\\n\\r\\t\\\"\\\\");
    }
    wf_buf_puts(&text, " \x7f\xc2\x85\n");
    assert_string_equal(wf_json_text(arena, wf_string_from(arena, &text), 0),
                        wf_format(arena, "\"%s \x7f\\u0085\\n\"", wf_buf_text(&wanted)));
}

TEST(json_is_lenient_only_on_request)
{
    const wf_value *value;
    assert_string_equal(round_trip(arena, "{a: ['b', 0x10,], /* c */ }"), "{\"a\":[\"b\",16]}");
    assert_fails(wf_json_parse(&value, arena, wf_span_of("{\n a: 1}"), 0, err), "line 2, column 2");
    assert_fails(wf_json_parse(&value, arena, wf_span_of("[,]"), 0, err), "expected a value");
    assert_fails(wf_json_parse(&value, arena, wf_span_of("1 2"), 0, err), "text after");
}

TEST(json_errors_name_what_people_type)
{
    static const char *const cases[][2] = {
        {"[1,]", "a trailing comma is not allowed at line 1, column 3"},
        {"{\"a\": 1,\n}", "a trailing comma is not allowed at line 1, column 8"},
        {"// times\n{}", "a comment is not allowed at line 1, column 1"},
        {"{\n  /* a */ \"a\": 1}", "a comment is not allowed at line 2, column 3"},
        {"{\"a\": 1 # slow\n}", "a comment is not allowed at line 1, column 9"},
        {"{} // end", "a comment is not allowed at line 1, column 4"},
        {"{'a': 1}", "single quotes must be double quotes at line 1, column 2"},
        {"[\u201ca\u201d]", "curly quotes must be straight double quotes at line 1, column 2"},
        {"{\"a\"\u00a0: 1}", "a no-break space must be a plain space at line 1, column 5"},
        {"[12\u00a0]", "a no-break space must be a plain space at line 1, column 4"},
        {"```json\n{}\n```", "a Markdown fence is not allowed at line 1, column 1"},
        {"[NaN]", "NaN is not allowed at line 1, column 2"},
        {"[True]", "'True' must be 'true' at line 1, column 2"},
        {"{a: 1}", "expected a key in double quotes at line 1, column 2"},
    };
    const wf_value *value;
    for (size_t i = 0; i < WF_COUNT(cases); i++)
        assert_fails(wf_json_parse(&value, arena, wf_span_of(cases[i][0]), 0, err), cases[i][1]);
    assert_ok(wf_json_parse(&value, arena, wf_span_of("[\"// it's #1,]\"]"), 0, err));
    assert_string_equal(wf_value_text(wf_value_at(value, 0)), "// it's #1,]");
}

TEST(json_depth_is_limited_to_100)
{
    char text[202];
    const wf_value *value;
    memset(text, '[', 101);
    memset(text + 101, ']', 101);
    assert_ok(wf_json_parse(&value, arena, (wf_span){text + 1, 200}, 0, err));
    assert_fails(wf_json_parse(&value, arena, (wf_span){text, 202}, 0, err), "100 levels");
}

TEST(large_objects_ignore_case_like_small_ones)
{
    wf_value *object = wf_object(arena), *map = wf_map(arena);
    for (int i = 0; i < 1000; i++) {
        wf_set_number(arena, object, wf_format(arena, "cl\xc3\xa9-%d", i), i);
        wf_set_number(arena, map, wf_format(arena, "key%d", i), i);
        assert_int_equal(wf_number_at(object, wf_format(arena, "CL\xc3\x89-%d", i / 2)), i / 2);
    }
    assert_int_equal(wf_number_at(wf_object_clone(arena, map), "key999"), 999);
    assert_null(wf_find(map, "KEY999"));
}

TEST(text_is_decoded_from_utf16_and_marks)
{
    static const wf_span files[] = {{"\xef\xbb\xbf"
                                     "a\xc3\xa9",
                                     6},
                                    {"\xff\xfe"
                                     "a\0\xe9\0",
                                     6},
                                    {"\xfe\xff\0a\0\xe9", 6},
                                    {"a\0\xe9\0", 4}};
    for (size_t i = 0; i < WF_COUNT(files); i++) {
        WF_AUTO_BUF wf_buf text = {0};
        wf_buf_add(&text, files[i].ptr, files[i].len);
        assert_ok(wf_decode_text(&text, err));
        assert_string_equal(text.ptr, "a\xc3\xa9");
    }
}

TEST(paths_resolve_as_text)
{
    assert_string_equal(wf_path_resolve(arena, "/a/b", "../c//./d/"), "/a/c/d");
    assert_string_equal(wf_path_resolve(arena, "/a", "../../.."), "/");
    assert_null(wf_path_within("/a/b", "/a/bc"));
    assert_string_equal(wf_path_relative(arena, "/a/b/c", "/a/d"), "../../d");
}

static unsigned match(wf_arena *arena, const char *text, const char *path)
{
    wf_pattern pattern;
    assert_true(wf_pattern_compile(&pattern, arena, wf_span_of(text)));
    return wf_pattern_match(&pattern, path);
}

TEST(patterns_match_across_folders_only_with_two_stars)
{
    assert_true(match(arena, "**/*.c", "x.c") & WF_MATCH_PATH);
    assert_true(match(arena, "a/**/b/**/c", "a/b/x/b/.y/c") & WF_MATCH_PATH);
    assert_int_equal(match(arena, "*.c", "a/x.c"), 0);
    assert_int_equal(match(arena, "a/*", "a"), WF_MATCH_BELOW);
    assert_int_equal(match(arena, "a/*", "a/b/c"), WF_MATCH_ABOVE);
    assert_true(wf_name_matches("part-{a,b{1,2}}", "part-b2"));
    assert_false(wf_name_matches("!part-*", "part-a"));
}

#include "unit.h"

#include "api/api.h"
#include "options/value_file.h"

TEST(value_files_are_read_as_people_write_them)
{
    const char *text =
        "# a comment\r\n\r\n  export A = one two  # why\r\nB=\"line\\nnext \\\"q\\\" $HOME\" # c\n"
        "C='it\\n #1'\nD: a=b#c\nE=\nF\nexport=x\nKEY=\"first\r\nsecond\"\r\nG=#1\nH=last";
    wf_value *values = wf_map(arena);
    assert_ok(wf_parse_value_file(values, arena, ".env", wf_span_of(text), err));
    assert_string_equal(
        wf_json_text(arena, values, 0),
        "{\"A\":\"one two\",\"B\":\"line\\nnext \\\"q\\\" $HOME\",\"C\":\"it\\\\n #1\",\"D\":\"a=b#c\","
        "\"E\":\"\",\"F\":null,\"export\":\"x\",\"KEY\":\"first\\nsecond\",\"G\":\"#1\",\"H\":\"last\"}");
}

TEST(a_bad_value_file_is_refused_by_line_without_its_values)
{
    static const char *const cases[][2] = {{"A=1\nB=\"hush\nhush", ".env:2: a quote is not closed"},
                                           {"A='x\ny'\nhush hush", ".env:3: expected NAME=VALUE"},
                                           {"A='x'hush", ".env:1: there is text after"}};
    for (size_t i = 0; i < WF_COUNT(cases); i++) {
        assert_fails(wf_parse_value_file(wf_map(arena), arena, ".env", wf_span_of(cases[i][0]), err),
                     cases[i][1]);
        assert_null(strstr(err->message, "hush"));
    }
}

TEST(sizes_take_decimal_and_binary_units)
{
    uint64_t size = 0;
    assert_true(wf_parse_size("1.5 GB", &size) && size == 1500000000);
    assert_true(wf_parse_size("2MiB", &size) && size == 2 << 20);
    assert_true(wf_parse_size("700", &size) && size == 700);
    assert_false(wf_parse_size("5 apples", &size) || wf_parse_size("G", &size));
}

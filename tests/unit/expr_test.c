#include "unit.h"

#include "expr/template.h"

#define CONTEXTS                                                                                             \
    "{env: {N: '3'}, needs: {a: {result: 'success'}, b: {result: 'failure'}}, list: [{x: 1}, {y: 2}, {x: 3}]}"

static int evaluate(const char **json, wf_arena *arena, const char *text, wf_error *err)
{
    const wf_value *contexts = unit_json(arena, CONTEXTS), *compiled, *value;
    WF_TRY(wf_condition_compile(&compiled, arena, wf_string(arena, text),
                                &(wf_expr_names){"status", contexts}, err));
    WF_TRY(wf_expand(&value, arena, compiled, &(wf_scope){contexts, .success = true}, err));
    *json = wf_json_text(arena, value, WF_JSON_GITHUB);
    return WF_OK;
}

TEST(expressions_give_githubs_values)
{
    static const char *const cases[][2] = {
        {"env.n == 3 && 'yes' || 'no'", "\"yes\""},
        {"1 < 2 == true", "true"},
        {"!env.missing.deeper", "true"},
        {"'abc' < 'ABD' && null == '' && '0x1F' == 31", "true"},
        {"list == list && list != fromJSON('[]')", "true"},
        {"list.*.x", "[1,3]"},
        {"list['1'].y", "2"},
        {"contains(needs.*.result, 'FAILURE')", "true"},
        {"startsWith(123, 12) && endsWith('\xc3\x84rger', 'GER') && contains('\xc3\x84', '\xc3\xa4')",
         "true"},
        {"join(list.*.x, ' + ')", "\"1 + 3\""},
        {"format('{{{0}}} {1} {0}', 1e21, 0.00001)", "\"{1E+21} 1E-05 1E+21\""},
        {"format('{0}', 'used', fromJSON('never read'))", "\"used\""},
        {"case(false, 1, true, 2, 3)", "2"},
        {"toJSON(list[0])", "\"{\\n  \\\"x\\\": 1\\n}\""},
        {"success('a') && failure('a', 'b') && !success('a', 'b')", "true"},
        {"a ${{ '}}' }} ${{ env.N }}", "\"a }} 3\""},
    };
    for (size_t i = 0; i < WF_COUNT(cases); i++) {
        const char *json = "";
        assert_ok(evaluate(&json, arena, cases[i][0], err));
        assert_string_equal(json, cases[i][1]);
    }
}

TEST(expression_errors_name_the_column)
{
    static const char *const cases[][2] = {
        {"1 == \"a\"", "single quotes) at column 6"},
        {"'\xc3\xa9' = 1", "unexpected '=' at column 5"},
        {"true && evn.N", "unknown name 'evn'"},
        {"1 && fromJSN('1')", "(did you mean 'fromJSON'?) at column 6"},
        {"join()", "too few arguments"},
        {"(1", "ends too early at column 3"},
        {"'open", "not closed"},
        {"hashFiles('x')", "only in a step"},
        {"true && fromJSON('{')", "of the JSON at column 9"},
        {"format('{1}', 0)", "no argument for {1}"},
        {"${{ 1", "not closed with '}}'"},
    };
    for (size_t i = 0; i < WF_COUNT(cases); i++) {
        const char *json;
        assert_fails(evaluate(&json, arena, cases[i][0], err), cases[i][1]);
    }
}

static const char *nested(wf_arena *arena, const char *open, const char *close, int depth)
{
    const char *text = "'x'";
    while (depth--)
        text = wf_format(arena, "%s%s%s", open, text, close);
    return text;
}

TEST(expressions_are_bounded_in_depth_and_size)
{
    const char *json;
    assert_ok(evaluate(&json, arena, nested(arena, "!", "", 49), err));
    assert_fails(evaluate(&json, arena, nested(arena, "!", "", 50), err), "limit of 50");
    assert_fails(evaluate(&json, arena, nested(arena, "(", ")", 2000), err), "limit of 50");
    assert_fails(evaluate(&json, arena, nested(arena, "format('{0}{0}', ", ")", 40), err), "16 MiB");
}

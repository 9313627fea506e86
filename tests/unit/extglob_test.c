#include "unit.h"

#include "base/pattern.h"

TEST(groups_in_name_patterns_mean_what_they_do_in_bash)
{
    static const char *const cases[][3] = {/* a pattern, a name that it matches and one that it does not */
                                           {"log-@(x86|arm)", "log-arm", "log-x86arm"},
                                           {"a?(.gz)", "a", "a.gz.gz"},
                                           {"a*(.gz|.xz)", "a.gz.xz", "a.g"},
                                           {"v+([0-9])", "v12", "v"},
                                           {"a-!(b*|c)", "a-cc", "a-b1"},
                                           {"@(a|+(b|c)d)e", "bcde", "de"},
                                           {"@([|)]|\\))x", "|x", "\\x"},
                                           {"+([[:digit:])])", "1)", "1]"},
                                           {"@(a|b", "@(a|b", "a"},
                                           {"test (3.?)", "test (3.9)", "test 3.9"},
                                           {"{a,b}@(1|2)", "b2", "ab"}};
    for (size_t i = 0; i < WF_COUNT(cases); i++)
        if (!wf_name_matches(cases[i][0], cases[i][1]) || wf_name_matches(cases[i][0], cases[i][2]))
            fail_msg("%s", cases[i][0]);
}

TEST(nested_groups_do_not_take_exponential_time)
{
    const char *name = wf_format(arena, "%0200d", 0);
    assert_false(wf_name_matches("*(*(*(*(*(?|0)))))x", name));
    assert_true(wf_name_matches("+(!(!(*(0|00))))", name));
}

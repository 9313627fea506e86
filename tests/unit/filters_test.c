#include "unit.h"

#include "model/filter_pattern.h"
#include "model/filters.h"

#include <regex.h>

static const wf_value *words(wf_arena *arena, const char *text)
{
    wf_value *list = wf_array(arena);
    for (wf_span rest = wf_span_of(text), word; *text && wf_split(&rest, ' ', &word);)
        wf_push(arena, list, wf_string_copy(arena, word));
    return list;
}

static const wf_value *given_files(void *files)
{
    return files;
}

/* Filters an event that changes `files`. `settings` is the JSON under the event's name. */
static const char *filter(wf_arena *arena, const char *settings, wf_filter_input input, const wf_value *files)
{
    input.changed_files = given_files;
    input.user = (void *)files;
    const char *triggers = wf_format(arena, "{\"%s\": %s}", input.event, settings);
    const char *reason = wf_filters_reason(arena, unit_json(arena, triggers), &input);
    return reason ? reason : "starts";
}

/* Checks that a name passes or fails a list of patterns as a branch, a tag and a path, and the other way
 * round in their -ignore forms. */
static void check_name(wf_arena *arena, const char *patterns, const char *name, bool is_selected)
{
    static const char *const keys[] = {"branches",        "tags",        "paths",
                                       "branches-ignore", "tags-ignore", "paths-ignore"};
    for (size_t i = 0; i < WF_COUNT(keys); i++) {
        wf_value *triggers = wf_object(arena), *settings = wf_object(arena);
        wf_set(arena, settings, keys[i], words(arena, patterns));
        wf_set(arena, triggers, "push", settings);
        wf_filter_input input = {
            .event = "push", .changed_files = given_files, .user = (void *)words(arena, name)};
        *(keys[i][0] == 't' ? &input.tag : &input.branch) = name;
        bool starts = !wf_filters_reason(arena, triggers, &input);
        if (starts != (is_selected != wf_ends_with(keys[i], "-ignore")))
            fail_msg("%s: %s with %s", keys[i], patterns, name);
    }
}

TEST(filter_patterns_agree_with_githubs_manual)
{
    static const char *const cases[][3] = {
        /* patterns, names that they select, names that they do not. First the manual's table of refs, */
        {"feature/*", "feature/my-branch feature/your-branch", "feature/a/b feature"},
        {"feature/**", "feature/beta-a/my-branch feature/your-branch feature/mona/the/octocat", "features/a"},
        {"main releases/mona-the-octocat", "main releases/mona-the-octocat", "Main mainline a/main"},
        {"*", "main releases README.md server.rb .hidden", "a/b"},
        {"**", "all/the/branches every/tag all/the/files.md .github/a", ""},
        {"*feature", "mona-feature feature ver-10-feature", "a/feature features"},
        {"v2*", "v2 v2.0 v2.9", "v1.2 v2/a"},
        {"v[12].[0-9]+.[0-9]+", "v1.10.1 v2.0.0", "v3.0.0 v1..1 v1x0x0 v1.0.0-rc"},
        /* its table of paths, */
        {"*.jsx?", "page.js page.jsx", "page.jsxx page.json"},
        {"*.js", "app.js index.js", "js/index.js"},
        {"**.js", "index.js js/index.js src/js/app.js", "a.json"},
        {"docs/*", "docs/README.md docs/file.txt", "docs/a/b a/docs/b"},
        {"docs/**", "docs/README.md docs/mona/octocat.txt", "docs a/docs/b"},
        {"docs/**/*.md", "docs/README.md docs/mona/hello-world.md docs/a/markdown/file.md",
         "docs.md docs/a.txt"},
        {"**/docs/**", "docs/hello.md dir/docs/my-file.txt space/docs/plan/space.doc", "mydocs/a a/docs"},
        {"**/README.md", "README.md js/README.md", "aREADME.md js/aREADME.md"},
        {"**/*src/**", "a/src/app.js my-src/code/js/app.js", "srcs/a"},
        {"**/*-post.md", "my-post.md path/their-post.md", "post.md"},
        {"**/migrate-*.sql", "migrate-10909.sql db/migrate-v1.0.sql db/sept/migrate-v1.sql",
         "migrate-a/b.sql"},
        {"*.md !README.md", "hello.md", "README.md docs/hello.md"},
        {"*.md !README.md README*", "hello.md README.md README.doc", "hello.doc"},
        /* and the examples in its text. */
        {"Octo*", "Octocat Octo", "octocat"},
        {"[CB]at", "Cat Bat", "cat CBat at"},
        {"[1-2]00", "100 200", "300"},
        {"[0-9a-z]", "0 9 a z", "A -"},
        {"release/v[0-9].[0-9]", "release/v1.2", "release/v10.2"},
        {"main mona/octocat releases/**", "main mona/octocat releases/10", "mona"},
        {"mona/octocat releases/**-alpha", "mona/octocat releases/beta/3-alpha", "releases/10"},
        {"v2 v1.*", "v2 v1.9 v1.9.1", "v2.0 v10"},
        {"releases/** !releases/**-alpha", "releases/10 releases/beta/mona",
         "releases/10-alpha releases/beta/3-alpha"},
        {"sub-project/** !sub-project/docs/**", "sub-project/index.js sub-project/src/index.js",
         "sub-project/docs/readme.md"},
        /* What it only implies. */
        {"a!b \\!c c\\+\\+/* \\[id\\].js x\\*", "a!b !c c++/a [id].js x*", "c/a i.js xy"},
        {"a\\b {a,b} (c|d)", "a\\b {a,b} (c|d)", "ab a c"},
        {"né?e ü+ [äö]", "ne née üü ö", "néée u"},
        {"!a", "", "a b"},
    };
    for (size_t i = 0; i < WF_COUNT(cases); i++)
        for (int column = 1; column <= 2; column++) {
            const wf_value *names = words(arena, cases[i][column]);
            WF_EACH(name, names)
                check_name(arena, cases[i][0], wf_value_text(name->value), column == 1);
        }
}

TEST(filter_patterns_match_as_regular_expressions_do)
{
    static const char *const parts[][2] = {{"a", "a"},       {"b", "b"},          {"/", "/"},
                                           {".", "\\."},     {"a?", "a?"},        {"b+", "b+"},
                                           {"[ab]", "[ab]"}, {"[a-b]+", "[ab]+"}, {"*a", "[^/]*a"},
                                           {"*/", "[^/]*/"}, {"**b", ".*b"},      {"/**/", "/(.*/)?"}};
    size_t matches = 0;
    for (int round = 0; round < 1000; round++) {
        const char *text = "", *expression = "";
        for (size_t count = 1 + unit_random(4); count--;) {
            const char *const *part = parts[unit_random(WF_COUNT(parts))];
            text = wf_format(arena, "%s%s", text, part[0]);
            expression = wf_format(arena, "%s%s", expression, part[1]);
        }
        wf_filter_pattern pattern;
        regex_t regex;
        assert_ok(wf_filter_pattern_compile(&pattern, arena, text, err));
        assert_int_equal(regcomp(&regex, wf_format(arena, "^%s$", expression), REG_EXTENDED | REG_NOSUB), 0);
        for (int tries = 0; tries < 50; tries++) {
            char name[8] = {0};
            for (size_t length = unit_random(sizeof name); length--;)
                name[length] = "aabb//."[unit_random(7)];
            bool expected = regexec(&regex, name, 0, NULL, 0) == 0;
            if (wf_filter_pattern_matches(&pattern, wf_span_of(name)) != expected)
                fail_msg("%s with %s", text, name);
            matches += expected;
        }
        regfree(&regex);
    }
    assert_true(matches > 500);
}

TEST(filter_patterns_do_not_take_exponential_time)
{
    const char *text = "";
    for (int i = 0; i < 100; i++)
        text = wf_format(arena, "%s**0+0?", text);
    wf_filter_pattern pattern;
    assert_ok(wf_filter_pattern_compile(&pattern, arena, wf_format(arena, "%s[x]", text), err));
    assert_false(wf_filter_pattern_matches(&pattern, wf_span_of(wf_format(arena, "%01000d", 0))));
}

TEST(filter_patterns_that_github_refuses_are_errors)
{
    static const char *const cases[][2] = {
        {"+a", "must follow"}, {"!?", "must follow"},  {"c++", "must follow"},
        {"*?", "must follow"}, {"[0-9", "no ']'"},     {"[]", "empty"},
        {"[0-]", "no end"},    {"[9-0]", "backwards"}, {"!", "empty"}};
    wf_filter_pattern pattern;
    for (size_t i = 0; i < WF_COUNT(cases); i++)
        assert_fails(wf_filter_pattern_compile(&pattern, arena, cases[i][0], err), cases[i][1]);
}

TEST(filters_say_which_of_them_leaves_a_workflow_out)
{
    const wf_filter_input topic = {.event = "push", .branch = "topic"}, tag = {.event = "push", .tag = "v1"};
    const wf_filter_input closed = {.event = "pull_request", .branch = "main", .action = "closed"};
    const wf_filter_input reopened = {.event = "pull_request_target", .branch = "main", .action = "reopened"};
    const struct {
        const char *settings;
        wf_filter_input input;
        const char *files, *reason;
    } cases[] = {
        {"null", topic, "", "starts"},
        {"{\"branches\": [\"main\", \"release/**\"]}", topic, "a",
         "branches: 'topic' matches none of main, release/**"},
        {"{\"branches-ignore\": \"top*\"}", topic, "a", "branches-ignore: 'topic' is excluded by top*"},
        {"{\"branches\": [\"**\", \"!topic\"]}", topic, "a", "branches: 'topic' is excluded by !topic"},
        {"{\"branches\": \"**\"}", tag, "a", "branches: it runs only for branches, and 'v1' is a tag"},
        {"{\"tags-ignore\": \"x\"}", topic, "a",
         "tags-ignore: it runs only for tags, and 'topic' is a branch"},
        {"{\"branches\": \"main\", \"tags\": \"v*\"}", tag, "a", "starts"},
        {"{\"branches\": \"[a\"}", topic, "a", "starts"},
        {"{\"paths\": \"src/**\"}", tag, "a", "starts"},
        {"{\"paths\": \"src/**\"}", topic, NULL, "starts"},
        {"{\"paths\": \"src/**\"}", topic, "a src/b", "starts"},
        {"{\"paths\": \"src/**\"}", topic, "a b", "paths: none of the 2 changed files matches src/**"},
        {"{\"paths\": \"src/**\", \"branches\": \"topic\"}", topic, "a", "paths: 'a' does not match src/**"},
        {"{\"paths-ignore\": \"*.md\"}", topic, "a.md b", "starts"},
        {"{\"paths-ignore\": \"*.md\"}", topic, "a.md b.md",
         "paths-ignore: each of the 2 changed files matches *.md"},
        {"{\"paths-ignore\": \"*.md\"}", topic, "", "paths-ignore: no file has changed"},
        {"null", reopened, "a", "starts"},
        {"null", closed, "a",
         "types: 'closed' is not among the default ones, opened, synchronize and reopened"},
        {"{\"types\": \"closed\"}", closed, "a", "starts"},
        {"{\"types\": [\"closed\", \"labeled\"]}", reopened, "a",
         "types: 'reopened' is not among closed, labeled"},
        {"null", {.event = "issues", .action = "closed"}, NULL, "starts"},
    };
    for (size_t i = 0; i < WF_COUNT(cases); i++) {
        const wf_value *files = cases[i].files ? words(arena, cases[i].files) : NULL;
        assert_string_equal(filter(arena, cases[i].settings, cases[i].input, files), cases[i].reason);
    }
    assert_null(wf_filters_reason(arena, NULL, &topic));
    assert_string_equal(wf_filters_reason(arena, unit_json(arena, "{\"release\": null}"), &topic),
                        "on: it does not list push");
}

TEST(filters_see_only_as_many_files_as_github_does)
{
    wf_value *files = wf_array(arena);
    for (int i = 1; i <= 3001; i++)
        wf_push(arena, files, wf_string(arena, wf_format(arena, "%04d", i)));
    const wf_filter_input push = {.event = "push", .branch = "main"};
    assert_string_equal(filter(arena, "{\"paths\": \"3000\"}", push, files), "starts");
    assert_non_null(strstr(filter(arena, "{\"paths\": \"3001\"}", push, files), "the first 3000"));
}

TEST(filters_obey_a_commit_message_that_skips)
{
    const wf_value *skipping = unit_json(
        arena,
        "[\"A [skip ci]\", \"[ci skip] A\", \"A\\n\\n[no ci]\", \"[skip actions]\", \"[actions skip]\","
        " \"A\\n\\n\\nskip-checks:true\", \"A\\n\\nB\\n\\n\\nAcked-by: C\\nskip-checks: true\"]");
    const wf_value *starting =
        unit_json(arena, "[\"skip ci\", \"[skip tests]\", \"A\\n\\nskip-checks: true\","
                         " \"A\\n\\n\\nskip-checks: true\\nAcked-by: C\", \"\"]");
    WF_EACH(message, skipping) {
        wf_filter_input input = {.event = "pull_request", .message = wf_value_text(message->value)};
        assert_non_null(strstr(filter(arena, "null", input, NULL), "the last commit's message has"));
        input.event = "pull_request_target";
        assert_string_equal(filter(arena, "null", input, NULL), "starts");
    }
    WF_EACH(message, starting) {
        wf_filter_input input = {.event = "push", .message = wf_value_text(message->value)};
        assert_string_equal(filter(arena, "null", input, NULL), "starts");
    }
}

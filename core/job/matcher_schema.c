/* Checks a problem matcher by the rules of GitHub's runner, and compiles its patterns. */
#include "job/matchers.h"

#include <math.h>

static const char *const field_names[WF_PROBLEM_FIELDS] = {
    [WF_PROBLEM_FILE] = "file",         [WF_PROBLEM_LINE] = "line", [WF_PROBLEM_COLUMN] = "column",
    [WF_PROBLEM_SEVERITY] = "severity", [WF_PROBLEM_CODE] = "code", [WF_PROBLEM_MESSAGE] = "message",
    [WF_PROBLEM_FROM_PATH] = "fromPath"};

/* Reads the number of the group that gives a field, or -1. As on GitHub, the number may be in a string. */
static int read_group(int *out, const wf_value *document, const char *name, size_t groups, wf_error *err)
{
    const wf_value *written = wf_value_get(document, name);
    double number = wf_value_number(written);
    *out = -1;
    if (wf_kind_of(written) == WF_NULL)
        return WF_OK;
    bool is_number = written->kind == WF_NUMBER || wf_parse_decimal(wf_value_span(written), &number);
    if (!is_number || number != trunc(number) || number < 0 || number >= (double)groups)
        return wf_fail(err, WF_EINVAL, "'%s' must be the number of a group, from 0 to %zu", name, groups - 1);
    *out = (int)number;
    return WF_OK;
}

/* Compiles a pattern. `is_given` tells which fields the patterns so far give. */
static int compile_pattern(wf_matcher_pattern *pattern, bool is_given[WF_PROBLEM_FIELDS],
                           const wf_value *document, bool may_loop, wf_error *err)
{
    const wf_value *loop = wf_value_get(document, "loop");
    pattern->loops = wf_flag_at(document, "loop") && !wf_equal_folded(wf_value_text(loop), "false");
    if (wf_regex_new(&pattern->regex, wf_text_at(document, "regexp"), WF_REGEX_DOTNET, err) < 0)
        return wf_wrap(err, "'regexp'");
    for (size_t field = 0; field < WF_PROBLEM_FIELDS; field++) {
        WF_TRY(read_group(&pattern->groups[field], document, field_names[field],
                          wf_regex_groups(pattern->regex), err));
        if (pattern->groups[field] < 0)
            continue;
        if (is_given[field])
            return wf_fail(err, WF_EINVAL, "an earlier pattern sets '%s' too", field_names[field]);
        is_given[field] = true;
    }
    if (pattern->loops && !may_loop)
        return wf_fail(err, WF_EINVAL, "only the last of several patterns may set 'loop'");
    if (pattern->loops && pattern->groups[WF_PROBLEM_MESSAGE] < 0)
        return wf_fail(err, WF_EINVAL, "a pattern with 'loop' must set 'message'");
    return WF_OK;
}

static int compile_patterns(wf_matcher *matcher, wf_arena *arena, const wf_value *list, wf_error *err)
{
    size_t count = wf_value_count(list);
    if (wf_kind_of(list) != WF_ARRAY || !count || count > WF_MAX_MATCHER_PATTERNS)
        return wf_fail(err, WF_EINVAL, "'pattern' must be a list of 1 to %d patterns",
                       WF_MAX_MATCHER_PATTERNS);
    matcher->patterns = WF_NEW_ARRAY(arena, wf_matcher_pattern, count);
    if (!matcher->patterns)
        return wf_fail_memory(err);
    matcher->pattern_count = count;
    bool is_given[WF_PROBLEM_FIELDS] = {0};
    for (size_t i = 0; i < count; i++) {
        if (compile_pattern(&matcher->patterns[i], is_given, wf_value_at(list, i), i && i == count - 1, err) <
            0)
            return wf_wrap(err, "pattern %zu", i + 1);
    }
    if (!is_given[WF_PROBLEM_MESSAGE])
        return wf_fail(err, WF_EINVAL, "no pattern sets 'message'");
    return WF_OK;
}

int wf_matcher_compile(wf_matcher *matcher, wf_arena *arena, const wf_value *document, wf_error *err)
{
    matcher->document = document;
    matcher->owner = wf_text_at(document, "owner");
    matcher->severity = wf_lower_ascii(arena, wf_span_of(wf_text_at(document, "severity")));
    matcher->from_path = wf_text_at(document, "fromPath");
    if (!*matcher->owner)
        return wf_fail(err, WF_EINVAL, "a matcher has no 'owner'");
    int status;
    if (*matcher->severity && !wf_word_in(matcher->severity, "error warning notice"))
        status = wf_fail(err, WF_EINVAL, "'severity' must be error, warning or notice, not '%s'",
                         matcher->severity);
    else
        status = compile_patterns(matcher, arena, wf_value_get(document, "pattern"), err);
    if (status < 0)
        return wf_wrap(err, "the matcher '%s'", matcher->owner);
    return WF_OK;
}

void wf_matcher_free(wf_matcher *matcher)
{
    for (size_t i = 0; i < matcher->pattern_count; i++)
        wf_regex_free(matcher->patterns[i].regex);
    matcher->pattern_count = 0;
}

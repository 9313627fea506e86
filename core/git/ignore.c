#include "git/ignore.h"

#include "base/path.h"
#include "base/pattern.h"

struct wf_ignore {
    const wf_ignore *older;
    size_t folder_length;
    wf_pattern pattern;
    bool negated, folders_only, anchored;
};

static wf_span without_trailing_blanks(wf_span line)
{
    if (line.len && line.ptr[line.len - 1] == '\r')
        line.len--;
    size_t end = 0;
    for (size_t i = 0; i < line.len; i++) {
        bool is_escape = line.ptr[i] == '\\' && i + 1 < line.len;
        if (is_escape)
            i++;
        if (is_escape || line.ptr[i] != ' ')
            end = i + 1;
    }
    return (wf_span){line.ptr, end};
}

/* Whether a pattern has "//" or an unclosed '['. In git it then matches nothing, while fnmatch would take it
 * literally. */
static bool is_malformed(const char *text)
{
    const char *bracket = strrchr(text, '[');
    return strstr(text, "//") ||
           (bracket && (bracket == text || bracket[-1] != '\\') && !strchr(bracket, ']'));
}

static bool parse_rule(wf_ignore *rule, wf_arena *arena, wf_span line)
{
    rule->negated = line.ptr[0] == '!';
    if (rule->negated)
        line = (wf_span){line.ptr + 1, line.len - 1};
    rule->folders_only = line.len && line.ptr[line.len - 1] == '/';
    if (rule->folders_only)
        line.len--;
    rule->anchored = memchr(line.ptr, '/', line.len) != NULL;
    const char *text = wf_strndup(arena, line.ptr, line.len);
    if (wf_ends_with(text, "/**")) /* what is inside, but not the folder itself */
        text = wf_format(arena, "%s/*", text);
    return *text && !is_malformed(text) && wf_pattern_compile(&rule->pattern, arena, wf_span_of(text));
}

const wf_ignore *wf_ignore_add(wf_arena *arena, const wf_ignore *older, const char *folder, wf_span text,
                               bool ignore_case)
{
    if (text.len >= 3 && memcmp(text.ptr, "\xef\xbb\xbf", 3) == 0)
        text = (wf_span){text.ptr + 3, text.len - 3};
    for (wf_span line; wf_split(&text, '\n', &line);) {
        line = without_trailing_blanks(line);
        if (!line.len || line.ptr[0] == '#')
            continue;
        wf_ignore *rule = WF_NEW(arena, wf_ignore);
        if (!rule || !parse_rule(rule, arena, line))
            continue;
        rule->older = older;
        rule->folder_length = strlen(folder);
        rule->pattern.ignore_case = ignore_case;
        older = rule;
    }
    return older;
}

bool wf_ignore_matches(const wf_ignore *rules, const char *path, bool is_folder, bool otherwise)
{
    const char *name = wf_path_name(path);
    for (const wf_ignore *rule = rules; rule; rule = rule->older) {
        if (rule->folders_only && !is_folder)
            continue;
        const char *subject = rule->anchored ? path + rule->folder_length : name;
        if (wf_pattern_match(&rule->pattern, subject) & WF_MATCH_PATH)
            return !rule->negated;
    }
    return otherwise;
}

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
    line.len -= line.len && line.ptr[line.len - 1] == '\r';
    size_t end = 0;
    for (size_t i = 0; i < line.len; i++) {
        bool escape = line.ptr[i] == '\\' && i + 1 < line.len;
        i += escape;
        end = escape || line.ptr[i] != ' ' ? i + 1 : end;
    }
    return (wf_span){line.ptr, end};
}

/* In git these match nothing, while fnmatch would take them literally. */
static bool is_malformed(const char *text)
{
    const char *bracket = strrchr(text, '[');
    return strstr(text, "//") ||
           (bracket && (bracket == text || bracket[-1] != '\\') && !strchr(bracket, ']'));
}

static bool parse_rule(wf_ignore *rule, wf_arena *arena, wf_span line)
{
    rule->negated = line.ptr[0] == '!';
    line = (wf_span){line.ptr + rule->negated, line.len - rule->negated};
    rule->folders_only = line.len && line.ptr[line.len - 1] == '/';
    line.len -= rule->folders_only;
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
        wf_ignore *rule = line.len && line.ptr[0] != '#' ? WF_NEW(arena, wf_ignore) : NULL;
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
    for (const wf_ignore *rule = rules; rule; rule = rule->older)
        if ((is_folder || !rule->folders_only) &&
            wf_pattern_match(&rule->pattern, rule->anchored ? path + rule->folder_length : name) &
                WF_MATCH_PATH)
            return !rule->negated;
    return otherwise;
}

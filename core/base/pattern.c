#include "base/pattern.h"

#include "base/extglob.h"

#include <fnmatch.h>
#include <limits.h>

/* Matching keeps a set of states in 64 bits. Bit i means that the pattern's first i names have matched. */
enum { MAX_NAMES = 62 };

bool wf_pattern_compile(wf_pattern *out, wf_arena *arena, wf_span text)
{
    size_t slashes = 0;
    for (size_t i = 0; i < text.len; i++)
        slashes += text.ptr[i] == '/';
    *out = (wf_pattern){.names = WF_NEW_ARRAY(arena, const char *, slashes + 1)};
    for (wf_span name; out->names && wf_split(&text, '/', &name);)
        if (name.len)
            out->names[out->count++] = wf_strndup(arena, name.ptr, name.len);
    return !arena->failed && out->count <= MAX_NAMES;
}

/* Adds the states that are reached when a `**` matches no name at all. */
static uint64_t skip_globstars(const wf_pattern *pattern, uint64_t states)
{
    for (size_t i = 0; i < pattern->count; i++)
        if (states >> i & 1 && wf_streq(pattern->names[i], "**"))
            states |= (uint64_t)2 << i;
    return states;
}

/* Returns the states that follow `states` after one more name of the path. */
static uint64_t advance(const wf_pattern *pattern, uint64_t states, const char *name)
{
    uint64_t next = 0;
    for (size_t i = 0; i < pattern->count; i++) {
        if (!(states >> i & 1))
            continue;
        if (wf_streq(pattern->names[i], "**"))
            next |= (uint64_t)1 << i;
        else if (fnmatch(pattern->names[i], name, pattern->ignore_case ? FNM_CASEFOLD : 0) == 0)
            next |= (uint64_t)2 << i;
    }
    return skip_globstars(pattern, next);
}

unsigned wf_pattern_match(const wf_pattern *pattern, const char *path)
{
    uint64_t whole = (uint64_t)1 << pattern->count;
    uint64_t states = skip_globstars(pattern, 1);
    unsigned match = 0;
    for (wf_span rest = wf_span_of(path), piece; states && wf_split(&rest, '/', &piece);) {
        char name[NAME_MAX + 1];
        size_t length = WF_MIN(piece.len, sizeof name - 1);
        memcpy(name, piece.ptr, length);
        name[length] = '\0';
        if (states & whole)
            match |= WF_MATCH_ABOVE;
        states = advance(pattern, states, name);
    }
    if (states & whole)
        match |= WF_MATCH_PATH;
    if (states & ~whole)
        match |= WF_MATCH_BELOW;
    return match;
}

bool wf_has_wildcard(wf_span name)
{
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        if (c == '\\')
            i++;
        else if (c == '*' || c == '?' || (c == '[' && memchr(name.ptr + i, ']', name.len - i)))
            return true;
    }
    return false;
}

/* Matches a name against each expansion of the pattern's `{a,b}`, the innermost braces first. `budget` bounds
 * the alternatives that are tried. */
static bool match_alternatives(const char *pattern, const char *name, int *budget)
{
    const char *close = strchr(pattern, '}');
    const char *open = NULL;
    if (close)
        open = memrchr(pattern, '{', (size_t)(close - pattern));
    if (!open || !memchr(open, ',', (size_t)(close - open)))
        return wf_extglob_matches(pattern, name);
    for (const char *from = open + 1; from <= close;) {
        if (--*budget <= 0)
            return false;
        size_t length = strcspn(from, ",}");
        WF_AUTO_BUF wf_buf one = {0};
        wf_buf_printf(&one, "%.*s%.*s%s", (int)(open - pattern), pattern, (int)length, from, close + 1);
        if (match_alternatives(wf_buf_text(&one), name, budget))
            return true;
        from += length + 1;
    }
    return false;
}

bool wf_name_matches(const char *pattern, const char *name)
{
    size_t negations = strspn(pattern, "!");
    int budget = 4096;
    bool matches = match_alternatives(pattern + negations, name, &budget);
    return negations % 2 ? !matches : matches;
}

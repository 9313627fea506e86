/* Matching keeps a set of positions in the name: those that the pattern so far can have reached. Each piece
 * of the pattern moves the set forward. Where a group can end from one position is found only once. */
#include "base/extglob.h"

#include <fnmatch.h>

enum { LONGEST_PATTERN = 1024 };

typedef struct extglob {
    wf_arena arena;
    const char *pattern;
    wf_span name;
    const bool ***ends; /* by a group's offset and a position: where one of its alternatives can end */
} extglob;

/* Returns the end of the escape or plain byte at `at`. */
static const char *skip_escaped(const char *at)
{
    return *at == '\\' && at[1] ? at + 2 : at + 1;
}

/* Returns the end of the escape, bracket expression or plain byte at `at`. */
static const char *skip_byte(const char *at)
{
    if (*at != '[')
        return skip_escaped(at);
    const char *c = at + 1;
    if (*c == '!' || *c == '^')
        c++;
    if (*c == ']') /* a member, since it stands first */
        c++;
    while (*c && *c != ']') {
        const char *class_end = NULL;
        if (wf_starts_with(c, "[:"))
            class_end = strstr(c + 2, ":]");
        c = class_end ? class_end + 2 : skip_escaped(c);
    }
    if (!*c) /* it is not closed, so the bracket is a plain byte */
        return at + 1;
    return c + 1;
}

/* Returns the `|` or `)` that ends the alternative at `at`, or the pattern's end. */
static const char *skip_alternative(const char *at)
{
    for (size_t depth = 0; *at && (depth || !strchr("|)", *at)); at = skip_byte(at)) {
        if (*at == '(')
            depth++;
        else if (*at == ')')
            depth--;
    }
    return at;
}

/* Returns the end of the group that starts at `at`, or NULL if none does. */
static const char *skip_group(const char *at)
{
    if (!strchr("?*+@!", at[0]) || at[1] != '(')
        return NULL;
    at++;
    while (*at && *at != ')')
        at = skip_alternative(at + 1);
    return *at ? at + 1 : NULL;
}

static bool *new_set(extglob *match)
{
    return WF_NEW_ARRAY(&match->arena, bool, match->name.len + 1);
}

static void add_all(const extglob *match, bool *into, const bool *from)
{
    for (size_t i = 0; from && i <= match->name.len; i++)
        into[i] |= from[i];
}

static void advance(extglob *match, bool *set, const char *at, const char *end);

/* Returns the positions at which one of a group's alternatives can end if it begins at `start`; NULL when out
 * of memory. */
static const bool *ends_from(extglob *match, const char *group, size_t start)
{
    const bool ***known = &match->ends[group - match->pattern];
    if (!*known)
        *known = WF_NEW_ARRAY(&match->arena, const bool *, match->name.len + 1);
    if (!*known)
        return NULL;
    if ((*known)[start])
        return (*known)[start];
    bool *ends = new_set(match);
    bool *set = new_set(match);
    for (const char *at = group + 1; ends && set && *at != ')'; at = skip_alternative(at + 1)) {
        memset(set, false, match->name.len + 1);
        set[start] = true;
        advance(match, set, at + 1, skip_alternative(at + 1));
        add_all(match, ends, set);
    }
    (*known)[start] = ends;
    return ends;
}

/* Moves the set past a group. */
static void pass_group(extglob *match, bool *set, const char *group)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    bool *next = WF_NEW_ARRAY(&scratch, bool, match->name.len + 1);
    bool repeats = strchr("*+", *group);
    bool negates = *group == '!';
    bool is_optional = strchr("?*", *group);
    for (size_t start = 0; next && start <= match->name.len; start++) {
        bool is_reached = set[start] || (repeats && next[start]);
        if (!is_reached)
            continue;
        const bool *ends = ends_from(match, group, start);
        for (size_t i = start; ends && i <= match->name.len; i++)
            next[i] |= ends[i] != negates;
    }
    if (!is_optional)
        memset(set, false, match->name.len + 1);
    add_all(match, set, next);
}

/* Moves the set past a piece that matches one byte. */
static void pass_byte(const extglob *match, bool *set, wf_span wanted)
{
    char pattern[LONGEST_PATTERN + 1];
    memcpy(pattern, wanted.ptr, wanted.len);
    pattern[wanted.len] = '\0';
    for (size_t i = match->name.len; i--;)
        set[i + 1] = set[i] && fnmatch(pattern, (char[]){match->name.ptr[i], '\0'}, 0) == 0;
    set[0] = false;
}

/* Moves the set past a `*`. */
static void pass_star(const extglob *match, bool *set)
{
    for (size_t i = 0; i < match->name.len; i++)
        set[i + 1] |= set[i];
}

/* Moves the set past the part of the pattern from `at` to `end`. */
static void advance(extglob *match, bool *set, const char *at, const char *end)
{
    while (at < end && memchr(set, true, match->name.len + 1)) {
        const char *group_end = skip_group(at);
        const char *next = group_end ? group_end : skip_byte(at);
        if (group_end)
            pass_group(match, set, at);
        else if (*at == '*')
            pass_star(match, set);
        else
            pass_byte(match, set, (wf_span){at, (size_t)(next - at)});
        at = next;
    }
}

bool wf_extglob_matches(const char *pattern, const char *name)
{
    size_t length = strlen(pattern);
    if (length > LONGEST_PATTERN || !strchr(pattern, '('))
        return fnmatch(pattern, name, 0) == 0;
    extglob match = {.pattern = pattern, .name = wf_span_of(name)};
    bool *set = new_set(&match);
    if (set)
        match.ends = WF_NEW_ARRAY(&match.arena, const bool **, length);
    if (set && match.ends) {
        set[0] = true;
        advance(&match, set, pattern, pattern + length);
    }
    bool matches = set && !match.arena.failed && set[match.name.len];
    wf_arena_free(&match.arena);
    return matches;
}

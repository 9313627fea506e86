/* A pattern moves a set of positions in the name forward. What a group does from one position is found once.
 */
#include "base/extglob.h"

#include <fnmatch.h>

enum { LONGEST_PATTERN = 1024 };

typedef struct matcher {
    wf_arena arena;
    const char *pattern;
    wf_span name;
    const bool ***ends; /* by a group's offset and a position: where one of its alternatives can end */
} matcher;

/* The end of the escape, bracket expression or plain byte at `at`. */
static const char *skip_byte(const char *at)
{
    if (*at != '[')
        return at + 1 + (*at == '\\' && at[1]);
    const char *c = at + 1 + (at[1] == '!' || at[1] == '^');
    for (c += *c == ']'; *c && *c != ']'; c++) {
        const char *class_end = wf_starts_with(c, "[:") ? strstr(c + 2, ":]") : NULL;
        c = class_end ? class_end + 1 : c + (*c == '\\' && c[1]);
    }
    return *c ? c + 1 : at + 1;
}

/* The `|` or `)` that ends the alternative at `at`, or the pattern's end. */
static const char *skip_alternative(const char *at)
{
    for (size_t depth = 0; *at && (depth || !strchr("|)", *at)); at = skip_byte(at))
        depth = depth + (*at == '(') - (*at == ')');
    return at;
}

/* NULL if no group starts at `at`. */
static const char *skip_group(const char *at)
{
    if (!strchr("?*+@!", *at++) || *at != '(')
        return NULL;
    while (*at && *at != ')')
        at = skip_alternative(at + 1);
    return *at ? at + 1 : NULL;
}

static bool *new_set(matcher *m)
{
    return WF_NEW_ARRAY(&m->arena, bool, m->name.len + 1);
}

static void add_all(const matcher *m, bool *into, const bool *from)
{
    for (size_t i = 0; from && i <= m->name.len; i++)
        into[i] |= from[i];
}

static void advance(matcher *m, bool *set, const char *at, const char *end);

/* NULL when out of memory. */
static const bool *ends_from(matcher *m, const char *group, size_t start)
{
    const bool ***known = &m->ends[group - m->pattern];
    if (!*known && !(*known = WF_NEW_ARRAY(&m->arena, const bool *, m->name.len + 1)))
        return NULL;
    if ((*known)[start])
        return (*known)[start];
    bool *ends = new_set(m), *set = new_set(m);
    for (const char *at = group + 1; ends && set && *at != ')'; at = skip_alternative(at + 1)) {
        memset(set, false, m->name.len + 1);
        set[start] = true;
        advance(m, set, at + 1, skip_alternative(at + 1));
        add_all(m, ends, set);
    }
    return (*known)[start] = ends;
}

static void pass_group(matcher *m, bool *set, const char *group)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    bool *next = WF_NEW_ARRAY(&scratch, bool, m->name.len + 1), repeats = strchr("*+", *group);
    for (size_t start = 0; next && start <= m->name.len; start++) {
        const bool *ends = set[start] || (repeats && next[start]) ? ends_from(m, group, start) : NULL;
        for (size_t i = start; ends && i <= m->name.len; i++)
            next[i] |= ends[i] != (*group == '!');
    }
    if (!strchr("?*", *group))
        memset(set, false, m->name.len + 1);
    add_all(m, set, next);
}

static void pass_byte(const matcher *m, bool *set, wf_span wanted)
{
    char pattern[LONGEST_PATTERN + 1];
    *(char *)mempcpy(pattern, wanted.ptr, wanted.len) = '\0';
    for (size_t i = m->name.len; i--;)
        set[i + 1] = set[i] && fnmatch(pattern, (char[]){m->name.ptr[i], '\0'}, 0) == 0;
    set[0] = false;
}

static void advance(matcher *m, bool *set, const char *at, const char *end)
{
    while (at < end && memchr(set, true, m->name.len + 1)) {
        const char *group_end = skip_group(at), *next = group_end ? group_end : skip_byte(at);
        if (group_end)
            pass_group(m, set, at);
        else if (*at != '*')
            pass_byte(m, set, (wf_span){at, (size_t)(next - at)});
        for (size_t i = 0; !group_end && *at == '*' && i < m->name.len; i++)
            set[i + 1] |= set[i];
        at = next;
    }
}

bool wf_extglob_matches(const char *pattern, const char *name)
{
    size_t length = strlen(pattern);
    if (length > LONGEST_PATTERN || !strchr(pattern, '('))
        return fnmatch(pattern, name, 0) == 0;
    matcher m = {.pattern = pattern, .name = wf_span_of(name)};
    bool *set = new_set(&m);
    if (set && (m.ends = WF_NEW_ARRAY(&m.arena, const bool **, length))) {
        set[0] = true;
        advance(&m, set, pattern, pattern + length);
    }
    bool matches = set && !m.arena.failed && set[m.name.len];
    wf_arena_free(&m.arena);
    return matches;
}

#include "base/glob.h"

#include <errno.h>

/* One line of the patterns. */
struct wf_glob_rule {
    const char *root; /* its names before the first wildcard, as an absolute path */
    wf_pattern rest;  /* its other names */
    bool exclude;
    bool folders_only;
};

static const char *unescape(wf_arena *arena, wf_span text)
{
    WF_AUTO_BUF wf_buf plain = {0};
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\\' && i + 1 < text.len)
            i++;
        wf_buf_putc(&plain, text.ptr[i]);
    }
    return wf_buf_keep(&plain, arena);
}

static int compile_rule(struct wf_glob_rule *rule, const wf_glob *glob, wf_arena *arena, wf_span line,
                        wf_error *err)
{
    while (line.len && line.ptr[0] == '!') {
        rule->exclude = !rule->exclude;
        line = wf_trim((wf_span){line.ptr + 1, line.len - 1});
    }
    if (!line.len)
        return wf_fail(err, WF_EINVAL, "a path pattern has nothing after its '!'");
    rule->folders_only = line.ptr[line.len - 1] == '/';
    rule->root = line.ptr[0] == '/' ? "/" : glob->base;

    wf_span rest = line;
    wf_span name;
    for (wf_span after = rest; wf_split(&after, '/', &name) && !wf_has_wildcard(name); rest = after) {
        bool home = name.ptr == line.ptr && wf_span_is(name, "~");
        if (home && !glob->home)
            return wf_fail(err, WF_EINVAL, "'%.*s' needs HOME, which is not set", (int)line.len, line.ptr);
        if (home)
            rule->root = wf_path_resolve(arena, rule->root, glob->home);
        else
            rule->root = wf_path_resolve(arena, rule->root, unescape(arena, name));
    }
    if (wf_pattern_compile(&rule->rest, arena, rest))
        return WF_OK;
    WF_TRY(wf_arena_check(arena, err));
    return wf_fail(err, WF_EINVAL, "the path pattern '%.*s' has too many parts", (int)line.len, line.ptr);
}

/* Returns whether the root of the rule at `index` is searched anyway, from the root of another rule. */
static bool is_covered(const wf_glob *glob, size_t index)
{
    for (size_t i = 0; i < glob->rule_count; i++) {
        const char *below = wf_path_within(glob->rules[i].root, glob->rules[index].root);
        if (!glob->rules[i].exclude && below && (*below || i < index))
            return true;
    }
    return false;
}

int wf_glob_compile(wf_glob *glob, wf_arena *arena, const char *patterns, wf_error *err)
{
    size_t lines = 1;
    for (const char *c = patterns; *c; c++)
        lines += *c == '\n';
    glob->rule_count = 0;
    glob->roots = wf_array(arena);
    glob->rules = WF_NEW_ARRAY(arena, struct wf_glob_rule, lines);
    if (!glob->rules)
        return wf_fail_memory(err);
    for (wf_span rest = wf_span_of(patterns), line; wf_split(&rest, '\n', &line);) {
        line = wf_trim(line);
        if (line.len && line.ptr[0] != '#')
            WF_TRY(compile_rule(&glob->rules[glob->rule_count++], glob, arena, line, err));
    }
    for (size_t i = 0; i < glob->rule_count; i++)
        if (!glob->rules[i].exclude && !is_covered(glob, i))
            wf_push(arena, glob->roots, wf_string(arena, glob->rules[i].root));
    return wf_arena_check(arena, err);
}

/* What the rules make of a path, before it is known whether that is a file or a folder. */
typedef struct verdict {
    bool as_file;   /* it matches if it is a file */
    bool as_folder; /* it matches if it is a folder */
    bool descend;   /* something below it may match */
} verdict;

/* Returns the WF_MATCH_ bits of one rule for an absolute path. */
static unsigned match_rule(const struct wf_glob_rule *rule, const char *path)
{
    const char *below = wf_path_within(rule->root, path);
    if (below)
        return wf_pattern_match(&rule->rest, below);
    return wf_path_within(path, rule->root) ? WF_MATCH_BELOW : 0;
}

/* Returns whether a rule that matches a folder also applies to what the folder holds. */
static bool applies_below(const wf_glob *glob, const struct wf_glob_rule *rule)
{
    return glob->depth == WF_GLOB_DESCENDANTS || (glob->depth == WF_GLOB_MATCHES && rule->exclude);
}

/* Applies all the rules to a path. The last rule that matches decides. */
static verdict apply_rules(const wf_glob *glob, const char *path)
{
    verdict result = {0};
    for (size_t i = 0; i < glob->rule_count; i++) {
        const struct wf_glob_rule *rule = &glob->rules[i];
        unsigned match = match_rule(rule, path);
        bool inherited = match & WF_MATCH_ABOVE && applies_below(glob, rule);
        if (match & WF_MATCH_PATH || inherited)
            result.as_folder = !rule->exclude;
        if ((match & WF_MATCH_PATH && !rule->folders_only) || inherited)
            result.as_file = !rule->exclude;
        if (match & WF_MATCH_BELOW && !rule->exclude)
            result.descend = true;
    }
    if (result.as_folder && glob->depth != WF_GLOB_MATCHES)
        result.descend = true;
    return result;
}

typedef struct glob_walk {
    const wf_glob *glob;
    wf_glob_visitor visit;
    void *user;
    size_t root; /* index into glob->roots */
    wf_error *err;
} glob_walk;

/* A path that the walk has reached, linked to the folders above it. */
typedef struct level {
    const struct level *up; /* NULL for a root */
    struct stat info;
    bool whole; /* all that it holds matches */
} level;

static bool is_loop(const level *here)
{
    for (const level *up = here->up; up; up = up->up)
        if (up->info.st_dev == here->info.st_dev && up->info.st_ino == here->info.st_ino)
            return true;
    return false;
}

static int walk_path(const glob_walk *walk, const char *path, const level *up);

static int walk_folder(const glob_walk *walk, const char *path, const level *here)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *names = NULL;
    {
        WF_AUTO_FD int fd = wf_fs_open(walk->glob->fs, path, O_RDONLY | O_DIRECTORY);
        if (fd < 0)
            return wf_fail_errno(walk->err, "list %s", path);
        WF_TRY(wf_list_folder(&names, &arena, fd, ".", walk->err));
    }
    WF_EACH(name, names)
        WF_TRY(walk_path(walk, wf_path_join(&arena, path, wf_value_text(name->value)), here));
    return wf_arena_check(&arena, walk->err);
}

/* Returns whether to follow a root that is a link. One that a pattern only passes through by name is
 * followed, whatever the options say. */
static bool follows_root(const wf_glob *glob, const char *path, verdict wanted)
{
    if (!wanted.as_folder)
        return true;
    if (!glob->follow_roots)
        return false;
    struct stat target;
    return wf_fs_stat(glob->fs, path, true, &target) == 0 || wf_is_resource_error(errno);
}

static int walk_path(const glob_walk *walk, const char *path, const level *up)
{
    const wf_glob *glob = walk->glob;
    WF_TRY(wf_stop_fail(glob->stop, walk->err));
    verdict wanted = {.as_file = true, .as_folder = true, .descend = true};
    if (!up || !up->whole)
        wanted = apply_rules(glob, path);
    if (!wanted.as_file && !wanted.as_folder && !wanted.descend)
        return WF_OK;
    if (glob->skip_hidden && wf_path_name(path)[0] == '.')
        return WF_OK;

    level here = {.up = up};
    bool follow = glob->follow_links || (!up && follows_root(glob, path, wanted));
    if (wf_fs_stat(glob->fs, path, follow, &here.info) < 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
            return WF_OK;
        return wf_fail_errno(walk->err, "read %s", path);
    }
    bool folder = S_ISDIR(here.info.st_mode);
    if (folder && is_loop(&here))
        return WF_OK;
    bool matches = folder ? wanted.as_folder : wanted.as_file;
    if (matches) {
        wf_glob_hit hit = {.path = path, .root = walk->root, .info = &here.info};
        WF_TRY(walk->visit(&hit, walk->user, walk->err));
    }
    if (!folder || !wanted.descend)
        return WF_OK;
    here.whole = wanted.as_folder && glob->depth == WF_GLOB_WHOLE;
    return walk_folder(walk, path, &here);
}

int wf_glob_walk(const wf_glob *glob, wf_glob_visitor visit, void *user, wf_error *err)
{
    glob_walk walk = {.glob = glob, .visit = visit, .user = user, .err = err};
    for (; walk.root < wf_value_count(glob->roots); walk.root++)
        WF_TRY(walk_path(&walk, wf_value_text(wf_value_at(glob->roots, walk.root)), NULL));
    return WF_OK;
}

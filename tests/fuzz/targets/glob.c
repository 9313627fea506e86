/* A search of a small tree finds what a naive one does, each path once. The first byte chooses the options.
 */
#include "tests/fuzz/fuzz.h"

#include "base/glob.h"

#include <fnmatch.h>
#include <unistd.h>

/* What the patterns take for the whole file system. A folder ends in a slash; `>` makes a link. */
static const char tree[] =
    "/ /a /h/ /h/a /w/ /w/.b/ /w/.b/a /w/*/ /w/*/[a] /w/a/ /w/a/a/ /w/a/a/b.c /w/a/b.c "
    "/w/a/up>.. /w/b.c /w/gone>none /w/link>a /w/{a,b}";

static int open_inside(const wf_fs *fs, const char *path, int flags, mode_t mode)
{
    (void)fs;
    WF_AUTO_ARENA wf_arena arena = {0};
    EXPECT(wf_streq(path, wf_path_resolve(&arena, "/", path)), "%s is not resolved", path);
    return open(fuzz_path(&arena, wf_format(&arena, "tree%s", path)), flags, mode);
}

static const wf_fs inside = {open_inside};

/* Gives path -> whether it is a folder. */
static const wf_value *make_tree(void)
{
    static wf_arena arena;
    wf_value *paths = wf_map(&arena);
    for (wf_span rest = wf_span_of(tree), item; wf_split(&rest, ' ', &item);) {
        wf_span name = fuzz_take_until(&item, ">");
        bool is_folder = name.ptr[name.len - 1] == '/';
        const char *path = wf_path_resolve(&arena, "/", wf_strndup(&arena, name.ptr, name.len));
        const char *real = fuzz_path(&arena, wf_format(&arena, "tree%s", path));
        EXPECT(0 == (is_folder  ? mkdir(real, 0700)
                     : item.len ? symlink(wf_strndup(&arena, item.ptr, item.len), real)
                                : close(creat(real, 0600))),
               "cannot make %s", real);
        wf_set(&arena, paths, path, wf_bool(is_folder));
    }
    return paths;
}

static wf_span take_name(wf_span *path)
{
    wf_span name = {"", 0};
    while (path->len && !name.len)
        name = fuzz_take_until(path, "/");
    return name;
}

static bool matches(wf_arena *arena, wf_span pattern, wf_span path)
{
    wf_span after = pattern, part = take_name(&after), below = path, name = take_name(&below);
    if (wf_span_is(part, "**"))
        return matches(arena, after, path) || (name.len && matches(arena, pattern, below));
    if (!part.len || !name.len)
        return part.len == name.len;
    return fnmatch(wf_strndup(arena, part.ptr, part.len), wf_strndup(arena, name.ptr, name.len), 0) == 0 &&
           matches(arena, after, below);
}

/* The last line that names the path, or a folder above it, decides. */
static bool is_wanted(wf_arena *arena, wf_span patterns, const char *path, bool is_folder, bool descendants)
{
    bool wanted = false;
    while (patterns.len) {
        wf_span line = wf_trim(fuzz_take_until(&patterns, "\n"));
        bool excludes = false;
        if (!line.len || line.ptr[0] == '#')
            continue;
        for (; line.ptr[0] == '!'; line = wf_trim((wf_span){line.ptr + 1, line.len - 1}))
            excludes = !excludes;
        const char *text = wf_strndup(arena, line.ptr, line.len);
        bool is_home = wf_streq(text, "~") || wf_starts_with(text, "~/");
        wf_span whole = wf_span_of(wf_format(arena, "%s/%s",
                                             is_home        ? "h"
                                             : *text == '/' ? ""
                                                            : "w",
                                             text + is_home));
        bool named = (is_folder || !wf_ends_with(text, "/")) && matches(arena, whole, wf_span_of(path));
        for (const char *up = path; (descendants || excludes) && !wf_streq(up, "/");)
            named |= matches(arena, whole, wf_span_of(up = wf_path_parent(arena, up)));
        wanted = named ? !excludes : wanted;
    }
    return wanted;
}

/* The naive search knows no `.` or `..`, follows no link, and is slow with many `**`. */
static bool suits_naive_search(wf_arena *arena, const wf_glob *glob, const char *patterns)
{
    int stars = 0;
    for (const char *c = patterns; *c; c++) {
        stars += *c == '*';
        if (*c == '\\' && strchr("./\n\r\t\v\f ", c[1]))
            return false;
        if (*c == '.' && (!c[1] || c[1] == '/' || wf_is_space(c[1])))
            return false;
    }
    WF_EACH(root, glob->roots) {
        const char *path = wf_format(arena, "%s/", root->value->text);
        if (strstr(path, "/link/") || strstr(path, "/up/") || strstr(path, "/gone/"))
            return false;
    }
    return stars < 10 && !glob->follow_links && !glob->skip_hidden && glob->depth != WF_GLOB_WHOLE;
}

typedef struct hits {
    wf_arena *arena;
    wf_value *paths;
} hits;

static int note_hit(const wf_glob_hit *hit, void *user, wf_error *err)
{
    (void)err;
    hits *found = user;
    EXPECT(!wf_find(found->paths, hit->path), "%s is found twice", hit->path);
    wf_set(found->arena, found->paths, wf_strdup(found->arena, hit->path), NULL);
    return WF_OK;
}

void fuzz_one(wf_arena *arena, wf_span input)
{
    static const wf_value *paths;
    paths = paths ? paths : make_tree();
    unsigned options = fuzz_take_byte(&input);
    const char *patterns = wf_strndup(arena, input.ptr, input.len);
    bool named = wf_name_matches(patterns, "build-x86_64-linux-gnu.tar");
    EXPECT(named != wf_name_matches(wf_format(arena, "!%s", patterns), "build-x86_64-linux-gnu.tar"),
           "'!' does not negate");

    wf_glob glob = {&inside, "/w", "/h", NULL, (options & 3) % 3, options & 4, options & 8, options & 128};
    hits found = {arena, wf_map(arena)};
    wf_error err = {0};
    if (!fuzz_accepted(wf_glob_compile(&glob, arena, patterns, &err), &err))
        return;
    EXPECT(wf_glob_walk(&glob, note_hit, &found, &err) == 0, "%s", err.message);
    const wf_value *compared = suits_naive_search(arena, &glob, patterns) ? paths : NULL;
    WF_EACH(path, compared) {
        bool wanted = is_wanted(arena, wf_span_of(patterns), path->key, wf_value_truthy(path->value),
                                glob.depth == WF_GLOB_DESCENDANTS);
        EXPECT(wanted == (wf_find(found.paths, path->key) != NULL), "%s is %s", path->key,
               wanted ? "not found" : "found");
    }
}

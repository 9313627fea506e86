#include "git/tracked.h"

#include "git/libgit2.h"
#include "git/repo_info.h"

#include <limits.h>
#include <unistd.h>

enum { MAX_LINKS = 40 }; /* the kernel's */

const wf_value *wf_git_untracked(wf_arena *arena, const char *root, const wf_value *paths)
{
    WF_GIT(git_repository, repository);
    WF_GIT(git_index, index);
    WF_GIT(git_object, head);
    wf_error none;
    if (!wf_value_count(paths) || wf_git_open(&repository, root, &none) < 0)
        return paths;
    /* libgit2 cannot read a split or sparse index, and a new repository has no HEAD. */
    bool has_index = git_repository_index(&index, repository) == 0;
    bool has_head = git_revparse_single(&head, repository, "HEAD^{tree}") == 0;
    wf_value *untracked = wf_array(arena);
    WF_EACH(path, paths) {
        WF_GIT(git_tree_entry, entry);
        const char *name = wf_value_text(path->value);
        if (has_index && git_index_find(NULL, index, name) == 0)
            continue;
        if (has_head && git_tree_entry_bypath(&entry, (git_tree *)head, name) == 0)
            continue;
        wf_push(arena, untracked, path->value);
    }
    return untracked;
}

/* Whether a link is tracked, or in no repository. It may be in a submodule, which has an index of its own. */
static bool came_with_source(wf_arena *arena, const char *link)
{
    const char *root = wf_git_find_root(arena, wf_path_parent(arena, link));
    if (!root)
        return true;
    wf_value *paths = wf_array(arena);
    wf_push(arena, paths, wf_string(arena, wf_path_within(root, link)));
    return !wf_value_count(wf_git_untracked(arena, root, paths));
}

static bool is_outside(wf_arena *arena, const char *root, const char *real)
{
    const char *inside = wf_path_within(root, real);
    if (!inside)
        return !wf_streq(real, "/dev/null");
    return strstr(wf_format(arena, "/%s/", inside), "/.git/") != NULL;
}

const char *wf_git_link_out(wf_arena *arena, const char *root, const char *path)
{
    const char *reached = "/";
    const char *tracked_link = NULL;
    int links = 0;
    /* This follows the path as the kernel does, one name at a time, to meet every link. */
    for (wf_span rest = wf_span_of(path), name; links < MAX_LINKS && wf_split(&rest, '/', &name);) {
        char target[PATH_MAX];
        const char *next = wf_path_resolve(arena, reached, wf_strndup(arena, name.ptr, name.len));
        ssize_t length = readlink(next, target, sizeof target);
        if (length <= 0) {
            reached = next;
            continue;
        }
        links++;
        if (!tracked_link && wf_path_within(root, next) && came_with_source(arena, next))
            tracked_link = next;
        if (*target == '/')
            reached = "/";
        rest = wf_span_of(wf_format(arena, "%.*s/%.*s", (int)length, target, (int)rest.len, rest.ptr));
    }
    if (tracked_link && is_outside(arena, root, reached))
        return tracked_link;
    return NULL;
}

#include "git/work_tree.h"

#include "base/folder_entries.h"
#include "git/ignore.h"
#include "git/scan.h"

#include <stdlib.h>
#include <unistd.h>

/* The user's repository, a submodule, or a plain folder. */
typedef struct work_root {
    struct work_root *next;
    const char *path;
    const wf_value *excluded;
    wf_index_file index;
    bool is_repository, ignore_case;
} work_root;

struct wf_work_folder {
    const work_root *root;
    const char *prefix; /* from that root: "" or a path that ends in '/' */
    const wf_ignore *rules;
    bool is_ignored; /* it was entered only for its tracked files */
};

struct wf_work_tree {
    wf_arena arena;
    work_root *roots;
};

typedef struct tree_walk {
    wf_work_tree *tree;
    const wf_work_tree_options *options;
    wf_error *err;
} tree_walk;

static int walk_root(const tree_walk *walk, const char *path, bool is_repository);
static int walk_folder(const tree_walk *walk, wf_work_folder found);

static bool holds_tracked(wf_arena *arena, const work_root *root, const char *path)
{
    return wf_index_below(root->index.entries, wf_span_of(wf_format(arena, "%s/", path))).count > 0;
}

static const git_index_entry *find_tracked(const work_root *root, const char *path)
{
    return wf_index_find(root->index.entries, path, 0);
}

wf_work_status wf_work_folder_status(const wf_work_folder *folder, const char *name, bool is_folder)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    const work_root *root = folder->root;
    const char *path = wf_format(&arena, "%s%s", folder->prefix, name);
    if (wf_find(root->excluded, wf_path_join(&arena, root->path, path)))
        return WF_WORK_IGNORED;
    if (find_tracked(root, path) || holds_tracked(&arena, root, path))
        return WF_WORK_TRACKED;
    if (folder->is_ignored || wf_ignore_matches(folder->rules, path, is_folder, false))
        return WF_WORK_IGNORED;
    return WF_WORK_UNTRACKED;
}

static int note_git_file(const tree_walk *walk, const char *folder, const char *name)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    return walk->options->on_git_file(walk->options->user, wf_path_resolve(&arena, folder, name), walk->err);
}

/* Puts the rules of the ignore file at `path` before the folder's. */
static void add_rules(const tree_walk *walk, wf_work_folder *folder, const char *path, int flags)
{
    WF_AUTO_BUF wf_buf text = {0};
    WF_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (fd >= 0 && wf_read_all(&text, fd, SIZE_MAX) == 0)
        folder->rules = wf_ignore_add(&walk->tree->arena, folder->rules, folder->prefix,
                                      (wf_span){wf_buf_text(&text), text.len}, folder->root->ignore_case);
}

static bool is_folder_entry(DIR *listing, const struct dirent *entry)
{
    struct stat info;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(listing), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode);
}

/* Lists the folders in a folder, but for .git. */
static const wf_value *inner_folders(wf_arena *arena, const char *path)
{
    wf_value *names = wf_array(arena);
    WF_AUTO_DIR DIR *listing = wf_open_dir(AT_FDCWD, path, 0);
    if (!listing) {
        wf_note_resource_error(arena);
        return names;
    }
    for (const struct dirent *entry; (entry = wf_next_entry(listing));) {
        const char *name = entry->d_name;
        if (is_folder_entry(listing, entry) && !wf_equal_folded(name, ".git"))
            wf_push(arena, names, wf_string_copy(arena, wf_span_of(name)));
    }
    return names;
}

static int walk_inner_folder(const tree_walk *walk, const wf_work_folder *outer, const char *name)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const work_root *root = outer->root;
    if (wf_work_folder_status(outer, name, true) == WF_WORK_IGNORED)
        return WF_OK;
    const char *inside = wf_format(&scratch, "%s%s", outer->prefix, name);
    const char *path = wf_path_join(&scratch, root->path, inside);
    const git_index_entry *tracked = find_tracked(root, inside);
    bool is_submodule = tracked && tracked->mode == GIT_FILEMODE_COMMIT;
    bool has_git = root->is_repository && wf_exists(wf_path_join(&scratch, path, ".git"));
    if (is_submodule && has_git)
        return walk_root(walk, path, true);
    /* A submodule that is not checked out, and a repository that is none, stay out until that changes. */
    if (is_submodule || (has_git && !holds_tracked(&scratch, root, inside)))
        return note_git_file(walk, path, ".git");
    wf_work_folder inner = *outer;
    inner.prefix = wf_format(&walk->tree->arena, "%s/", inside);
    inner.is_ignored = outer->is_ignored || wf_ignore_matches(outer->rules, inside, true, false);
    return walk_folder(walk, inner);
}

/* Walks a folder that has the rules of those around it. */
static int walk_folder(const tree_walk *walk, wf_work_folder found)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_work_folder *folder = WF_NEW(&walk->tree->arena, wf_work_folder);
    if (!folder)
        return wf_fail_memory(walk->err);
    *folder = found;
    const char *path = wf_path_join(&scratch, folder->root->path, folder->prefix);
    WF_TRY(walk->options->on_folder(walk->options->user, path, folder, walk->err));
    if (folder->root->is_repository && !folder->is_ignored)
        add_rules(walk, folder, wf_path_join(&scratch, path, ".gitignore"), O_NOFOLLOW);
    const wf_value *names = inner_folders(&scratch, path);
    WF_EACH(name, names)
        WF_TRY(walk_inner_folder(walk, folder, wf_value_text(name->value)));
    return wf_arena_check(&scratch, walk->err);
}

/* Notes the files that say what is tracked, which commit is checked out, and where the user's rules are. */
static int note_git_files(const tree_walk *walk, git_repository *repository)
{
    WF_GIT(git_reference, head);
    const char *common = git_repository_commondir(repository);
    WF_TRY(note_git_file(walk, git_repository_path(repository), "index"));
    WF_TRY(note_git_file(walk, git_repository_path(repository), "HEAD"));
    WF_TRY(note_git_file(walk, common, "config"));
    if (git_reference_lookup(&head, repository, "HEAD") < 0 || !git_reference_symbolic_target(head))
        return WF_OK;
    return note_git_file(walk, common, git_reference_symbolic_target(head));
}

/* Reads the index, and the rules that hold for the whole repository. */
static int read_repository(const tree_walk *walk, work_root *root, wf_work_folder *top,
                           git_repository *repository)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    wf_scan scan = {.options = &walk->options->snapshot, .root = root->path, .repository = repository};
    WF_TRY(note_git_files(walk, repository));
    wf_error unreadable;
    if (wf_scan_read_index(&root->index, &scratch, &scan, &unreadable) < 0)
        wf_index_file_free(&root->index);
    root->ignore_case = wf_git_flag(repository, "core.ignoreCase", false);
    const wf_value *files = wf_scan_rule_files(&scratch, &scan);
    WF_EACH(file, files) {
        WF_TRY(note_git_file(walk, "/", wf_value_text(file->value)));
        add_rules(walk, top, wf_value_text(file->value), 0);
    }
    return wf_arena_check(&scratch, walk->err);
}

static int walk_root(const tree_walk *walk, const char *path, bool is_repository)
{
    WF_GIT(git_repository, repository);
    wf_work_tree *tree = walk->tree;
    work_root *root = WF_NEW(&tree->arena, work_root);
    if (!root)
        return wf_fail_memory(walk->err);
    *root = (work_root){.next = tree->roots,
                        .path = wf_strdup(&tree->arena, path),
                        .excluded = walk->options->snapshot.excluded,
                        .is_repository = is_repository};
    tree->roots = root;
    wf_work_folder top = {.root = root, .prefix = ""};
    if (!is_repository)
        return walk_folder(walk, top);
    wf_error unusable;
    if (wf_git_open(&repository, path, &unusable) < 0) { /* git may be making it, or its config is broken */
        WF_TRY(note_git_file(walk, path, ".git/config"));
        return note_git_file(walk, path, ".git");
    }
    WF_TRY(read_repository(walk, root, &top, repository));
    return walk_folder(walk, top);
}

int wf_work_tree_walk(wf_work_tree **out, const wf_work_tree_options *options, wf_error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return wf_fail_memory(err);
    tree_walk walk = {.tree = *out, .options = options, .err = err};
    WF_TRY(walk_root(&walk, options->snapshot.root, options->snapshot.is_repository));
    return wf_arena_check(&walk.tree->arena, err);
}

void wf_work_tree_free(wf_work_tree *tree)
{
    if (!tree)
        return;
    for (work_root *root = tree->roots; root; root = root->next)
        wf_index_file_free(&root->index);
    wf_arena_free(&tree->arena);
    free(tree);
}

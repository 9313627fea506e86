/* Merges the index and a scan's changes into trees.
 *
 * Both are sorted by path, which is also the order of a tree's entries. A folder without a change keeps the
 * tree that the index has for it, so the work grows with the changed folders only. */
#include "git/scan_parts.h"

#include <limits.h>

/* What is left to merge of one folder. */
typedef struct merge {
    wf_index_range old, changes;
} merge;

static void advance(wf_index_range *range, size_t count)
{
    if (count)
        *range = (wf_index_range){range->first + count, range->count - count};
}

/* Gives the entry with the first path. For a path that both lists have, that is the change. */
static const git_index_entry *peek(const merge *left)
{
    if (!left->old.count)
        return left->changes.first;
    if (left->changes.count && strcmp(left->changes.first->path, left->old.first->path) <= 0)
        return left->changes.first;
    return left->old.first;
}

/* Takes the first path, which is `path`, off the lists that have it. */
static void take_file(merge *left, const char *path)
{
    advance(&left->old, left->old.count && wf_streq(left->old.first->path, path));
    advance(&left->changes, left->changes.count && wf_streq(left->changes.first->path, path));
}

/* Takes the first folder, whose paths start with `prefix`, off both lists. */
static merge take_folder(merge *left, wf_span prefix)
{
    merge inner = {wf_index_below(left->old, prefix), wf_index_below(left->changes, prefix)};
    advance(&left->old, inner.old.count);
    advance(&left->changes, inner.changes.count);
    return inner;
}

/* Spells a mode as a tree has it. An index can have others for a plain file, from an early git. */
static const char *mode_text(uint32_t mode)
{
    if (S_ISLNK(mode))
        return "120000 ";
    if (S_ISREG(mode))
        return mode & S_IXUSR ? "100755 " : "100644 ";
    return mode == GIT_FILEMODE_TREE ? "40000 " : "160000 ";
}

static void add_entry(wf_buf *tree, uint32_t mode, wf_span name, const git_oid *id)
{
    wf_buf_puts(tree, mode_text(mode));
    wf_buf_add(tree, name.ptr, name.len);
    wf_buf_putc(tree, '\0');
    wf_buf_add(tree, id->id, GIT_OID_RAWSZ);
}

static int write_folder(git_oid *out, wf_scan_state *state, wf_span prefix, merge left);

/* Moves the first file or folder that is left into `tree`. Their paths start with `known` bytes. */
static int merge_entry(wf_buf *tree, wf_scan_state *state, size_t known, merge *left)
{
    const git_index_entry *next = peek(left);
    wf_span name = {next->path + known, strcspn(next->path + known, "/")};
    if (!name.len || known >= PATH_MAX)
        return wf_fail(state->err, WF_EINVAL, "the index of %s has an invalid path: %s", state->scan->root,
                       next->path);
    if (!name.ptr[name.len]) {
        take_file(left, next->path);
        if (next->mode)
            add_entry(tree, next->mode, name, &next->id);
        return WF_OK;
    }
    wf_span prefix = {next->path, known + name.len + 1};
    git_oid id = {0};
    WF_TRY(write_folder(&id, state, prefix, take_folder(left, prefix)));
    if (!git_oid_is_zero(&id))
        add_entry(tree, GIT_FILEMODE_TREE, name, &id);
    return WF_OK;
}

/* Stores the tree of a folder. Leaves *out alone if no file is left in it, unless it is the root. */
static int write_folder(git_oid *out, wf_scan_state *state, wf_span prefix, merge left)
{
    WF_AUTO_BUF wf_buf tree = {0};
    if (!left.changes.count && wf_index_file_tree(out, &state->index, prefix))
        return WF_OK;
    while (left.old.count || left.changes.count)
        WF_TRY(merge_entry(&tree, state, prefix.len, &left));
    WF_TRY(wf_buf_check(&tree, state->err));
    if (!tree.len && prefix.len)
        return WF_OK;
    return wf_git_try(git_odb_write(out, state->objects, wf_buf_text(&tree), tree.len, GIT_OBJECT_TREE),
                      state->err, "store the snapshot of %s", state->scan->root);
}

int wf_scan_write_trees(wf_scan_state *state)
{
    merge all = {state->index.entries, wf_index_range_of(&state->changes)};
    return write_folder(&state->scan->tree, state, wf_span_of(""), all);
}

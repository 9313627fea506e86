#include "image/layer_tree.h"

#include <limits.h>

enum { BUCKETS = 1 << 16, MAX_LINKS = 40 };

wf_layer_entry *wf_layer_entry_child(wf_layer_tree *tree, wf_layer_entry *folder, wf_span name)
{
    uint64_t hash = (uintptr_t)folder;
    for (size_t i = 0; i < name.len; i++)
        hash = (hash ^ (unsigned char)name.ptr[i]) * 0x100000001b3;
    wf_layer_entry **bucket = &tree->buckets[(hash ^ hash >> 32) % BUCKETS], *node;
    for (node = *bucket; node; node = node->same_hash)
        if (node->parent == folder && wf_span_is(name, node->name))
            return node;
    const char *kept = wf_strndup(&tree->arena, name.ptr, name.len);
    if (tree->arena.failed || !(node = WF_NEW(&tree->arena, wf_layer_entry)))
        return NULL;
    *node = (wf_layer_entry){folder, .sibling = folder->children, .same_hash = *bucket, .name = kept};
    return *bucket = folder->children = node;
}

void wf_layer_entry_forget(wf_layer_entry *node)
{
    for (wf_layer_entry *child = node->children; child; child = child->sibling)
        if (child->layer)
            wf_layer_entry_forget(child);
    node->layer = 0;
    node->is = (wf_layer_entry_facts){0};
}

static void add_path(wf_buf *out, const wf_layer_entry *node)
{
    if (node->parent && node->parent->parent) {
        add_path(out, node->parent);
        wf_buf_putc(out, '/');
    }
    wf_buf_puts(out, node->name);
}

const char *wf_layer_entry_path(wf_arena *arena, const wf_layer_entry *node)
{
    WF_AUTO_BUF wf_buf path = {0};
    add_path(&path, node);
    return wf_buf_keep(&path, arena);
}

/* The folder that a link leads to, or NULL if the image has none there. */
static wf_layer_entry *follow(wf_layer_tree *tree, const wf_layer_entry *link, int *links_left)
{
    if (--*links_left < 0)
        return NULL;
    wf_layer_entry *at = *link->is.link == '/' ? &tree->root : link->parent;
    for (wf_span rest = wf_span_of(link->is.link), name; at && wf_split(&rest, '/', &name);) {
        if (!name.len || wf_span_is(name, "."))
            continue;
        at = wf_span_is(name, "..") ? at->parent : wf_layer_entry_child(tree, at, name);
        if (at && !wf_layer_entry_is_folder(at))
            at = at->is.kind == WF_ENTRY_LINK ? follow(tree, at, links_left) : NULL;
    }
    return at;
}

int wf_layer_tree_find(wf_layer_entry **out, wf_layer_tree *tree, const char *path, wf_error *err)
{
    if (strlen(path) >= PATH_MAX)
        return wf_fail(err, WF_EINVAL, "the path '%.100s" WF_CUT "' is too long", path);
    wf_layer_entry *at = &tree->root;
    int links_left = MAX_LINKS;
    for (wf_span rest = wf_span_of(path), name; wf_split(&rest, '/', &name);) {
        if (!name.len || wf_span_is(name, "."))
            continue;
        if (wf_span_is(name, ".."))
            return wf_fail(err, WF_EINVAL, "the path '%s' has '..', which could escape the image's root",
                           path);
        if (at->is.kind == WF_ENTRY_FILE)
            return wf_fail(err, WF_EINVAL, "the path '%s' goes through the file '%s'", path, at->name);
        wf_layer_entry *folder = at->is.kind == WF_ENTRY_LINK ? follow(tree, at, &links_left) : at;
        if (!folder)
            return wf_fail(
                err, WF_EINVAL,
                "the path '%s' goes through the link '%s' -> '%s', which leads outside the image's "
                "root or to no folder in it",
                path, at->name, at->is.link);
        if (!(at = wf_layer_entry_child(tree, folder, name)))
            return wf_fail_memory(err);
    }
    *out = at;
    return WF_OK;
}

int wf_layer_tree_push(wf_layer_tree *tree, const char *folder, wf_error *err)
{
    if (!tree->top) {
        tree->buckets = WF_NEW_ARRAY(&tree->arena, wf_layer_entry *, BUCKETS);
        tree->folders = wf_array(&tree->arena);
        tree->root = (wf_layer_entry){.name = ".", .is = {WF_ENTRY_FOLDER, .mode = 0755}};
    }
    wf_push(&tree->arena, tree->folders, wf_string_copy(&tree->arena, wf_span_of(folder)));
    tree->root.layer = ++tree->top;
    return wf_arena_check(&tree->arena, err);
}

static bool take_number(wf_span *rest, int base, uint64_t *out)
{
    wf_span word;
    return wf_split(rest, ' ', &word) && wf_parse_digits(word, base, out);
}

/* "KIND UID GID MODE SECONDS PATH", and the link's target or "". */
static int load_entry(wf_layer_tree *tree, wf_span record, wf_span link, wf_error *err)
{
    wf_span kind;
    uint64_t uid, gid, mode, seconds;
    if (!wf_split(&record, ' ', &kind) || kind.len != 1 || !take_number(&record, 10, &uid) ||
        !take_number(&record, 10, &gid) || !take_number(&record, 8, &mode) ||
        !take_number(&record, 10, &seconds) || !record.len)
        return wf_fail(err, WF_EINVAL, "it is damaged");
    wf_layer_entry *node, *folder = &tree->root;
    wf_span name;
    while ((node = folder) && wf_split(&record, '/', &name))
        folder = wf_layer_entry_child(tree, folder, name);
    if (!node)
        return wf_fail_memory(err);
    if (*kind.ptr != WF_ENTRY_FOLDER)
        wf_layer_entry_forget(node);
    node->layer = tree->top;
    node->is = (wf_layer_entry_facts){(wf_layer_entry_kind)*kind.ptr,
                                      (uint32_t)uid,
                                      (uint32_t)gid,
                                      (uint32_t)mode,
                                      {(time_t)seconds, 0},
                                      link.len ? wf_strdup(&tree->arena, link.ptr) : ""};
    return WF_OK;
}

int wf_layer_tree_load(wf_layer_tree *tree, const char *folder, wf_error *err)
{
    WF_TRY(wf_layer_tree_push(tree, folder, err));
    const char *path = wf_path_join(&tree->arena, folder, "entries");
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_read_file(&text, path, SIZE_MAX, err));
    wf_span rest = {wf_buf_text(&text), text.len}, record, link;
    while (wf_split(&rest, '\0', &record) && wf_split(&rest, '\0', &link))
        if (load_entry(tree, record, link, err) < 0)
            return wf_wrap(err, "read %s", path);
    return wf_arena_check(&tree->arena, err);
}

static void describe(wf_buf *entries, wf_buf *owners, const wf_layer_entry *folder)
{
    for (const wf_layer_entry *node = folder->children; node; node = node->sibling) {
        if (node->layer != folder->layer)
            continue;
        const wf_layer_entry_facts *is = &node->is;
        wf_buf_printf(entries, "%c %u %u %o %llu ", (char)is->kind, is->uid, is->gid, is->mode,
                      (unsigned long long)WF_MAX(is->time.tv_sec, 0));
        add_path(entries, node);
        wf_buf_putc(entries, '\0');
        wf_buf_puts(entries, is->link ? is->link : "");
        wf_buf_putc(entries, '\0');
        if (is->uid || is->gid) {
            wf_buf_printf(owners, "%u %u %o ", is->uid, is->gid, is->mode);
            add_path(owners, node);
            wf_buf_putc(owners, '\0');
        }
        describe(entries, owners, node);
    }
}

int wf_layer_tree_save(const wf_layer_tree *tree, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf entries = {0};
    WF_AUTO_BUF wf_buf owners = {0};
    describe(&entries, &owners, &tree->root);
    WF_TRY(wf_buf_check(&entries, err));
    WF_TRY(wf_buf_check(&owners, err));
    WF_TRY(wf_write_file(wf_path_join(&arena, folder, "entries"), (wf_span){entries.ptr, entries.len}, err));
    return wf_write_file(wf_path_join(&arena, folder, "owners"), (wf_span){owners.ptr, owners.len}, err);
}

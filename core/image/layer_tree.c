#include "image/layer_tree.h"

#include <limits.h>

enum { BUCKETS = 1 << 16, MAX_LINKS = 40 };

wf_layer_entry *wf_layer_entry_child(wf_layer_tree *tree, wf_layer_entry *folder, wf_span name)
{
    uint64_t hash = (uintptr_t)folder;
    for (size_t i = 0; i < name.len; i++)
        hash = (hash ^ (unsigned char)name.ptr[i]) * 0x100000001b3;
    wf_layer_entry **bucket = &tree->buckets[(hash ^ hash >> 32) % BUCKETS];
    for (wf_layer_entry *entry = *bucket; entry; entry = entry->same_hash)
        if (entry->parent == folder && wf_span_is(name, entry->name))
            return entry;
    const char *kept = wf_strndup(&tree->arena, name.ptr, name.len);
    if (tree->arena.failed)
        return NULL;
    wf_layer_entry *added = WF_NEW(&tree->arena, wf_layer_entry);
    if (!added)
        return NULL;
    *added =
        (wf_layer_entry){.parent = folder, .sibling = folder->children, .same_hash = *bucket, .name = kept};
    folder->children = added;
    *bucket = added;
    return added;
}

void wf_layer_entry_forget(wf_layer_entry *entry)
{
    for (wf_layer_entry *child = entry->children; child; child = child->sibling)
        if (child->layer)
            wf_layer_entry_forget(child);
    entry->layer = 0;
    entry->info = (wf_layer_entry_info){0};
}

static void add_path(wf_buf *out, const wf_layer_entry *entry)
{
    if (entry->parent && entry->parent->parent) {
        add_path(out, entry->parent);
        wf_buf_putc(out, '/');
    }
    wf_buf_puts(out, entry->name);
}

const char *wf_layer_entry_path(wf_arena *arena, const wf_layer_entry *entry)
{
    WF_AUTO_BUF wf_buf path = {0};
    add_path(&path, entry);
    return wf_buf_keep(&path, arena);
}

/* Returns the folder that a link leads to, or NULL if the image has none there. */
static wf_layer_entry *follow(wf_layer_tree *tree, const wf_layer_entry *link, int *links_left)
{
    if (--*links_left < 0)
        return NULL;
    wf_layer_entry *at = *link->info.link == '/' ? &tree->root : link->parent;
    for (wf_span rest = wf_span_of(link->info.link), name; at && wf_split(&rest, '/', &name);) {
        if (!name.len || wf_span_is(name, "."))
            continue;
        if (wf_span_is(name, ".."))
            at = at->parent;
        else
            at = wf_layer_entry_child(tree, at, name);
        if (!at || wf_layer_entry_is_folder(at))
            continue;
        if (at->info.kind != WF_ENTRY_LINK)
            return NULL;
        at = follow(tree, at, links_left);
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
        if (at->info.kind == WF_ENTRY_FILE)
            return wf_fail(err, WF_EINVAL, "the path '%s' goes through the file '%s'", path, at->name);
        wf_layer_entry *folder = at;
        if (at->info.kind == WF_ENTRY_LINK)
            folder = follow(tree, at, &links_left);
        if (!folder)
            return wf_fail(
                err, WF_EINVAL,
                "the path '%s' goes through the link '%s' -> '%s', which leads outside the image's "
                "root or to no folder in it",
                path, at->name, at->info.link);
        at = wf_layer_entry_child(tree, folder, name);
        if (!at)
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
        tree->root = (wf_layer_entry){.name = ".", .info = {.kind = WF_ENTRY_FOLDER, .mode = 0755}};
    }
    wf_push(&tree->arena, tree->folders, wf_string_copy(&tree->arena, wf_span_of(folder)));
    tree->top++;
    tree->root.layer = tree->top;
    return wf_arena_check(&tree->arena, err);
}

static bool take_number(wf_span *rest, int base, uint64_t *out)
{
    wf_span word;
    return wf_split(rest, ' ', &word) && wf_parse_digits(word, base, out);
}

int wf_layer_entry_read(wf_layer_entry_info *info, wf_span *path, wf_span *rest, wf_error *err)
{
    wf_span link, kind;
    uint64_t uid, gid, mode, seconds;
    if (!wf_split(rest, '\0', path) || !wf_split(rest, '\0', &link) || !wf_split(path, ' ', &kind) ||
        kind.len != 1 || !take_number(path, 10, &uid) || !take_number(path, 10, &gid) ||
        !take_number(path, 8, &mode) || !take_number(path, 10, &seconds) || !path->len)
        return wf_fail(err, WF_EINVAL, "its list of entries is damaged");
    *info = (wf_layer_entry_info){.kind = (wf_layer_entry_kind)*kind.ptr,
                                  .uid = (uint32_t)uid,
                                  .gid = (uint32_t)gid,
                                  .mode = (uint32_t)mode,
                                  .time = {(time_t)seconds, 0},
                                  .link = link.ptr};
    return WF_OK;
}

static int load_entry(wf_layer_tree *tree, wf_span *rest, wf_error *err)
{
    wf_layer_entry_info info;
    wf_span path;
    WF_TRY(wf_layer_entry_read(&info, &path, rest, err));
    wf_layer_entry *entry = &tree->root;
    for (wf_span name; entry && wf_split(&path, '/', &name);)
        entry = wf_layer_entry_child(tree, entry, name);
    if (!entry)
        return wf_fail_memory(err);
    if (info.kind != WF_ENTRY_FOLDER)
        wf_layer_entry_forget(entry);
    info.link = *info.link ? wf_strdup(&tree->arena, info.link) : "";
    entry->layer = tree->top;
    entry->info = info;
    return WF_OK;
}

int wf_layer_tree_load(wf_layer_tree *tree, const char *folder, wf_error *err)
{
    WF_TRY(wf_layer_tree_push(tree, folder, err));
    const char *path = wf_path_join(&tree->arena, folder, "entries");
    WF_AUTO_BUF wf_buf text = {0};
    WF_TRY(wf_read_file(&text, path, SIZE_MAX, err));
    for (wf_span rest = {wf_buf_text(&text), text.len}; rest.len;)
        if (load_entry(tree, &rest, err) < 0)
            return wf_wrap(err, "read %s", path);
    return wf_arena_check(&tree->arena, err);
}

/* Appends what the top layer has below `folder` to the texts of its `entries` and `owners`. */
static void list_entries(wf_buf *entries, wf_buf *owners, const wf_layer_entry *folder)
{
    for (const wf_layer_entry *entry = folder->children; entry; entry = entry->sibling) {
        if (entry->layer != folder->layer)
            continue;
        const wf_layer_entry_info *info = &entry->info;
        wf_buf_printf(entries, "%c %u %u %o %llu ", (char)info->kind, info->uid, info->gid, info->mode,
                      (unsigned long long)WF_MAX(info->time.tv_sec, 0));
        add_path(entries, entry);
        wf_buf_putc(entries, '\0');
        wf_buf_puts(entries, info->link ? info->link : "");
        wf_buf_putc(entries, '\0');
        if (info->uid || info->gid) {
            wf_buf_printf(owners, "%u %u %o ", info->uid, info->gid, info->mode);
            add_path(owners, entry);
            wf_buf_putc(owners, '\0');
        }
        list_entries(entries, owners, entry);
    }
}

int wf_layer_tree_save(const wf_layer_tree *tree, const char *folder, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    WF_AUTO_BUF wf_buf entries = {0};
    WF_AUTO_BUF wf_buf owners = {0};
    list_entries(&entries, &owners, &tree->root);
    WF_TRY(wf_buf_check(&entries, err));
    WF_TRY(wf_buf_check(&owners, err));
    WF_TRY(wf_write_file(wf_path_join(&arena, folder, "entries"), (wf_span){entries.ptr, entries.len}, err));
    return wf_write_file(wf_path_join(&arena, folder, "owners"), (wf_span){owners.ptr, owners.len}, err);
}

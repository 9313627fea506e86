#include "image/layer.h"

#include "image/layer_stream.h"
#include "image/reference.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#define WHITEOUT ".wh."
#define RESERVED ".wh..wh."
#define OPAQUE ".wh..wh..opq"

/* Folders stay open to us until the end, when they get their own modes and times. */
typedef struct unpacker {
    wf_layer_tree *tree;
    wf_tar tar;
    int root;
    wf_value *devices; /* the paths of those that were dropped, as keys */
    wf_arena scratch;  /* emptied after each entry */
    wf_error *err;
} unpacker;

static const char *path_of(unpacker *u, const wf_layer_entry *node)
{
    return wf_layer_entry_path(&u->scratch, node);
}

static bool is_ours(const unpacker *u, const wf_layer_entry *node)
{
    return node->layer == u->tree->top;
}

static int cannot(unpacker *u, const wf_layer_entry *node)
{
    return wf_fail_errno(u->err, "unpack '%s'", path_of(u, node));
}

static int open_folder(unpacker *u, const wf_layer_entry *node)
{
    return openat(u->root, path_of(u, node), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Takes away whatever the node is now. */
static int vacate(unpacker *u, wf_layer_entry *node)
{
    if (is_ours(u, node))
        WF_TRY(wf_remove_tree(u->root, path_of(u, node), u->err));
    wf_layer_entry_forget(node);
    return WF_OK;
}

/* Below an opaque folder nothing is left of lower layers, and a whiteout would show up as a broken name. */
static int prune(unpacker *u, wf_layer_entry *folder)
{
    for (wf_layer_entry *child = folder->children; child; child = child->sibling)
        WF_TRY(is_ours(u, child) && wf_layer_entry_exists(child) ? prune(u, child) : vacate(u, child));
    return WF_OK;
}

static int make_opaque(unpacker *u, wf_layer_entry *folder)
{
    WF_AUTO_FD int fd = open_folder(u, folder);
    if (fd < 0 || fsetxattr(fd, "user.overlay.opaque", "y", 1, 0) < 0)
        return wf_fail_errno(u->err,
                             "mark '%s' as opaque, which takes a file system with extended attributes",
                             path_of(u, folder));
    folder->is.kind = WF_ENTRY_OPAQUE;
    return prune(u, folder);
}

/* Gives this layer the folder and those above it. One that a lower layer has keeps its owner and mode. */
static int claim_folder(unpacker *u, wf_layer_entry *node)
{
    if (is_ours(u, node) && wf_layer_entry_is_folder(node))
        return WF_OK;
    WF_TRY(claim_folder(u, node->parent));
    bool replaces = is_ours(u, node);
    if (!wf_layer_entry_is_folder(node)) {
        WF_TRY(vacate(u, node));
        node->is = (wf_layer_entry_facts){.mode = 0755, .time = {0, UTIME_OMIT}};
    }
    if (mkdirat(u->root, path_of(u, node), 0700) < 0)
        return cannot(u, node);
    node->layer = u->tree->top;
    node->is.kind = WF_ENTRY_FOLDER;
    return replaces ? make_opaque(u, node) : WF_OK;
}

/* Makes room for anything but a folder, and records it. */
static int claim_leaf(unpacker *u, wf_layer_entry *node, wf_layer_entry_facts facts)
{
    if (!node->parent)
        return wf_fail(u->err, WF_EINVAL, "its root is not a folder");
    WF_TRY(claim_folder(u, node->parent));
    WF_TRY(vacate(u, node));
    node->layer = u->tree->top;
    node->is = facts;
    return WF_OK;
}

/* Hides what lower layers have at the node. What this layer has there stays, whichever came first. */
static int hide(unpacker *u, wf_layer_entry *node)
{
    if (!wf_layer_entry_exists(node))
        return WF_OK;
    if (is_ours(u, node))
        return wf_layer_entry_is_folder(node) ? make_opaque(u, node) : WF_OK;
    WF_TRY(claim_leaf(u, node, (wf_layer_entry_facts){WF_ENTRY_WHITEOUT}));
    if (mknodat(u->root, path_of(u, node), S_IFCHR, 0) < 0)
        return wf_fail_errno(u->err, "make a whiteout for '%s', which takes Linux 5.8", path_of(u, node));
    return WF_OK;
}

static int write_whiteout(unpacker *u, const wf_layer_entry *marker)
{
    wf_layer_entry *folder = marker->parent;
    const char *name = marker->name + strlen(WHITEOUT);
    if (!*name || wf_word_in(name, ". .."))
        return wf_fail(u->err, WF_EINVAL, "the whiteout '%s' points outside its folder", path_of(u, marker));
    if (!wf_streq(marker->name, OPAQUE)) {
        wf_layer_entry *hidden = wf_layer_entry_child(u->tree, folder, wf_span_of(name));
        return hidden ? hide(u, hidden) : wf_fail_memory(u->err);
    }
    if (folder->parent) {
        WF_TRY(claim_folder(u, folder));
        return make_opaque(u, folder);
    }
    /* An overlay ignores the mark on a layer's root. */
    for (wf_layer_entry *child = folder->children; child; child = child->sibling)
        WF_TRY(hide(u, child));
    return WF_OK;
}

/* Only a user's own attributes, and not those that would steer the overlay. Losing one is no failure. */
static void copy_attributes(struct archive_entry *entry, int fd)
{
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (wf_starts_with(name, "user.") && !wf_starts_with(name, "user.overlay."))
            fsetxattr(fd, name, value, size, 0);
}

static int settle(unpacker *u, const wf_layer_entry *node)
{
    const char *path = path_of(u, node);
    const struct timespec times[2] = {node->is.time, node->is.time};
    if (utimensat(u->root, path, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        (node->is.kind != WF_ENTRY_LINK && fchmodat(u->root, path, node->is.mode, 0) < 0))
        return cannot(u, node);
    return WF_OK;
}

static int create_file(unpacker *u, const wf_layer_entry *node)
{
    return openat(u->root, path_of(u, node), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int write_file(unpacker *u, const wf_layer_entry *node, struct archive_entry *entry)
{
    WF_AUTO_FD int fd = create_file(u, node);
    if (fd < 0)
        return cannot(u, node);
    WF_TRY(wf_tar_copy(&u->tar, entry, fd, u->err));
    copy_attributes(entry, fd);
    return close(wf_take_fd(&fd)) < 0 ? cannot(u, node) : settle(u, node);
}

static int write_symlink(unpacker *u, const wf_layer_entry *node)
{
    return symlinkat(node->is.link, u->root, path_of(u, node)) < 0 ? cannot(u, node) : settle(u, node);
}

/* A copy, because each layer's files are given to their owners, and removed, on their own. */
static int copy_from_below(unpacker *u, const wf_layer_entry *node, const char *source)
{
    WF_AUTO_FD int from = open(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (from < 0) /* closed even to its owner, who may still link to it */
        return linkat(AT_FDCWD, source, u->root, path_of(u, node), 0) < 0 ? cannot(u, node) : WF_OK;
    WF_AUTO_FD int to = create_file(u, node);
    ssize_t sent = to < 0 ? -1 : 1;
    while (sent > 0) {
        WF_TRY(wf_stop_fail(u->tar.stop, u->err));
        sent = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, 16 << 20));
    }
    return sent < 0 || close(wf_take_fd(&to)) < 0 ? cannot(u, node) : settle(u, node);
}

static int write_hard_link(unpacker *u, wf_layer_entry *node, const char *target)
{
    wf_layer_entry *source;
    if (wf_layer_tree_find(&source, u->tree, target, u->err) < 0)
        return wf_wrap(u->err, "the hard link '%s'", path_of(u, node));
    const char *path = path_of(u, source);
    if (!wf_layer_entry_exists(source) && wf_find(u->devices, path))
        return hide(u, node);
    if (!wf_layer_entry_exists(source) || wf_layer_entry_is_folder(source))
        return wf_fail(
            u->err, WF_EINVAL,
            "the hard link '%s' points to '%s', which is outside the image's root or no file in it",
            path_of(u, node), target);
    if (source == node)
        return WF_OK;
    size_t layer = source->layer;
    WF_TRY(claim_leaf(u, node, source->is));
    if (layer == u->tree->top)
        return linkat(u->root, path, u->root, path_of(u, node), 0) < 0 ? cannot(u, node) : WF_OK;
    if (node->is.kind == WF_ENTRY_LINK)
        return write_symlink(u, node);
    const char *below = wf_value_text(wf_value_at(u->tree->folders, layer - 1));
    return copy_from_below(u, node, wf_format(&u->scratch, "%s/root/%s", below, path));
}

static int write_folder(unpacker *u, wf_layer_entry *node, struct archive_entry *entry,
                        wf_layer_entry_facts facts)
{
    if (!node->parent) /* an overlay's root is that of its upper layer */
        return WF_OK;
    WF_TRY(claim_folder(u, node));
    facts.kind = node->is.kind;
    node->is = facts;
    if (archive_entry_xattr_count(entry)) {
        WF_AUTO_FD int fd = open_folder(u, node);
        copy_attributes(entry, fd);
    }
    return WF_OK;
}

static int write_node(unpacker *u, wf_layer_entry *node, struct archive_entry *entry)
{
    wf_arena *arena = &u->tree->arena;
    wf_layer_entry_facts facts = {WF_ENTRY_FILE,
                                  (uint32_t)archive_entry_uid(entry),
                                  (uint32_t)archive_entry_gid(entry),
                                  archive_entry_perm(entry) & 07777,
                                  {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}};
    switch (archive_entry_filetype(entry)) {
    case AE_IFDIR:
        return write_folder(u, node, entry, facts);
    case AE_IFREG:
        WF_TRY(claim_leaf(u, node, facts));
        return write_file(u, node, entry);
    case AE_IFLNK:
        facts.kind = WF_ENTRY_LINK;
        facts.link = wf_strdup(arena, archive_entry_symlink(entry));
        if (!facts.link || !*facts.link)
            return wf_fail(u->err, WF_EINVAL, "the link '%s' has no target", path_of(u, node));
        WF_TRY(claim_leaf(u, node, facts));
        return write_symlink(u, node);
    case AE_IFIFO:
        WF_TRY(claim_leaf(u, node, facts));
        return mkfifoat(u->root, path_of(u, node), 0600) < 0 ? cannot(u, node) : settle(u, node);
    default:
        wf_set(arena, u->devices, wf_layer_entry_path(arena, node), wf_bool(true));
        return node->parent ? hide(u, node) : WF_OK;
    }
}

static int write_entry(unpacker *u, struct archive_entry *entry)
{
    wf_layer_entry *node;
    WF_TRY(wf_layer_tree_find(&node, u->tree, archive_entry_pathname(entry), u->err));
    if (wf_starts_with(node->name, RESERVED) && !wf_streq(node->name, OPAQUE))
        return WF_OK;
    if (wf_starts_with(node->name, WHITEOUT))
        return write_whiteout(u, node);
    const char *target = archive_entry_hardlink(entry);
    return target ? write_hard_link(u, node, target) : write_node(u, node, entry);
}

static int settle_folders(unpacker *u, const wf_layer_entry *folder)
{
    for (const wf_layer_entry *child = folder->children; child; child = child->sibling)
        if (is_ours(u, child) && wf_layer_entry_is_folder(child))
            WF_TRY(settle_folders(u, child));
    wf_arena_free(&u->scratch);
    return settle(u, folder);
}

static int unpack(unpacker *u, int fd, const char *diff_id)
{
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    WF_TRY(wf_tar_open(&u->tar, fd, &hasher, u->tar.stop, u->err));
    for (struct archive_entry *entry;; wf_arena_free(&u->scratch)) {
        WF_TRY(wf_tar_next(&entry, &u->tar, u->err));
        if (!entry)
            break;
        WF_TRY(write_entry(u, entry));
        WF_TRY(wf_arena_check(&u->scratch, u->err));
    }
    WF_TRY(wf_digest_expect("its uncompressed content", diff_id,
                            wf_digest_text(&u->scratch, wf_hasher_finish(&hasher)), u->err));
    WF_TRY(wf_arena_check(&u->tree->arena, u->err));
    return settle_folders(u, &u->tree->root);
}

int wf_layer_unpack(wf_layer_tree *tree, int fd, const char *diff_id, const char *folder, const wf_stop *stop,
                    wf_error *err)
{
    const char *root = wf_path_join(&tree->arena, folder, "root");
    WF_AUTO_FD int root_fd = mkdir(root, 0700) < 0 ? -1 : open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return wf_fail_errno(err, "make the folder %s", root);
    unpacker u = {tree, {.stop = stop}, root_fd, wf_map(&tree->arena), .err = err};
    int status = unpack(&u, fd, diff_id);
    wf_tar_close(&u.tar);
    wf_arena_free(&u.scratch);
    return status < 0 ? status : wf_layer_tree_save(tree, folder, err);
}

#include "image/layer.h"

#include "image/layer_owners.h"
#include "image/layer_stream.h"
#include "image/reference.h"
#include "process/subids.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#define WHITEOUT ".wh."
#define RESERVED ".wh..wh."
#define OPAQUE ".wh..wh..opq"

/* The state of unpacking one layer. Folders stay open to us until the end, when they get their own modes and
 * times. */
typedef struct unpacker {
    wf_layer_tree *tree;
    int archive;
    const char *diff_id;
    wf_tar tar;
    uint64_t tar_size;
    wf_layer_reader reader; /* of the layers below */
    const char *folder;
    int root;
    wf_value *devices; /* the paths of the devices that were dropped, as keys */
    wf_buf files; /* for each of the archive's entries so far, the wf_layer_entry * that has its content, or
                     NULL */
    wf_arena scratch; /* emptied after each entry */
    wf_error *err;
} unpacker;

static const char *path_of(unpacker *self, const wf_layer_entry *entry)
{
    return wf_layer_entry_path(&self->scratch, entry);
}

static bool is_in_top_layer(const unpacker *self, const wf_layer_entry *entry)
{
    return entry->layer == self->tree->top;
}

static int fail_at(unpacker *self, const wf_layer_entry *entry)
{
    return wf_fail_errno(self->err, "unpack '%s'", path_of(self, entry));
}

static int open_folder(unpacker *self, const wf_layer_entry *entry)
{
    return openat(self->root, path_of(self, entry), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Removes whatever an entry is now, from the tree and from the top layer's folder. */
static int remove_entry(unpacker *self, wf_layer_entry *entry)
{
    if (is_in_top_layer(self, entry))
        WF_TRY(wf_remove_tree(self->root, path_of(self, entry), self->err));
    wf_layer_entry_forget(entry);
    return WF_OK;
}

/* Removes what lower layers have below an opaque folder, and the whiteouts, which would show up there as
 * broken names. */
static int prune(unpacker *self, wf_layer_entry *folder)
{
    for (wf_layer_entry *child = folder->children; child; child = child->sibling) {
        if (is_in_top_layer(self, child) && wf_layer_entry_exists(child))
            WF_TRY(prune(self, child));
        else
            WF_TRY(remove_entry(self, child));
    }
    return WF_OK;
}

static int make_opaque(unpacker *self, wf_layer_entry *folder)
{
    WF_AUTO_FD int fd = open_folder(self, folder);
    if (fd < 0 || fsetxattr(fd, "user.overlay.opaque", "y", 1, 0) < 0)
        return wf_fail_errno(self->err,
                             "mark '%s' as opaque, which takes a file system with extended attributes",
                             path_of(self, folder));
    folder->info.kind = WF_ENTRY_OPAQUE;
    return prune(self, folder);
}

/* Gives this layer the folder and those above it. One that a lower layer has keeps its owner and mode. */
static int claim_folder(unpacker *self, wf_layer_entry *entry)
{
    if (is_in_top_layer(self, entry) && wf_layer_entry_is_folder(entry))
        return WF_OK;
    WF_TRY(claim_folder(self, entry->parent));
    bool replaces = is_in_top_layer(self, entry);
    if (!wf_layer_entry_is_folder(entry)) {
        WF_TRY(remove_entry(self, entry));
        entry->info = (wf_layer_entry_info){.mode = 0755, .time = {0, UTIME_OMIT}};
    }
    if (mkdirat(self->root, path_of(self, entry), 0700) < 0)
        return fail_at(self, entry);
    entry->layer = self->tree->top;
    entry->info.kind = WF_ENTRY_FOLDER;
    if (replaces)
        return make_opaque(self, entry);
    return WF_OK;
}

/* Makes room for anything but a folder, and records it. */
static int claim_leaf(unpacker *self, wf_layer_entry *entry, wf_layer_entry_info info)
{
    if (!entry->parent)
        return wf_fail(self->err, WF_EINVAL, "its root is not a folder");
    WF_TRY(claim_folder(self, entry->parent));
    WF_TRY(remove_entry(self, entry));
    entry->layer = self->tree->top;
    entry->info = info;
    return WF_OK;
}

/* Hides what lower layers have at an entry. What this layer has there stays, whichever came first. */
static int hide(unpacker *self, wf_layer_entry *entry)
{
    if (!wf_layer_entry_exists(entry))
        return WF_OK;
    if (is_in_top_layer(self, entry)) {
        if (wf_layer_entry_is_folder(entry))
            return make_opaque(self, entry);
        return WF_OK;
    }
    WF_TRY(claim_leaf(self, entry, (wf_layer_entry_info){.kind = WF_ENTRY_WHITEOUT}));
    if (mknodat(self->root, path_of(self, entry), S_IFCHR, 0) < 0)
        return wf_fail_errno(self->err, "make a whiteout for '%s', which takes Linux 5.8",
                             path_of(self, entry));
    return WF_OK;
}

static int write_whiteout(unpacker *self, const wf_layer_entry *marker)
{
    wf_layer_entry *folder = marker->parent;
    const char *name = marker->name + strlen(WHITEOUT);
    if (!*name || wf_word_in(name, ". .."))
        return wf_fail(self->err, WF_EINVAL, "the whiteout '%s' points outside its folder",
                       path_of(self, marker));
    if (!wf_streq(marker->name, OPAQUE)) {
        wf_layer_entry *hidden = wf_layer_entry_child(self->tree, folder, wf_span_of(name));
        if (!hidden)
            return wf_fail_memory(self->err);
        return hide(self, hidden);
    }
    if (folder->parent) {
        WF_TRY(claim_folder(self, folder));
        return make_opaque(self, folder);
    }
    /* An overlay ignores the mark on a layer's root. */
    for (wf_layer_entry *child = folder->children; child; child = child->sibling)
        WF_TRY(hide(self, child));
    return WF_OK;
}

/* Copies a user's own extended attributes, but not those that would steer the overlay. Losing one is no
 * failure. */
static void copy_attributes(struct archive_entry *header, int fd)
{
    const char *name;
    const void *value;
    size_t size;
    dl_archive_entry_xattr_reset(header);
    while (dl_archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK)
        if (wf_starts_with(name, "user.") && !wf_starts_with(name, "user.overlay."))
            fsetxattr(fd, name, value, size, 0);
}

static int set_time_and_mode(unpacker *self, const wf_layer_entry *entry)
{
    const char *path = path_of(self, entry);
    const struct timespec times[2] = {entry->info.time, entry->info.time};
    if (utimensat(self->root, path, times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_at(self, entry);
    if (entry->info.kind != WF_ENTRY_LINK && fchmodat(self->root, path, entry->info.mode, 0) < 0)
        return fail_at(self, entry);
    return WF_OK;
}

static int create_file(unpacker *self, const wf_layer_entry *entry)
{
    return openat(self->root, path_of(self, entry), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static const wf_layer_entry **files_of(const unpacker *self)
{
    return (const wf_layer_entry **)(void *)self->files.ptr;
}

static size_t member_count(const unpacker *self)
{
    return self->files.len / sizeof(void *);
}

static int write_file(unpacker *self, wf_layer_entry *entry, struct archive_entry *header)
{
    entry->info.member = member_count(self);
    if (wf_tar_refer(&self->tar, header, path_of(self, entry)))
        files_of(self)[entry->info.member - 1] = entry;
    WF_AUTO_FD int fd = create_file(self, entry);
    if (fd < 0)
        return fail_at(self, entry);
    WF_TRY(wf_tar_copy(&self->tar, header, fd, self->err));
    copy_attributes(header, fd);
    if (close(wf_take_fd(&fd)) < 0)
        return fail_at(self, entry);
    return set_time_and_mode(self, entry);
}

static int write_symlink(unpacker *self, const wf_layer_entry *entry)
{
    if (symlinkat(entry->info.link, self->root, path_of(self, entry)) < 0)
        return fail_at(self, entry);
    return set_time_and_mode(self, entry);
}

/* Makes an entry a hard link to `source`, a path from the folder `at`. */
static int link_to(unpacker *self, const wf_layer_entry *entry, int at, const char *source)
{
    if (linkat(at, source, self->root, path_of(self, entry), 0) < 0)
        return fail_at(self, entry);
    return WF_OK;
}

/* Copies a lower layer's file in place of a hard link to it, because each layer's files are given to their
 * owners, and removed, on their own. */
static int copy_from_below(unpacker *self, const wf_layer_entry *entry, const char *source)
{
    WF_AUTO_FD int from = open(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (from < 0 && wf_id_count() == 1) /* closed even to its owner, who may link to it and stays its owner */
        return link_to(self, entry, AT_FDCWD, source);
    if (from < 0)
        return wf_copy_owned(source,
                             wf_format(&self->scratch, "%s/root/%s", self->folder, path_of(self, entry)),
                             self->reader.hold, self->reader.stop, self->err);
    WF_AUTO_FD int to = create_file(self, entry);
    if (to < 0)
        return fail_at(self, entry);
    ssize_t sent = 1;
    while (sent > 0) {
        WF_TRY(wf_stop_fail(self->tar.stop, self->err));
        sent = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, 16 << 20));
    }
    if (sent < 0 || close(wf_take_fd(&to)) < 0)
        return fail_at(self, entry);
    return set_time_and_mode(self, entry);
}

static int write_hard_link(unpacker *self, wf_layer_entry *entry, const char *target)
{
    wf_layer_entry *source;
    if (wf_layer_tree_find(&source, self->tree, target, self->err) < 0)
        return wf_wrap(self->err, "the hard link '%s'", path_of(self, entry));
    const char *path = path_of(self, source);
    if (!wf_layer_entry_exists(source) && wf_find(self->devices, path))
        return hide(self, entry);
    if (!wf_layer_entry_exists(source) || wf_layer_entry_is_folder(source))
        return wf_fail(
            self->err, WF_EINVAL,
            "the hard link '%s' points to '%s', which is outside the image's root or no file in it",
            path_of(self, entry), target);
    if (source == entry)
        return WF_OK;
    size_t layer = source->layer;
    WF_TRY(claim_leaf(self, entry, source->info));
    entry->info.member = 0;
    if (layer == self->tree->top)
        return link_to(self, entry, self->root, path);
    if (entry->info.kind == WF_ENTRY_LINK)
        return write_symlink(self, entry);
    const char *below = wf_value_text(wf_value_at(self->tree->folders, layer - 1));
    WF_TRY(wf_layer_use(below, &self->reader, self->err));
    return copy_from_below(self, entry, wf_format(&self->scratch, "%s/root/%s", below, path));
}

static int write_folder(unpacker *self, wf_layer_entry *entry, struct archive_entry *header,
                        wf_layer_entry_info info)
{
    if (!entry->parent) /* an overlay's root is that of its upper layer */
        return WF_OK;
    WF_TRY(claim_folder(self, entry));
    info.kind = entry->info.kind;
    entry->info = info;
    if (dl_archive_entry_xattr_count(header)) {
        WF_AUTO_FD int fd = open_folder(self, entry);
        copy_attributes(header, fd);
    }
    return WF_OK;
}

static int write_by_type(unpacker *self, wf_layer_entry *entry, struct archive_entry *header)
{
    wf_arena *arena = &self->tree->arena;
    wf_layer_entry_info info = {
        .kind = WF_ENTRY_FILE,
        .uid = (uint32_t)dl_archive_entry_uid(header),
        .gid = (uint32_t)dl_archive_entry_gid(header),
        .mode = dl_archive_entry_perm(header) & 07777,
        .time = {dl_archive_entry_mtime(header), dl_archive_entry_mtime_nsec(header)}};
    switch (dl_archive_entry_filetype(header)) {
    case AE_IFDIR:
        return write_folder(self, entry, header, info);
    case AE_IFREG:
        WF_TRY(claim_leaf(self, entry, info));
        return write_file(self, entry, header);
    case AE_IFLNK:
        info.kind = WF_ENTRY_LINK;
        info.link = wf_strdup(arena, dl_archive_entry_symlink(header));
        if (!info.link || !*info.link)
            return wf_fail(self->err, WF_EINVAL, "the link '%s' has no target", path_of(self, entry));
        WF_TRY(claim_leaf(self, entry, info));
        return write_symlink(self, entry);
    case AE_IFIFO:
        WF_TRY(claim_leaf(self, entry, info));
        if (mkfifoat(self->root, path_of(self, entry), 0600) < 0)
            return fail_at(self, entry);
        return set_time_and_mode(self, entry);
    default: /* a device, which is dropped */
        wf_set(arena, self->devices, wf_layer_entry_path(arena, entry), wf_bool(true));
        if (!entry->parent)
            return WF_OK;
        return hide(self, entry);
    }
}

static int write_entry(unpacker *self, struct archive_entry *header)
{
    wf_layer_entry *entry;
    WF_TRY(wf_layer_tree_find(&entry, self->tree, dl_archive_entry_pathname(header), self->err));
    if (wf_starts_with(entry->name, RESERVED) && !wf_streq(entry->name, OPAQUE))
        return WF_OK;
    if (wf_starts_with(entry->name, WHITEOUT))
        return write_whiteout(self, entry);
    const char *target = dl_archive_entry_hardlink(header);
    if (target)
        return write_hard_link(self, entry, target);
    return write_by_type(self, entry, header);
}

/* Gives the top layer's folders their own times and modes, innermost first. */
static int finish_folders(unpacker *self, const wf_layer_entry *folder)
{
    for (const wf_layer_entry *child = folder->children; child; child = child->sibling)
        if (is_in_top_layer(self, child) && wf_layer_entry_is_folder(child))
            WF_TRY(finish_folders(self, child));
    wf_arena_free(&self->scratch);
    return set_time_and_mode(self, folder);
}

/* Forgets the files that a later entry of the archive has replaced. Returns whether there were any. */
static bool forget_replaced(unpacker *self)
{
    bool found = false;
    for (size_t i = 0; i < member_count(self); i++) {
        const wf_layer_entry *file = files_of(self)[i];
        if (file && file->info.member != i + 1) {
            files_of(self)[i] = NULL;
            found = true;
        }
    }
    return found;
}

static int unpack_entry(unpacker *self, struct archive_entry *header, size_t index)
{
    (void)index;
    const wf_layer_entry *none = NULL;
    wf_buf_add(&self->files, (const void *)&none, sizeof(void *));
    WF_TRY(wf_buf_check(&self->files, self->err));
    return write_entry(self, header);
}

static int refer_to_file(unpacker *self, struct archive_entry *header, size_t index)
{
    if (index < member_count(self) && files_of(self)[index])
        wf_tar_refer(&self->tar, header, path_of(self, files_of(self)[index]));
    return WF_OK;
}

static int read_entries(unpacker *self, int (*take)(unpacker *, struct archive_entry *, size_t))
{
    for (size_t index = 0;; index++, wf_arena_free(&self->scratch)) {
        struct archive_entry *header;
        WF_TRY(wf_tar_next(&header, &self->tar, self->err));
        if (!header)
            return WF_OK;
        WF_TRY(take(self, header, index));
        WF_TRY(wf_arena_check(&self->scratch, self->err));
    }
}

/* Reads the archive from its start, has `take` deal with each entry, and records the tar-split. */
static int read_archive(unpacker *self, int (*take)(unpacker *, struct archive_entry *, size_t))
{
    WF_AUTO_TAR_SPLIT wf_tar_split split = {0};
    wf_hasher hasher;
    wf_hasher_start(&hasher);
    if (lseek(self->archive, 0, SEEK_SET) < 0)
        return wf_fail_errno(self->err, "read its archive");
    WF_TRY(
        wf_tar_split_start(&split, wf_path_join(&self->tree->arena, self->folder, WF_TAR_SPLIT), self->err));
    int status = wf_tar_open_split(&self->tar, self->archive, &hasher, &split, self->reader.stop, self->err);
    if (status == WF_OK)
        status = read_entries(self, take);
    wf_tar_close(&self->tar);
    WF_TRY(status);
    WF_TRY(wf_digest_expect("its uncompressed content", self->diff_id,
                            wf_digest_text(&self->scratch, wf_hasher_finish(&hasher)), self->err));
    self->tar_size = split.length;
    return wf_tar_split_finish(&split, self->err);
}

static int unpack(unpacker *self)
{
    WF_TRY(read_archive(self, unpack_entry));
    /* The tar-split must then keep their bytes itself. */
    if (forget_replaced(self))
        WF_TRY(read_archive(self, refer_to_file));
    WF_TRY(wf_arena_check(&self->tree->arena, self->err));
    return finish_folders(self, &self->tree->root);
}

int wf_layer_unpack(uint64_t *tar_size, wf_layer_tree *tree, int fd, const char *diff_id, const char *folder,
                    const wf_image_store *store, wf_error *err)
{
    const char *root = wf_path_join(&tree->arena, folder, "root");
    WF_AUTO_FD int root_fd = -1;
    if (mkdir(root, 0700) == 0)
        root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0)
        return wf_fail_errno(err, "make the folder %s", root);
    unpacker self = {.tree = tree,
                     .archive = fd,
                     .diff_id = diff_id,
                     .reader = {.hold = store->locks, .stop = store->images->stop},
                     .folder = folder,
                     .root = root_fd,
                     .devices = wf_map(&tree->arena),
                     .err = err};
    int status = unpack(&self);
    wf_buf_free(&self.files);
    wf_arena_free(&self.scratch);
    WF_TRY(status);
    *tar_size = self.tar_size;
    return wf_layer_tree_save(tree, folder, err);
}

/* The parts of file.h that walk folders, and folder_entries.h. */
#include "base/file.h"

#include "base/folder_entries.h"

#include <errno.h>
#include <unistd.h>

void wf_close_dir(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(*dir);
    errno = saved;
}

DIR *wf_open_dir(int at, const char *path, int flags)
{
    WF_AUTO_FD int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
    if (fd < 0)
        return NULL;
    DIR *dir = fdopendir(fd);
    if (dir)
        wf_take_fd(&fd);
    return dir;
}

const struct dirent *wf_next_entry(DIR *dir)
{
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(dir);
    } while (entry && (wf_streq(entry->d_name, ".") || wf_streq(entry->d_name, "..")));
    return entry;
}

int wf_list_folder(wf_value **out, wf_arena *arena, int at, const char *path, wf_error *err)
{
    WF_AUTO_DIR DIR *dir = wf_open_dir(at, path, 0);
    if (!dir)
        return wf_fail_errno(err, "list %s", path);
    wf_value *names = wf_array(arena);
    for (const struct dirent *entry; (entry = wf_next_entry(dir));)
        wf_push(arena, names, wf_string_copy(arena, wf_span_of(entry->d_name)));
    if (errno)
        return wf_fail_errno(err, "list %s", path);
    wf_sort_strings(names);
    *out = names;
    return wf_arena_check(arena, err);
}

void wf_note_resource_error(wf_arena *arena)
{
    if (!wf_is_resource_error(errno))
        return;
    arena->failed = true;
    arena->resource_errno = errno;
}

const wf_value *wf_names_in(wf_arena *arena, const char *path)
{
    wf_value *names;
    wf_error ignored;
    errno = 0;
    if (wf_list_folder(&names, arena, AT_FDCWD, path, &ignored) == 0)
        return names;
    wf_note_resource_error(arena);
    return NULL;
}

static int stat_no_follow(struct statx *out, int at, const char *path, unsigned wanted)
{
    return statx(at, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, wanted, out);
}

bool wf_is_mount_point(int at, const char *path)
{
    struct statx info;
    return stat_no_follow(&info, at, path, 0) == 0 && info.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* An entry of the tree that is being removed, linked to the folder that holds it. */
typedef struct tree_entry {
    const struct tree_entry *parent;
    const char *name;
} tree_entry;

static void write_path(wf_buf *out, const tree_entry *entry)
{
    if (entry->parent) {
        write_path(out, entry->parent);
        wf_buf_putc(out, '/');
    }
    wf_buf_puts(out, entry->name);
}

/* Adds the entry's path to the list in `mounts` if it is a mount point. */
static bool note_mount(wf_buf *mounts, int at, const tree_entry *entry)
{
    if (!wf_is_mount_point(at, entry->name))
        return false;
    if (mounts->len)
        wf_buf_puts(mounts, ", ");
    write_path(mounts, entry);
    return true;
}

static int remove_entry(wf_buf *mounts, int at, const tree_entry *entry, bool is_folder);

/* Removes what a folder holds. Goes on past what it cannot remove, and returns the first errno or 0. */
static int empty_folder(wf_buf *mounts, int at, const tree_entry *folder)
{
    WF_AUTO_DIR DIR *dir = wf_open_dir(at, folder->name, O_NOFOLLOW);
    if (!dir)
        return errno;
    int cause = 0;
    for (const struct dirent *entry; (entry = wf_next_entry(dir));) {
        tree_entry child = {.parent = folder, .name = entry->d_name};
        int failure = remove_entry(mounts, dirfd(dir), &child, entry->d_type == DT_DIR);
        if (!cause)
            cause = failure;
    }
    return cause;
}

/* Removes a file or a whole folder, and returns 0 or an errno. `is_folder` is false if that is not known. */
static int remove_entry(wf_buf *mounts, int at, const tree_entry *entry, bool is_folder)
{
    if (!is_folder && (unlinkat(at, entry->name, 0) == 0 || errno == ENOENT))
        return 0;
    int cause = is_folder ? EISDIR : errno;
    if (note_mount(mounts, at, entry))
        return EBUSY;
    if (cause != EISDIR)
        return cause;
    cause = empty_folder(mounts, at, entry);
    if (cause == EACCES && fchmodat(at, entry->name, 0700, 0) == 0)
        cause = empty_folder(mounts, at, entry);
    if (unlinkat(at, entry->name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    return cause ? cause : errno;
}

int wf_remove_tree(int at, const char *path, wf_error *err)
{
    WF_AUTO_BUF wf_buf mounts = {0};
    errno = remove_entry(&mounts, at, &(tree_entry){.name = path}, false);
    if (mounts.len)
        return wf_fail(err, WF_ESYSTEM, "cannot remove %s: what is mounted on %s was left alone; unmount it",
                       path, wf_buf_text(&mounts));
    if (errno)
        return wf_fail_errno(err, "remove %s", path);
    return WF_OK;
}

void wf_discard_tree(const char *path)
{
    WF_AUTO_BUF wf_buf mounts = {0};
    remove_entry(&mounts, AT_FDCWD, &(tree_entry){.name = path}, false);
}

int wf_link_tree(const char *from, const char *to, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    wf_value *names = NULL;
    if (!wf_is_folder(from)) {
        if (link(from, to) == 0 || errno == EEXIST)
            return WF_OK;
        return wf_copy_file(from, to, err);
    }
    WF_TRY(wf_list_folder(&names, &arena, AT_FDCWD, from, err));
    WF_TRY(wf_make_folders(to, 0700, err));
    WF_EACH(name, names)
        WF_TRY(wf_link_tree(wf_path_join(&arena, from, name->value->text),
                            wf_path_join(&arena, to, name->value->text), err));
    return wf_arena_check(&arena, err);
}

uint64_t wf_tree_size(int at, const char *path)
{
    struct statx info;
    if (stat_no_follow(&info, at, path, STATX_TYPE | STATX_BLOCKS) < 0 ||
        info.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return 0;
    uint64_t size = info.stx_blocks * 512;
    if (!S_ISDIR(info.stx_mode))
        return size;
    WF_AUTO_DIR DIR *dir = wf_open_dir(at, path, O_NOFOLLOW);
    if (!dir)
        return size;
    for (const struct dirent *entry; (entry = wf_next_entry(dir));)
        size += wf_tree_size(dirfd(dir), entry->d_name);
    return size;
}

/* A walk through a folder. */
typedef struct tree_walk {
    wf_tree_visitor *visit;
    void *user;
    wf_buf path;
    dev_t device;
} tree_walk;

static bool walk_folder(tree_walk *walk, int at, const char *name, int depth)
{
    enum { MAX_DEPTH = 200 };
    WF_AUTO_DIR DIR *dir = depth <= MAX_DEPTH ? wf_open_dir(at, name, O_NOFOLLOW) : NULL;
    if (!dir)
        return false;
    bool is_whole = true;
    size_t length = walk->path.len;
    for (const struct dirent *entry; (entry = wf_next_entry(dir));) {
        struct stat info;
        if (length)
            wf_buf_putc(&walk->path, '/');
        wf_buf_puts(&walk->path, entry->d_name);
        if (walk->path.failed)
            return false;
        if (fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            is_whole = false;
        else if (walk->visit(walk->user, walk->path.ptr, &info) && S_ISDIR(info.st_mode))
            is_whole &=
                info.st_dev == walk->device && walk_folder(walk, dirfd(dir), entry->d_name, depth + 1);
        wf_buf_resize(&walk->path, length);
    }
    return is_whole && !errno;
}

bool wf_walk_tree(int at, const char *folder, wf_tree_visitor *visit, void *user)
{
    struct stat info;
    if (fstatat(at, folder, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    tree_walk walk = {.visit = visit, .user = user, .device = info.st_dev};
    bool is_whole = walk_folder(&walk, at, folder, 0);
    wf_buf_free(&walk.path);
    return is_whole;
}

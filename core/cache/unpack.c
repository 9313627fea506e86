/* libarchive's own disk writer changes the process's folder and umask, so entries are written here. */
#include "cache/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <unistd.h>

/* A folder's mode and time are set last: it may be read-only, and filling it changes its time. */
typedef struct folder {
    struct folder *next;
    const char *name;
    mode_t mode;
    struct timespec times[2];
} folder;

typedef struct unpacker {
    const wf_unpacking *options;
    struct archive *archive;
    wf_arena arena;
    folder *folders;
    const char *root; /* the one that root_fd is open on */
    int root_fd;
    wf_value *leaves; /* roots that the archive made as files or links */
    wf_error *err;
} unpacker;

static int damaged(const unpacker *u)
{
    const char *cause = archive_error_string(u->archive);
    return wf_fail(u->err, WF_EINVAL, "the archive is damaged: %s", cause ? cause : "it cannot be read");
}

static int refuse(const unpacker *u, const char *name)
{
    return wf_fail(u->err, WF_EINVAL, "the archive's entry '%s' points outside its folder", name);
}

static int enter(int parent, const char *name, bool replace)
{
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC, fd = openat(parent, name, flags);
    if (fd >= 0 || (errno != ENOENT && (!replace || unlinkat(parent, name, 0) < 0)))
        return fd;
    return mkdirat(parent, name, 0777) < 0 && errno != EEXIST ? -1 : openat(parent, name, flags);
}

/* Finds which root an entry belongs to, and the rest of its name. */
static int split_name(unpacker *u, const char *name, const char **root, wf_span *rest)
{
    *root = u->options->base;
    *rest = wf_span_of(name);
    wf_span piece;
    uint64_t index;
    if (!*root && wf_split(rest, '/', &piece) && wf_parse_digits(piece, 10, &index) &&
        index < wf_value_count(u->options->roots))
        *root = wf_value_text(wf_value_at(u->options->roots, index));
    for (wf_span scan = *rest; wf_split(&scan, '/', &piece);)
        if (!piece.len || wf_span_is(piece, ".."))
            return refuse(u, name);
    return *root && !wf_find(u->leaves, *root) ? WF_OK : refuse(u, name);
}

/* Opens the folder that holds an entry, and gives the entry's name in it. */
static int locate(int *parent, const char **leaf, wf_arena *scratch, unpacker *u, const char *name,
                  bool is_folder)
{
    const char *root;
    wf_span rest, piece;
    WF_TRY(split_name(u, name, &root, &rest));
    if (!rest.len && !is_folder) {
        if (u->options->base)
            return refuse(u, name);
        wf_set(&u->arena, u->leaves, root, NULL);
        *leaf = wf_path_name(root);
        *parent = wf_fs_open_folder(u->options->fs, wf_path_parent(scratch, root));
        return *parent < 0 ? wf_fail_errno(u->err, "make the folder of %s", root) : WF_OK;
    }
    if (root != u->root) {
        wf_close(&u->root_fd);
        u->root = root;
        u->root_fd = wf_fs_open_folder(u->options->fs, root);
    }
    *parent = u->root_fd < 0 ? -1 : fcntl(u->root_fd, F_DUPFD_CLOEXEC, 0);
    *leaf = ".";
    while (*parent >= 0 && wf_split(&rest, '/', &piece)) {
        *leaf = wf_strndup(scratch, piece.ptr, piece.len);
        if (!rest.len)
            break;
        WF_AUTO_FD int above = *parent;
        *parent = enter(above, *leaf, false);
        if (*parent < 0 && errno == ENOTDIR)
            return wf_fail(u->err, WF_EINVAL, "cannot unpack '%s': '%s' is a link or a file, not a folder",
                           name, *leaf);
    }
    return *parent < 0 ? wf_fail_errno(u->err, "unpack '%s' into %s", name, root) : WF_OK;
}

static int write_content(unpacker *u, int fd, const char *name)
{
    char chunk[128 * 1024];
    for (la_ssize_t got; (got = archive_read_data(u->archive, chunk, sizeof chunk));) {
        if (got < 0)
            return damaged(u);
        if (wf_write_all(fd, chunk, (size_t)got) < 0)
            return wf_fail_errno(u->err, "unpack '%s'", name);
        WF_TRY(wf_stop_fail(u->options->stop, u->err));
    }
    return WF_OK;
}

static int create(int parent, const char *leaf, const char *link)
{
    if (link)
        return symlinkat(link, parent, leaf);
    return openat(parent, leaf, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int write_leaf(unpacker *u, int parent, const char *leaf, const char *link, const folder *details)
{
    int made = create(parent, leaf, link);
    if (made < 0 && errno == EEXIST &&
        (unlinkat(parent, leaf, 0) == 0 || unlinkat(parent, leaf, AT_REMOVEDIR) == 0))
        made = create(parent, leaf, link);
    if (made < 0)
        return wf_fail_errno(u->err, "unpack '%s'", details->name);
    if (!link) {
        WF_AUTO_FD int fd = made;
        int status = write_content(u, fd, details->name);
        if (status == 0 && (fchmod(fd, details->mode) < 0 || close(wf_take_fd(&fd)) < 0))
            status = wf_fail_errno(u->err, "unpack '%s'", details->name);
        if (status < 0) {
            unlinkat(parent, leaf, 0);
            return status;
        }
    }
    utimensat(parent, leaf, details->times, AT_SYMLINK_NOFOLLOW);
    return WF_OK;
}

static int write_entry(unpacker *u, struct archive_entry *entry)
{
    const char *name = archive_entry_pathname(entry);
    mode_t mode = archive_entry_mode(entry);
    const char *link = S_ISLNK(mode) ? archive_entry_symlink(entry) : NULL;
    if (!name || archive_entry_hardlink(entry) || (!S_ISREG(mode) && !S_ISDIR(mode) && !link))
        return wf_fail(u->err, WF_EINVAL, "the archive's entry '%s' is no file, folder or symbolic link",
                       name ? name : "");
    struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    folder details = {u->folders,
                      name,
                      mode & 0777,
                      {{0, UTIME_OMIT}, time.tv_sec ? time : (struct timespec){0, UTIME_OMIT}}};

    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_FD int parent = -1;
    const char *leaf = ".";
    WF_TRY(locate(&parent, &leaf, &scratch, u, name, S_ISDIR(mode)));
    if (!S_ISDIR(mode))
        return write_leaf(u, parent, leaf, link, &details);
    WF_AUTO_FD int made = enter(parent, leaf, true);
    if (made < 0)
        return wf_fail_errno(u->err, "unpack '%s'", name);
    fchmodat(made, ".", details.mode | 0700, 0);
    if (!(u->folders = WF_NEW(&u->arena, folder)))
        return wf_fail_memory(u->err);
    details.name = wf_strdup(&u->arena, name);
    *u->folders = details;
    return WF_OK;
}

static int finish_folder(unpacker *u, const folder *details)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    WF_AUTO_FD int parent = -1;
    const char *leaf = ".";
    WF_TRY(locate(&parent, &leaf, &scratch, u, details->name, true));
    WF_AUTO_FD int fd = openat(parent, leaf, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) {
        futimens(fd, details->times);
        fchmod(fd, details->mode);
    }
    return WF_OK;
}

static int read_archive(unpacker *u, int fd)
{
    if (!u->archive)
        return wf_fail_memory(u->err);
    archive_read_support_format_tar(u->archive);
    archive_read_support_filter_zstd(u->archive);
    if (archive_read_open_fd(u->archive, fd, 128 << 10) != ARCHIVE_OK)
        return damaged(u);
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(u->archive, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return damaged(u);
        WF_TRY(wf_stop_fail(u->options->stop, u->err));
        WF_TRY(write_entry(u, entry));
    }
    for (const folder *details = u->folders; details; details = details->next)
        WF_TRY(finish_folder(u, details));
    return wf_arena_check(&u->arena, u->err);
}

int wf_unpack(int fd, const wf_unpacking *unpacking, wf_error *err)
{
    unpacker u = {unpacking, archive_read_new(), .root_fd = -1, .err = err};
    u.leaves = wf_map(&u.arena);
    int status = read_archive(&u, fd);
    archive_read_free(u.archive);
    wf_close(&u.root_fd);
    wf_arena_free(&u.arena);
    return status;
}

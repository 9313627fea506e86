/* libarchive's own disk writer changes the process's folder and umask, so entries are written here. */
#include "cache/archive.h"

#include "cache/block_queue.h"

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

/* The first half of the work, on a thread of its own: from the file to tar's bytes. */
typedef struct expander {
    wf_block_queue queue;
    int fd;
    wf_error error; /* may be read once the relay has run dry */
} expander;

typedef struct unpacker {
    const wf_unpacking *options;
    struct archive *archive;
    wf_arena arena;
    folder *folders;
    const char *root; /* the one that root_fd is open on */
    int root_fd;
    wf_buf parent; /* the folder below that root that parent_fd is open on: neighbours share it */
    int parent_fd;
    wf_value *leaves;            /* roots that the archive made as files or links */
    wf_entry_visitor tiers_open; /* if set, it takes the entries, and nothing is written */
    void *user;
    wf_error *err;
} unpacker;

static bool expand_all(expander *e, struct archive *zstd)
{
    struct archive_entry *stream;
    archive_read_support_format_raw(zstd);
    archive_read_support_filter_zstd(zstd);
    if (archive_read_open_fd(zstd, e->fd, 128 << 10) != ARCHIVE_OK ||
        archive_read_next_header(zstd, &stream) != ARCHIVE_OK)
        return false;
    for (;;) {
        const void *bytes;
        size_t length;
        la_int64_t offset;
        int status = archive_read_data_block(zstd, &bytes, &length, &offset);
        if (status != ARCHIVE_OK || !wf_block_queue_give(&e->queue, (wf_span){bytes, length}))
            return status >= ARCHIVE_OK;
    }
}

static void *run_expander(void *argument)
{
    expander *e = argument;
    struct archive *zstd = archive_read_new();
    if (!zstd || !expand_all(e, zstd)) {
        const char *cause = zstd ? archive_error_string(zstd) : "out of memory";
        wf_error_set(&e->error, WF_EINVAL, "%s", cause ? cause : "it cannot be read");
    }
    wf_block_queue_flush(&e->queue);
    wf_block_queue_end(&e->queue);
    archive_read_free(zstd);
    return NULL;
}

static la_ssize_t read_tar(struct archive *archive, void *user, const void **out)
{
    expander *e = user;
    wf_span bytes = wf_block_queue_take(&e->queue);
    *out = bytes.ptr;
    if (bytes.len || !e->error.code)
        return (la_ssize_t)bytes.len;
    archive_set_error(archive, EINVAL, "%s", e->error.message);
    return ARCHIVE_FATAL;
}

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
    if (fd >= 0 || (errno != ENOENT && (!replace || errno != ENOTDIR || unlinkat(parent, name, 0) < 0)))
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

/* Opens the folder `path` below a root as u->parent_fd, making what is missing. */
static int descend(unpacker *u, wf_arena *scratch, const char *root, wf_span path, const char *name)
{
    if (root == u->root && u->parent_fd >= 0 && wf_span_is(path, wf_buf_text(&u->parent)))
        return WF_OK;
    if (root != u->root) {
        wf_close(&u->root_fd);
        u->root = root;
        u->root_fd = wf_fs_open_folder(u->options->fs, root);
    }
    wf_close(&u->parent_fd);
    u->parent_fd = u->root_fd < 0 ? -1 : fcntl(u->root_fd, F_DUPFD_CLOEXEC, 0);
    for (wf_span rest = path, piece; u->parent_fd >= 0 && wf_split(&rest, '/', &piece);) {
        const char *step = wf_strndup(scratch, piece.ptr, piece.len);
        WF_AUTO_FD int above = u->parent_fd;
        u->parent_fd = enter(above, step, false);
        if (u->parent_fd < 0 && errno == ENOTDIR)
            return wf_fail(u->err, WF_EINVAL, "cannot unpack '%s': '%s' is a link or a file, not a folder",
                           name, step);
    }
    if (u->parent_fd < 0)
        return wf_fail_errno(u->err, "unpack '%s' into %s", name, root);
    wf_buf_free(&u->parent);
    wf_buf_add(&u->parent, path.ptr, path.len);
    return wf_buf_check(&u->parent, u->err);
}

/* Opens the folder that holds an entry as u->parent_fd, and gives the entry's name in it. */
static int locate(const char **leaf, wf_arena *scratch, unpacker *u, const char *name, bool is_folder)
{
    const char *root;
    wf_span rest;
    WF_TRY(split_name(u, name, &root, &rest));
    if (!rest.len && !is_folder) {
        if (u->options->base)
            return refuse(u, name);
        wf_set(&u->arena, u->leaves, root, NULL);
        *leaf = wf_path_name(root);
        u->root = NULL;
        wf_close(&u->parent_fd);
        u->parent_fd = wf_fs_open_folder(u->options->fs, wf_path_parent(scratch, root));
        return u->parent_fd < 0 ? wf_fail_errno(u->err, "make the folder of %s", root) : WF_OK;
    }
    rest.len -= rest.len && rest.ptr[rest.len - 1] == '/';
    size_t above = rest.len;
    while (above && rest.ptr[above - 1] != '/')
        above--;
    *leaf = rest.len ? wf_strndup(scratch, rest.ptr + above, rest.len - above) : ".";
    return descend(u, scratch, root, (wf_span){rest.ptr, above}, name);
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
    if (made < 0 && errno == EEXIST && !u->options->keep_files &&
        (unlinkat(parent, leaf, 0) == 0 || unlinkat(parent, leaf, AT_REMOVEDIR) == 0))
        made = create(parent, leaf, link);
    if (made < 0)
        return wf_fail_errno(u->err, "unpack '%s'", details->name);
    if (!link) {
        WF_AUTO_FD int fd = made;
        int status = write_content(u, fd, details->name);
        futimens(fd, details->times);
        if (status == 0 && (fchmod(fd, details->mode) < 0 || close(wf_take_fd(&fd)) < 0))
            status = wf_fail_errno(u->err, "unpack '%s'", details->name);
        if (status < 0)
            unlinkat(parent, leaf, 0);
        return status;
    }
    utimensat(parent, leaf, details->times, AT_SYMLINK_NOFOLLOW);
    return WF_OK;
}

static int take_entry(unpacker *u, struct archive_entry *entry)
{
    const char *name = archive_entry_pathname(entry);
    mode_t mode = archive_entry_mode(entry);
    const char *link = S_ISLNK(mode) ? archive_entry_symlink(entry) : NULL;
    if (!name || archive_entry_hardlink(entry) || (!S_ISREG(mode) && !S_ISDIR(mode) && !link))
        return wf_fail(u->err, WF_EINVAL, "the archive's entry '%s' is no file, folder or symbolic link",
                       name ? name : "");
    if (u->tiers_open)
        return u->tiers_open(u->user, name, S_ISDIR(mode), u->err);
    struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    folder details = {u->folders,
                      name,
                      mode & 0777,
                      {{0, UTIME_OMIT}, time.tv_sec ? time : (struct timespec){0, UTIME_OMIT}}};

    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *leaf = ".";
    WF_TRY(locate(&leaf, &scratch, u, name, S_ISDIR(mode)));
    if (!S_ISDIR(mode))
        return write_leaf(u, u->parent_fd, leaf, link, &details);
    struct stat there;
    if (u->options->keep_folders && fstatat(u->parent_fd, leaf, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(there.st_mode))
        return WF_OK;
    WF_AUTO_FD int made = enter(u->parent_fd, leaf, !u->options->keep_files);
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
    const char *leaf = ".";
    WF_TRY(locate(&leaf, &scratch, u, details->name, true));
    WF_AUTO_FD int fd = openat(u->parent_fd, leaf, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) {
        futimens(fd, details->times);
        fchmod(fd, details->mode);
    }
    return WF_OK;
}

static int read_archive(unpacker *u, expander *source)
{
    if (!u->archive)
        return wf_fail_memory(u->err);
    archive_read_support_format_tar(u->archive);
    if (archive_read_open(u->archive, source, NULL, read_tar, NULL) != ARCHIVE_OK)
        return damaged(u);
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(u->archive, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return damaged(u);
        WF_TRY(wf_stop_fail(u->options->stop, u->err));
        WF_TRY(take_entry(u, entry));
    }
    for (const folder *details = u->folders; details; details = details->next)
        WF_TRY(finish_folder(u, details));
    return wf_arena_check(&u->arena, u->err);
}

static int read_file(int fd, const wf_unpacking *unpacking, wf_entry_visitor tiers_open, void *user,
                     wf_error *err)
{
    expander source = {.fd = fd};
    WF_TRY(wf_block_queue_start(&source.queue, run_expander, &source, err));
    unpacker u = {unpacking,    archive_read_new(), .root_fd = -1, .parent_fd = -1, .tiers_open = tiers_open,
                  .user = user, .err = err};
    u.leaves = wf_map(&u.arena);
    int status = read_archive(&u, &source);
    archive_read_free(u.archive);
    wf_block_queue_finish(&source.queue);
    wf_close(&u.root_fd);
    wf_close(&u.parent_fd);
    wf_buf_free(&u.parent);
    wf_arena_free(&u.arena);
    return status;
}

int wf_unpack(int fd, const wf_unpacking *unpacking, wf_error *err)
{
    return read_file(fd, unpacking, NULL, NULL, err);
}

int wf_archive_list(int fd, wf_entry_visitor tiers_open, void *user, wf_error *err)
{
    return read_file(fd, &(wf_unpacking){0}, tiers_open, user, err);
}

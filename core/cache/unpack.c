/* Unpacks and lists archives. libarchive's own disk writer changes the process's folder and umask, so entries
 * are written here. */
#include "cache/archive.h"

#include "base/libarchive.h"
#include "cache/block_queue.h"

#include <errno.h>
#include <unistd.h>

/* An entry's mode and times. Those of folders are kept in a list and set last: a folder may be read-only, and
 * filling it changes its time. */
typedef struct entry_details {
    struct entry_details *next;
    const char *name;
    mode_t mode;
    struct timespec times[2];
} entry_details;

/* The first half of the work, on a thread of its own: from the file to tar's bytes. */
typedef struct zstd_stage {
    wf_block_queue queue;
    int fd;
    wf_error error; /* may be read once the queue is empty and ended */
} zstd_stage;

typedef struct unpack_state {
    const wf_unpacking *options;
    struct archive *archive;
    wf_arena arena;
    entry_details *folders;
    const char *root; /* the one that root_fd is open on */
    int root_fd;
    wf_buf parent; /* the folder below that root that parent_fd is open on: neighbours share it */
    int parent_fd;
    wf_value *leaves;       /* roots that the archive made as files or links */
    wf_entry_visitor visit; /* if set, it takes the entries, and nothing is written */
    void *user;
    wf_error *err;
} unpack_state;

static bool expand_all(zstd_stage *expander, struct archive *zstd)
{
    struct archive_entry *stream;
    dl_archive_read_support_format_raw(zstd);
    dl_archive_read_support_filter_zstd(zstd);
    if (dl_archive_read_open_fd(zstd, expander->fd, 128 << 10) != ARCHIVE_OK ||
        dl_archive_read_next_header(zstd, &stream) != ARCHIVE_OK)
        return false;
    for (;;) {
        const void *bytes;
        size_t length;
        la_int64_t offset;
        int status = dl_archive_read_data_block(zstd, &bytes, &length, &offset);
        if (status != ARCHIVE_OK || !wf_block_queue_give(&expander->queue, (wf_span){bytes, length}))
            return status >= ARCHIVE_OK;
    }
}

static void *run_expander(void *argument)
{
    zstd_stage *expander = argument;
    struct archive *zstd = dl_archive_read_new();
    if (!zstd || !expand_all(expander, zstd)) {
        const char *cause = zstd ? dl_archive_error_string(zstd) : "out of memory";
        wf_error_set(&expander->error, WF_EINVAL, "%s", cause ? cause : "it cannot be read");
    }
    wf_block_queue_flush(&expander->queue);
    wf_block_queue_end(&expander->queue);
    dl_archive_read_free(zstd);
    return NULL;
}

static la_ssize_t read_tar(struct archive *archive, void *user, const void **out)
{
    zstd_stage *expander = user;
    wf_span bytes = wf_block_queue_take(&expander->queue);
    *out = bytes.ptr;
    if (bytes.len || !expander->error.code)
        return (la_ssize_t)bytes.len;
    dl_archive_set_error(archive, EINVAL, "%s", expander->error.message);
    return ARCHIVE_FATAL;
}

static int fail_damaged(const unpack_state *unpacker)
{
    const char *cause = dl_archive_error_string(unpacker->archive);
    return wf_fail(unpacker->err, WF_EINVAL, "the archive is damaged: %s",
                   cause ? cause : "it cannot be read");
}

static int fail_outside(const unpack_state *unpacker, const char *name)
{
    return wf_fail(unpacker->err, WF_EINVAL, "the archive's entry '%s' points outside its folder", name);
}

/* Opens a folder, and makes it if it is missing. With `replace`, a file or link in its place is removed.
 * Fails as a system call does. */
static int enter(int parent, const char *name, bool replace)
{
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(parent, name, flags);
    if (fd >= 0)
        return fd;
    if (replace && errno == ENOTDIR) {
        if (unlinkat(parent, name, 0) < 0)
            return -1;
    } else if (errno != ENOENT) {
        return -1;
    }
    if (mkdirat(parent, name, 0777) < 0 && errno != EEXIST)
        return -1;
    return openat(parent, name, flags);
}

/* Finds which root an entry belongs to, and the rest of its name. */
static int split_name(unpack_state *unpacker, const char *name, const char **root, wf_span *rest)
{
    *root = unpacker->options->base;
    *rest = wf_span_of(name);
    wf_span piece;
    uint64_t index;
    if (!*root && wf_split(rest, '/', &piece) && wf_parse_digits(piece, 10, &index) &&
        index < wf_value_count(unpacker->options->roots))
        *root = wf_value_text(wf_value_at(unpacker->options->roots, index));
    for (wf_span scan = *rest; wf_split(&scan, '/', &piece);)
        if (!piece.len || wf_span_is(piece, ".."))
            return fail_outside(unpacker, name);
    if (!*root || wf_find(unpacker->leaves, *root))
        return fail_outside(unpacker, name);
    return WF_OK;
}

/* Opens the folder `path` below a root as unpacker->parent_fd, making what is missing. */
static int descend(unpack_state *unpacker, wf_arena *scratch, const char *root, wf_span path,
                   const char *name)
{
    if (root == unpacker->root && unpacker->parent_fd >= 0 &&
        wf_span_is(path, wf_buf_text(&unpacker->parent)))
        return WF_OK;
    if (root != unpacker->root) {
        wf_close(&unpacker->root_fd);
        unpacker->root = root;
        unpacker->root_fd = wf_fs_open_folder(unpacker->options->fs, root);
    }
    wf_close(&unpacker->parent_fd);
    if (unpacker->root_fd >= 0)
        unpacker->parent_fd = fcntl(unpacker->root_fd, F_DUPFD_CLOEXEC, 0);
    for (wf_span rest = path, piece; unpacker->parent_fd >= 0 && wf_split(&rest, '/', &piece);) {
        const char *step = wf_strndup(scratch, piece.ptr, piece.len);
        WF_AUTO_FD int above = unpacker->parent_fd;
        unpacker->parent_fd = enter(above, step, false);
        if (unpacker->parent_fd < 0 && errno == ENOTDIR)
            return wf_fail(unpacker->err, WF_EINVAL,
                           "cannot unpack '%s': '%s' is a link or a file, not a folder", name, step);
    }
    if (unpacker->parent_fd < 0)
        return wf_fail_errno(unpacker->err, "unpack '%s' into %s", name, root);
    wf_buf_free(&unpacker->parent);
    wf_buf_add(&unpacker->parent, path.ptr, path.len);
    return wf_buf_check(&unpacker->parent, unpacker->err);
}

/* Opens the folder that holds an entry as unpacker->parent_fd, and gives the entry's name in it. */
static int locate(const char **leaf, wf_arena *scratch, unpack_state *unpacker, const char *name,
                  bool is_folder)
{
    const char *root;
    wf_span rest;
    WF_TRY(split_name(unpacker, name, &root, &rest));
    if (!rest.len && !is_folder) {
        if (unpacker->options->base)
            return fail_outside(unpacker, name);
        wf_set(&unpacker->arena, unpacker->leaves, root, NULL);
        *leaf = wf_path_name(root);
        unpacker->root = NULL;
        wf_close(&unpacker->parent_fd);
        unpacker->parent_fd = wf_fs_open_folder(unpacker->options->fs, wf_path_parent(scratch, root));
        if (unpacker->parent_fd < 0)
            return wf_fail_errno(unpacker->err, "make the folder of %s", root);
        return WF_OK;
    }
    if (rest.len && rest.ptr[rest.len - 1] == '/')
        rest.len--;
    size_t above = rest.len;
    while (above && rest.ptr[above - 1] != '/')
        above--;
    *leaf = ".";
    if (rest.len)
        *leaf = wf_strndup(scratch, rest.ptr + above, rest.len - above);
    return descend(unpacker, scratch, root, (wf_span){rest.ptr, above}, name);
}

static int write_content(unpack_state *unpacker, int fd, const char *name)
{
    char chunk[128 * 1024];
    for (;;) {
        la_ssize_t got = dl_archive_read_data(unpacker->archive, chunk, sizeof chunk);
        if (got == 0)
            return WF_OK;
        if (got < 0)
            return fail_damaged(unpacker);
        if (wf_write_all(fd, chunk, (size_t)got) < 0)
            return wf_fail_errno(unpacker->err, "unpack '%s'", name);
        WF_TRY(wf_stop_fail(unpacker->options->stop, unpacker->err));
    }
}

static int create(int parent, const char *leaf, const char *link)
{
    if (link)
        return symlinkat(link, parent, leaf);
    return openat(parent, leaf, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

/* Writes a file, or a link to `link` if that is not NULL. */
static int write_leaf(unpack_state *unpacker, int parent, const char *leaf, const char *link,
                      const entry_details *details)
{
    int made = create(parent, leaf, link);
    if (made < 0 && errno == EEXIST && !unpacker->options->keep_files) {
        if (unlinkat(parent, leaf, 0) == 0 || unlinkat(parent, leaf, AT_REMOVEDIR) == 0)
            made = create(parent, leaf, link);
    }
    if (made < 0)
        return wf_fail_errno(unpacker->err, "unpack '%s'", details->name);
    if (link) {
        utimensat(parent, leaf, details->times, AT_SYMLINK_NOFOLLOW);
        return WF_OK;
    }
    WF_AUTO_FD int fd = made;
    int status = write_content(unpacker, fd, details->name);
    futimens(fd, details->times);
    if (status == 0 && (fchmod(fd, details->mode) < 0 || close(wf_take_fd(&fd)) < 0))
        status = wf_fail_errno(unpacker->err, "unpack '%s'", details->name);
    if (status < 0)
        unlinkat(parent, leaf, 0);
    return status;
}

/* Makes a folder, and notes it for finish_folder. */
static int write_folder(unpack_state *unpacker, const char *leaf, entry_details details)
{
    struct stat there;
    if (unpacker->options->keep_folders &&
        fstatat(unpacker->parent_fd, leaf, &there, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(there.st_mode))
        return WF_OK;
    WF_AUTO_FD int made = enter(unpacker->parent_fd, leaf, !unpacker->options->keep_files);
    if (made < 0)
        return wf_fail_errno(unpacker->err, "unpack '%s'", details.name);
    fchmodat(made, ".", details.mode | 0700, 0);
    details.next = unpacker->folders;
    unpacker->folders = WF_NEW(&unpacker->arena, entry_details);
    if (!unpacker->folders)
        return wf_fail_memory(unpacker->err);
    details.name = wf_strdup(&unpacker->arena, details.name);
    *unpacker->folders = details;
    return WF_OK;
}

static int take_entry(unpack_state *unpacker, struct archive_entry *entry)
{
    const char *name = dl_archive_entry_pathname(entry);
    mode_t mode = dl_archive_entry_mode(entry);
    const char *link = NULL;
    if (S_ISLNK(mode))
        link = dl_archive_entry_symlink(entry);
    if (!name || dl_archive_entry_hardlink(entry) || (!S_ISREG(mode) && !S_ISDIR(mode) && !link))
        return wf_fail(unpacker->err, WF_EINVAL,
                       "the archive's entry '%s' is no file, folder or symbolic link", name ? name : "");
    if (unpacker->visit)
        return unpacker->visit(unpacker->user, name, S_ISDIR(mode), unpacker->err);
    entry_details details = {.name = name, .mode = mode & 0777, .times = {{0, UTIME_OMIT}, {0, UTIME_OMIT}}};
    if (dl_archive_entry_mtime(entry))
        details.times[1] =
            (struct timespec){dl_archive_entry_mtime(entry), dl_archive_entry_mtime_nsec(entry)};

    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *leaf = ".";
    WF_TRY(locate(&leaf, &scratch, unpacker, name, S_ISDIR(mode)));
    if (S_ISDIR(mode))
        return write_folder(unpacker, leaf, details);
    return write_leaf(unpacker, unpacker->parent_fd, leaf, link, &details);
}

static int finish_folder(unpack_state *unpacker, const entry_details *details)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *leaf = ".";
    WF_TRY(locate(&leaf, &scratch, unpacker, details->name, true));
    WF_AUTO_FD int fd = openat(unpacker->parent_fd, leaf, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) {
        futimens(fd, details->times);
        fchmod(fd, details->mode);
    }
    return WF_OK;
}

static int read_archive(unpack_state *unpacker, zstd_stage *source)
{
    if (!unpacker->archive)
        return wf_fail_memory(unpacker->err);
    dl_archive_read_support_format_tar(unpacker->archive);
    if (dl_archive_read_open(unpacker->archive, source, NULL, read_tar, NULL) != ARCHIVE_OK)
        return fail_damaged(unpacker);
    for (;;) {
        struct archive_entry *entry;
        int status = dl_archive_read_next_header(unpacker->archive, &entry);
        if (status == ARCHIVE_EOF)
            break;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_damaged(unpacker);
        WF_TRY(wf_stop_fail(unpacker->options->stop, unpacker->err));
        WF_TRY(take_entry(unpacker, entry));
    }
    for (const entry_details *details = unpacker->folders; details; details = details->next)
        WF_TRY(finish_folder(unpacker, details));
    return wf_arena_check(&unpacker->arena, unpacker->err);
}

static int read_file(int fd, const wf_unpacking *unpacking, wf_entry_visitor visit, void *user, wf_error *err)
{
    WF_TRY(wf_libarchive_load(err));
    zstd_stage source = {.fd = fd};
    WF_TRY(wf_block_queue_start(&source.queue, run_expander, &source, err));
    unpack_state unpacker = {.options = unpacking,
                             .archive = dl_archive_read_new(),
                             .root_fd = -1,
                             .parent_fd = -1,
                             .visit = visit,
                             .user = user,
                             .err = err};
    unpacker.leaves = wf_map(&unpacker.arena);
    int status = read_archive(&unpacker, &source);
    dl_archive_read_free(unpacker.archive);
    wf_block_queue_finish(&source.queue);
    wf_close(&unpacker.root_fd);
    wf_close(&unpacker.parent_fd);
    wf_buf_free(&unpacker.parent);
    wf_arena_free(&unpacker.arena);
    return status;
}

int wf_unpack(int fd, const wf_unpacking *unpacking, wf_error *err)
{
    return read_file(fd, unpacking, NULL, NULL, err);
}

int wf_archive_list(int fd, wf_entry_visitor visit, void *user, wf_error *err)
{
    return read_file(fd, &(wf_unpacking){0}, visit, user, err);
}

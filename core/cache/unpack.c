/* Unpacks and lists archives. libarchive's own disk writer changes the process's folder and umask, so entries
 * are written here. */
#include "cache/archive.h"

#include "cache/archive_reader.h"
#include "cache/existing_file.h"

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
    if (!*root)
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
    bool is_leaf_root = !rest.len && !is_folder;
    if (!is_leaf_root && wf_find(unpacker->leaves, root))
        return fail_outside(unpacker, name);
    if (is_leaf_root) {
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
            return wf_archive_fail_damaged(unpacker->archive, unpacker->err);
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

/* Writes a file, or a link to `link` if that is not NULL. `existing` has the part of the content that has
 * been read already. */
static int write_leaf(unpack_state *unpacker, int parent, const char *leaf, const char *link,
                      const entry_details *details, const wf_existing_file *existing)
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
    int status = WF_OK;
    if (existing && wf_existing_file_copy_start(existing, fd) < 0)
        status = wf_fail_errno(unpacker->err, "unpack '%s'", details->name);
    if (status == 0)
        status = write_content(unpacker, fd, details->name);
    futimens(fd, details->times);
    if (status == 0 && (fchmod(fd, details->mode) < 0 || close(wf_take_fd(&fd)) < 0))
        status = wf_fail_errno(unpacker->err, "unpack '%s'", details->name);
    if (status < 0)
        unlinkat(parent, leaf, 0);
    return status;
}

/* Writes a file or link unless the one that is there is the same. */
static int rewrite_leaf(unpack_state *unpacker, const char *leaf, const char *link, entry_details *details)
{
    const wf_rewriting *rewriting = unpacker->options->rewriting;
    WF_AUTO_EXISTING wf_existing_file existing = {.fd = -1};
    WF_TRY(wf_existing_file_compare(&existing, unpacker->parent_fd, leaf, link, unpacker->archive,
                                    unpacker->err));
    if (existing.is_same) {
        if (!link && existing.mode != details->mode && fchmod(existing.fd, details->mode) < 0)
            return wf_fail_errno(unpacker->err, "unpack '%s'", details->name);
        return WF_OK;
    }
    if (existing.is_there && rewriting->only_adds)
        return wf_fail(unpacker->err, WF_EEXISTS, "another entry has left another %s", leaf);
    struct timespec *modified = &details->times[1];
    if (!rewriting->latest)
        modified->tv_nsec = UTIME_OMIT;
    else if (modified->tv_nsec == UTIME_OMIT || modified->tv_sec >= rewriting->latest)
        *modified = (struct timespec){.tv_sec = rewriting->latest};
    return write_leaf(unpacker, unpacker->parent_fd, leaf, link, details, &existing);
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

/* Gives a second name to a file that the archive has made. */
static int write_hard_link(unpack_state *unpacker, const char *name, const char *target)
{
    WF_AUTO_ARENA wf_arena scratch = {0};
    const char *target_leaf = ".", *leaf = ".";
    WF_TRY(locate(&target_leaf, &scratch, unpacker, target, false));
    WF_AUTO_FD int target_parent = fcntl(unpacker->parent_fd, F_DUPFD_CLOEXEC, 0);
    WF_TRY(locate(&leaf, &scratch, unpacker, name, false));
    unlinkat(unpacker->parent_fd, leaf, 0);
    if (linkat(target_parent, target_leaf, unpacker->parent_fd, leaf, 0) < 0)
        return wf_fail_errno(unpacker->err, "unpack '%s'", name);
    return WF_OK;
}

static int take_entry(void *user, struct archive *archive, struct archive_entry *entry, wf_error *err)
{
    unpack_state *unpacker = user;
    unpacker->archive = archive;
    const char *name = dl_archive_entry_pathname(entry);
    const char *first_name = dl_archive_entry_hardlink(entry);
    mode_t mode = dl_archive_entry_mode(entry);
    const char *link = NULL;
    if (S_ISLNK(mode))
        link = dl_archive_entry_symlink(entry);
    if (first_name && unpacker->options->hard_links)
        return write_hard_link(unpacker, name, first_name);
    if (first_name || (!S_ISREG(mode) && !S_ISDIR(mode) && !link))
        return wf_fail(err, WF_EINVAL, "the archive's entry '%s' is no file, folder or symbolic link", name);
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
    if (unpacker->options->rewriting)
        return rewrite_leaf(unpacker, leaf, link, &details);
    return write_leaf(unpacker, unpacker->parent_fd, leaf, link, &details, NULL);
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

static int read_archive(unpack_state *unpacker, int fd)
{
    WF_TRY(wf_archive_read(fd, unpacker->options->stop, take_entry, unpacker, unpacker->err));
    for (const entry_details *details = unpacker->folders; details; details = details->next)
        WF_TRY(finish_folder(unpacker, details));
    return wf_arena_check(&unpacker->arena, unpacker->err);
}

static int read_file(int fd, const wf_unpacking *unpacking, wf_entry_visitor visit, void *user, wf_error *err)
{
    unpack_state unpacker = {
        .options = unpacking, .root_fd = -1, .parent_fd = -1, .visit = visit, .user = user, .err = err};
    unpacker.leaves = wf_map(&unpacker.arena);
    int status = read_archive(&unpacker, fd);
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

#include "git/manifest_parts.h"

#include "base/open_beneath.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* A stamp is "MODE ID INODE SIZE MODIFIED CHANGED", and its first two fields have these lengths. */
enum { MODE_LENGTH = 7, CONTENT_LENGTH = MODE_LENGTH + GIT_OID_HEXSZ + 1, STAMP_SIZE = 128 };
#define MILLISECOND_NS 1000000L
#define LINK_MODE "120000"

/* A file that is written over. */
typedef struct outdated_file {
    git_index_entry *entry;
    struct stat was; /* zeroed if there was none */
} outdated_file;

static const char *stamp_of(char out[STAMP_SIZE], const git_index_entry *entry)
{
    char id[GIT_OID_HEXSZ + 1];
    snprintf(out, STAMP_SIZE, "%06o %s %u %u %d.%u %d.%u", entry->mode,
             git_oid_tostr(id, sizeof id, &entry->id), entry->ino, entry->file_size, entry->mtime.seconds,
             entry->mtime.nanoseconds, entry->ctime.seconds, entry->ctime.nanoseconds);
    return out;
}

bool wf_manifest_is_touched(int folder, const wf_entry *file)
{
    struct stat info;
    if (fstatat(folder, file->key, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        wf_value_length(file->value) < CONTENT_LENGTH)
        return true;
    char stamp[STAMP_SIZE];
    git_index_entry now = {.mode = GIT_FILEMODE_BLOB};
    wf_index_entry_set_status(&now, &info);
    return !wf_streq(stamp_of(stamp, &now) + CONTENT_LENGTH, wf_value_text(file->value) + CONTENT_LENGTH);
}

bool wf_manifest_is_submodule(const wf_entry *file)
{
    return wf_starts_with(wf_value_text(file->value), "160000");
}

bool wf_manifest_is_link(const wf_entry *file)
{
    return wf_starts_with(wf_value_text(file->value), LINK_MODE);
}

static int fail_attributes(const char *path, wf_error *err)
{
    return wf_fail(err, WF_ENOTWARM, "%s has changed, which may convert any file", path);
}

static bool is_attributes(const char *path)
{
    return wf_streq(wf_path_name(path), ".gitattributes");
}

/* Gives the id that an open file would have as a blob. Returns false if that is not worked out. */
static bool hash_file(git_oid *id, int fd, const struct stat *info)
{
    enum { MAX_HASHED = 8 << 20 }; /* a larger file simply counts as changed */
    WF_AUTO_BUF wf_buf content = {0};
    return fd >= 0 && S_ISREG(info->st_mode) && wf_read_all(&content, fd, MAX_HASHED) >= 0 &&
           git_odb_hash(id, wf_buf_text(&content), content.len, GIT_OBJECT_BLOB) == 0;
}

static int open_entry(int folder, const git_index_entry *entry)
{
    return openat(folder, wf_path_name(entry->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

/* Tells whether a file still has its content, after something has changed its mode, owner or links. Gives it
 * back its mode, and updates the entry's status. */
static bool restore_mode(int folder, git_index_entry *entry, const struct stat *was)
{
    WF_AUTO_FD int fd = open_entry(folder, entry);
    git_oid id;
    if (!hash_file(&id, fd, was) || !git_oid_equal(&id, &entry->id))
        return false;
    mode_t mode = (was->st_mode & 0666) | S_IRUSR | S_IWUSR;
    if (entry->mode & S_IXUSR)
        mode |= (mode & 0444) >> 2;
    struct stat info;
    if (fchmod(fd, mode) < 0 || fstat(fd, &info) < 0)
        return false;
    wf_index_entry_set_status(entry, &info);
    return true;
}

static bool is_as_stamped(int folder, git_index_entry *entry, const struct stat *info, const char *earlier)
{
    char stamp[STAMP_SIZE];
    wf_index_entry_set_status(entry, info);
    if (wf_streq(stamp_of(stamp, entry), earlier))
        return true;
    size_t before_last_field = (size_t)(strrchr(stamp, ' ') - stamp) + 1;
    return strncmp(stamp, earlier, before_last_field) == 0 && restore_mode(folder, entry, info);
}

/* Tells whether a file that is there belongs among the update's `undone`. The entry has the file's status. */
static bool is_undone(const wf_checkout_update *update, int folder, const outdated_file *file,
                      const char *path)
{
    const char *earlier = wf_text_at(update->before, path);
    char stamp[STAMP_SIZE], hex[GIT_OID_HEXSZ + 1];
    if (strlen(earlier) < CONTENT_LENGTH || !S_ISREG(file->was.st_mode))
        return false;
    if (wf_streq(stamp_of(stamp, file->entry) + CONTENT_LENGTH, earlier + CONTENT_LENGTH))
        return wf_find(update->undone_before, path);
    WF_AUTO_FD int fd = open_entry(folder, file->entry);
    git_oid id;
    return !hash_file(&id, fd, &file->was) ||
           (!git_oid_equal(&id, &file->entry->id) &&
            !wf_starts_with(earlier + MODE_LENGTH, git_oid_tostr(hex, sizeof hex, &id)));
}

/* A build tool sees the time of a link's target, which may be older than what was made through the link. */
static int fail_link(const char *path, wf_error *err)
{
    return wf_fail(err, WF_ENOTWARM, "%s is or was a link, and has changed", path);
}

int wf_tree_update_check(bool *is_current, wf_tree_update *tree, git_index_entry *entry)
{
    wf_checkout_update *update = tree->update;
    const char *path = wf_path_join(tree->arena, tree->prefix, entry->path);
    outdated_file file = {.entry = entry};
    *is_current = false;
    if (update->before) {
        char stamp[STAMP_SIZE];
        const char *earlier = wf_text_at(update->before, path);
        bool has_changed = strncmp(stamp_of(stamp, entry), earlier, CONTENT_LENGTH) != 0;
        if (has_changed && is_attributes(path))
            return fail_attributes(path, tree->files->err);
        if (has_changed && *earlier && (S_ISLNK(entry->mode) || wf_starts_with(earlier, LINK_MODE)))
            return fail_link(path, tree->files->err);
        WF_TRY(wf_file_writer_enter(tree->files, wf_folder_part(entry->path)));
        int folder = tree->files->folder_fd;
        if (fstatat(folder, wf_path_name(path), &file.was, AT_SYMLINK_NOFOLLOW) == 0)
            *is_current = is_as_stamped(folder, entry, &file.was, earlier);
        if (is_undone(update, folder, &file, path))
            wf_set(tree->arena, update->undone, path, NULL);
        if (!*is_current)
            wf_buf_add(&tree->outdated, &file, sizeof file);
    }
    if (!*is_current)
        wf_set(tree->arena, update->written, path, NULL);
    return wf_buf_check(&tree->outdated, tree->files->err);
}

/* Waits until files get a later time than `moment_ns`, unless that is over a second away. */
static void await_file_clock(int64_t moment_ns)
{
    for (int64_t left; (left = moment_ns - wf_file_clock()) >= 0 && left <= WF_SECOND_NS;)
        nanosleep(&(struct timespec){.tv_nsec = WF_MIN(left + 200000, WF_SECOND_NS - 1)}, NULL);
}

/* Gives a file that was just written a time at which every tool sees that it has changed. Python compares
 * only the size and the whole seconds. The checkout waits for that time at its very end, where a cancel no
 * longer leaves it half done. */
static int make_newest(wf_tree_update *tree, const outdated_file *file)
{
    git_index_entry *entry = file->entry;
    int64_t least = tree->update->newest_ns + MILLISECOND_NS;
    if (entry->file_size == (uint32_t)file->was.st_size)
        least = WF_MAX(least, (file->was.st_mtim.tv_sec + 1) * WF_SECOND_NS);
    if (entry->mtime.seconds * WF_SECOND_NS + entry->mtime.nanoseconds >= least)
        return WF_OK;
    if (least - wf_file_clock() <= WF_SECOND_NS)
        tree->update->latest_ns = WF_MAX(tree->update->latest_ns, least);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {.tv_sec = least / WF_SECOND_NS, .tv_nsec = least % WF_SECOND_NS}};
    WF_TRY(wf_file_writer_enter(tree->files, wf_folder_part(entry->path)));
    struct stat info;
    const char *name = wf_path_name(entry->path);
    if (utimensat(tree->files->folder_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(tree->files->folder_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return wf_fail_errno(tree->files->err, "write %s", entry->path);
    wf_index_entry_set_status(entry, &info);
    return WF_OK;
}

int wf_tree_update_finish(wf_tree_update *tree, git_index *index)
{
    const outdated_file *outdated = (const outdated_file *)tree->outdated.ptr;
    for (size_t i = 0; i < tree->outdated.len / sizeof *outdated; i++)
        WF_TRY(make_newest(tree, &outdated[i]));
    for (size_t i = 0; i < git_index_entrycount(index); i++) {
        const git_index_entry *entry = git_index_get_byindex(index, i);
        char stamp[STAMP_SIZE];
        if (!(entry->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE))
            wf_set(tree->arena, tree->update->after, wf_path_join(tree->arena, tree->prefix, entry->path),
                   wf_string_copy(tree->arena, wf_span_of(stamp_of(stamp, entry))));
    }
    return wf_arena_check(tree->arena, tree->files->err);
}

/* Removes a file, and then the folders above it that have become empty. */
static int remove_file(int target, const char *path, wf_error *err)
{
    WF_AUTO_ARENA wf_arena arena = {0};
    for (int flags = 0; *path; flags = AT_REMOVEDIR) {
        wf_span above = wf_folder_part(path);
        WF_AUTO_FD int folder = wf_open_beneath(target, above, WF_BENEATH_FIND);
        if (folder < 0 || unlinkat(folder, wf_path_name(path), flags) < 0) {
            if (flags || errno == ENOENT || errno == ENOTDIR || errno == EISDIR)
                break;
            return wf_fail_errno(err, "remove %s", path);
        }
        path = wf_strndup(&arena, above.ptr, above.len);
    }
    return WF_OK;
}

int wf_checkout_update_finish(const wf_checkout_update *update, int target, wf_error *err)
{
    WF_EACH(file, update->before) {
        if (wf_find(update->after, file->key))
            continue;
        if (is_attributes(file->key))
            return fail_attributes(file->key, err);
        if (wf_manifest_is_link(file))
            return fail_link(file->key, err);
        if (!update->used || wf_find(update->used, file->key) || wf_manifest_is_submodule(file))
            return wf_fail(err, WF_ENOTWARM, "%s was removed", file->key);
        WF_TRY(remove_file(target, file->key, err));
    }
    /* A step's write within the same tick of the clock could leave a stamp as it is. */
    await_file_clock(WF_MAX(wf_file_clock(), update->latest_ns));
    return WF_OK;
}

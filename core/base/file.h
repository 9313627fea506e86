/* file.h: files, folders and locks. Every descriptor is close-on-exec. */
#pragma once

#include "base/path.h"
#include "base/value.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void wf_close(int *fd);
#define WF_AUTO_FD __attribute__((cleanup(wf_close)))

/* Returns *fd and sets it to -1, so that WF_AUTO_FD does not close it. */
static inline int wf_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Returns whether an errno says that descriptors, memory or space ran out, and so nothing about the file. */
bool wf_is_resource_error(int number);

/* Appends the rest of `fd` to `out`. Sets errno and returns -1 on failure: EFBIG past `limit` bytes. */
WF_MUST_USE int wf_read_all(wf_buf *out, int fd, size_t limit);
/* Writes all the bytes. Sets errno and returns -1 on failure. */
WF_MUST_USE int wf_write_all(int fd, const void *bytes, size_t length);
/* Opens a nameless file that holds `content`, at its start. Sets errno and returns -1 on failure. */
int wf_memory_file(wf_span content);

/* Appends a file's bytes to `out`. More than `limit` of them is WF_EINVAL. */
WF_MUST_USE int wf_read_file(wf_buf *out, const char *path, size_t limit, wf_error *err);
/* Creates or truncates a file, and writes `content` to it. */
WF_MUST_USE int wf_write_file(const char *path, wf_span content, wf_error *err);
/* Writes a new file. Gives WF_EEXISTS if something has that name, be it a dangling link. A failure leaves no
 * part behind. */
WF_MUST_USE int wf_create_file(const char *path, wf_span content, wf_error *err);
/* Part of the name of the temporary file that wf_replace_file or wf_copy_file leaves if it is killed. */
#define WF_DRAFT_MARK ".new-"
/* Replaces a file by rename, so that readers see the old content or the new, never a part. */
WF_MUST_USE int wf_replace_file(const char *path, wf_span content, wf_error *err);
/* Writes to `fd` what the file `path` is to hold. */
typedef int wf_content_writer(void *user, int fd, const char *path, wf_error *err);
/* Replaces a file in the same way by what `writer` writes. If that fails, the file stays as it was. */
WF_MUST_USE int wf_replace_file_by(const char *path, wf_content_writer *writer, void *user, wf_error *err);
/* Makes an empty file in `folder`, with a new name that has WF_DRAFT_MARK in it. */
WF_MUST_USE int wf_open_draft_file(int *fd, const char **path, wf_arena *arena, const char *folder,
                                   wf_error *err);
/* Makes such a file and removes its name, for data that may be too large for memory. */
WF_MUST_USE int wf_open_nameless_file(int *fd, const char *folder, wf_error *err);
/* Copies a file's content to a temporary file, and renames that to `to`. */
WF_MUST_USE int wf_copy_file(const char *from, const char *to, wf_error *err);
bool wf_exists(const char *path);
bool wf_is_folder(const char *path);
#define WF_SECOND_NS INT64_C(1000000000)
static inline int64_t wf_nanoseconds(struct timespec time)
{
    return time.tv_sec * WF_SECOND_NS + time.tv_nsec;
}
/* Reads the clock from which files get their times, in nanoseconds. */
int64_t wf_file_clock(void);
/* Whether a status, which was not read before `now`, is old enough that any further change alters its ctime.
 * A file system's clock may tick as seldom as every two seconds. */
static inline bool wf_is_settled(const struct stat *info, time_t now)
{
    return now - info->st_ctime > 2;
}
/* Resolves every link in `path`. Returns a copy of `path` itself if it does not exist. */
const char *wf_real_path(wf_arena *arena, const char *path);
/* Resolves every link in an absolute path whose end may not exist yet. */
const char *wf_resolve_links(wf_arena *arena, const char *path);

/* Makes the folder and those above it. */
WF_MUST_USE int wf_make_folders(const char *path, mode_t mode, wf_error *err);
/* Lists the names in a folder, sorted. */
WF_MUST_USE int wf_list_folder(wf_value **out, wf_arena *arena, int at, const char *path, wf_error *err);
/* Lists the names in a folder, sorted, or returns NULL if it is missing or unreadable. A resource error also
 * fails the arena, so that it cannot pass for an empty folder. */
const wf_value *wf_names_in(wf_arena *arena, const char *path);
/* Fails the arena if errno is a resource error. */
void wf_note_resource_error(wf_arena *arena);
/* Returns whether something is mounted on this file or folder, be it a bind mount from the same
 * file system. */
bool wf_is_mount_point(int at, const char *path);
/* Removes a file or a whole folder, read-only parts too. Follows no link, and enters no mount: it removes the
 * rest, and fails with the mount points' names. A missing path is no error. */
WF_MUST_USE int wf_remove_tree(int at, const char *path, wf_error *err);
/* Removes as much as it can of a file or a folder, silently. For leftovers, where failing costs
 * only space. */
void wf_discard_tree(const char *path);
/* Makes `to` a copy of a folder of files that are only ever replaced, as hard links where it can. */
WF_MUST_USE int wf_link_tree(const char *from, const char *to, wf_error *err);
/* Returns the bytes that a file or a whole folder takes on disk, without what is mounted there. */
uint64_t wf_tree_size(int at, const char *path);
/* Takes an entry of a walk, by its path from where that began. Returns whether to go into a folder. */
typedef bool wf_tree_visitor(void *user, const char *path, const struct stat *info);
/* Calls `visit` with all that is below a folder, in no order. Follows no link, and enters no other file
 * system. Returns false if a part could not be read, or lies over 200 folders deep. */
bool wf_walk_tree(int at, const char *folder, wf_tree_visitor *visit, void *user);

/* Opens `path`, creating it, and takes a flock. With LOCK_NB, a lock that is held gives WF_EEXISTS. */
WF_MUST_USE int wf_lock(int *out, const char *path, int operation, wf_error *err);
/* Returns whether someone holds an exclusive flock on `path`. */
bool wf_is_locked(const char *path);

/* The files as some job sees them. Paths are absolute. */
typedef struct wf_fs {
    int (*open)(const struct wf_fs *fs, const char *path, int flags, mode_t mode); /* as open(2) */
    void (*claim)(const struct wf_fs *fs, const char *folder); /* before writing below it; may be NULL */
} wf_fs;

/* The files as this process sees them. */
extern const wf_fs wf_host_fs;

/* Opens a file in `fs`. Sets errno and returns -1 on failure. */
int wf_fs_open(const wf_fs *fs, const char *path, int flags);
/* Opens a folder in `fs` to write below it, and makes it if it is missing. Sets errno and returns -1 on
 * failure. */
int wf_fs_open_folder(const wf_fs *fs, const char *path);
/* Reads the status of a file in `fs`. Sets errno and returns -1 on failure. */
int wf_fs_stat(const wf_fs *fs, const char *path, bool follow, struct stat *out);
/* Resolves every link in a path of `fs`. Sets errno and returns NULL on failure. */
const char *wf_fs_real_path(wf_arena *arena, const wf_fs *fs, const char *path);
/* Appends the bytes of a file in `fs` to `out`. More than `limit` of them is WF_EINVAL. */
WF_MUST_USE int wf_fs_read(wf_buf *out, const wf_fs *fs, const char *path, size_t limit, wf_error *err);
/* Creates or truncates a file in `fs`, and writes `content` to it. */
WF_MUST_USE int wf_fs_write(const wf_fs *fs, const char *path, wf_span content, wf_error *err);

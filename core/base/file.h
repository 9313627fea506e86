/* file.h: files, folders and locks. Every descriptor is close-on-exec. */
#pragma once

#include "base/path.h"
#include "base/value.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void wf_close(int *fd);
#define WF_AUTO_FD __attribute__((cleanup(wf_close)))

static inline int wf_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Whether an errno says that descriptors, memory or space ran out, and so nothing about the file. */
bool wf_is_resource_error(int number);

/* These two set errno and return -1 on failure; the read appends, and gives EFBIG past `limit` bytes. */
WF_MUST_USE int wf_read_all(wf_buf *out, int fd, size_t limit);
WF_MUST_USE int wf_write_all(int fd, const void *bytes, size_t length);
/* A nameless file that holds `content`, positioned at its start; or -1 and errno. */
int wf_memory_file(wf_span content);

WF_MUST_USE int wf_read_file(wf_buf *out, const char *path, size_t limit, wf_error *err);
WF_MUST_USE int wf_write_file(const char *path, wf_span content, wf_error *err);
/* Gives WF_EEXISTS if something has that name, be it a dangling link. A failure leaves no part behind. */
WF_MUST_USE int wf_create_file(const char *path, wf_span content, wf_error *err);
/* Readers see the old content or the new, never a part. A killed writer leaves a file with this in its name.
 */
#define WF_DRAFT_MARK ".new-"
WF_MUST_USE int wf_replace_file(const char *path, wf_span content, wf_error *err);
WF_MUST_USE int wf_copy_file(const char *from, const char *to, wf_error *err);
bool wf_exists(const char *path);
bool wf_is_folder(const char *path);
/* With every link resolved; `path` itself if it does not exist. */
const char *wf_real_path(wf_arena *arena, const char *path);
/* The same for an absolute path whose end may not exist yet. */
const char *wf_resolve_links(wf_arena *arena, const char *path);

/* Makes the folder and those above it. */
WF_MUST_USE int wf_make_folders(const char *path, mode_t mode, wf_error *err);
/* The names in a folder, sorted. */
WF_MUST_USE int wf_list_folder(wf_value **out, wf_arena *arena, int at, const char *path, wf_error *err);
/* As wf_list_folder, for a folder that may be missing or unreadable: that gives NULL. A shortage also
 * fails the arena, so that it cannot pass for an empty folder. */
const wf_value *wf_names_in(wf_arena *arena, const char *path);
/* Fails the arena if errno is a shortage. */
void wf_note_resource_error(wf_arena *arena);
/* Whether something is mounted on this file or folder, be it a bind mount from the same file system. */
bool wf_is_mount_point(int at, const char *path);
/* Removes a file or a whole folder, read-only parts too. Follows no link, and enters no mount: it removes the
 * rest, and fails with the mount points' names. A missing path is no error. */
WF_MUST_USE int wf_remove_tree(int at, const char *path, wf_error *err);
/* The same for leftovers, where failing costs only space. */
void wf_discard_tree(const char *path);
/* Makes `to` a copy of a folder of files that are only ever replaced, as hard links where it can. */
WF_MUST_USE int wf_link_tree(const char *from, const char *to, wf_error *err);
/* Bytes on disk, without what is mounted there. */
uint64_t wf_tree_size(int at, const char *path);

/* Opens `path`, creating it, and takes a flock. With LOCK_NB, a lock that is held gives WF_EEXISTS. */
WF_MUST_USE int wf_lock(int *out, const char *path, int operation, wf_error *err);
/* Whether someone holds an exclusive flock on `path`. */
bool wf_is_locked(const char *path);

/* The files as some job sees them. Paths are absolute. */
typedef struct wf_fs {
    int (*open)(const struct wf_fs *fs, const char *path, int flags, mode_t mode); /* as open(2) */
    void (*claim)(const struct wf_fs *fs, const char *folder); /* before writing below it; may be NULL */
} wf_fs;

extern const wf_fs wf_host_fs;

/* These set errno and return -1 on failure. wf_fs_open_folder makes the folder if it is missing. */
int wf_fs_open(const wf_fs *fs, const char *path, int flags);
int wf_fs_open_folder(const wf_fs *fs, const char *path);
int wf_fs_stat(const wf_fs *fs, const char *path, bool follow, struct stat *out);
WF_MUST_USE int wf_fs_read(wf_buf *out, const wf_fs *fs, const char *path, size_t limit, wf_error *err);
WF_MUST_USE int wf_fs_write(const wf_fs *fs, const char *path, wf_span content, wf_error *err);

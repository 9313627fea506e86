/* archive.h: tar with zstd, streamed. What reads an archive also takes a zip archive. */
#pragma once

#include "base/digest.h"
#include "base/glob.h"

/* Which files to pack, and how to name them. */
typedef struct wf_packing {
    const wf_glob *glob;
    /* Names are relative to this folder. With NULL, each starts with the number of its glob root. */
    const char *base;
    bool plain; /* files only, all with mode 644, as in GitHub's artifacts */
} wf_packing;

/* What was packed, and the archive's size and digest. */
typedef struct wf_packed {
    size_t files; /* folders are not counted */
    size_t entries;
    uint64_t size;
    wf_digest digest;
} wf_packed;

/* Writes an archive of the files that the glob matches to `fd`. */
WF_MUST_USE int wf_pack(wf_packed *out, int fd, const wf_packing *packing, wf_error *err);

/* How to unpack over what an earlier run has left. A file that is as it should be keeps its time. */
typedef struct wf_rewriting {
    /* The latest time that a written file may have, in seconds. With 0, such a file gets the present time. */
    int64_t latest;
    bool only_adds; /* fail rather than change a file */
} wf_rewriting;

/* Where to unpack, and what to leave alone there. */
typedef struct wf_unpacking {
    const wf_fs *fs;
    const wf_stop *stop;
    const char *base;              /* the folder to fill, or NULL to use: */
    const wf_value *roots;         /* the paths that the names' numbers stand for */
    bool keep_files;               /* fail rather than replace a file or link */
    bool keep_folders;             /* leave the modes and times of those that exist */
    bool hard_links;               /* make them, rather than refuse the archive */
    const wf_rewriting *rewriting; /* NULL writes every file, with the archive's time */
} wf_unpacking;

typedef int (*wf_entry_visitor)(void *user, const char *name, bool is_folder, wf_error *err);
/* Calls `visit` with each entry's name, up to its first failure. Writes nothing. */
WF_MUST_USE int wf_archive_list(int fd, wf_entry_visitor visit, void *user, wf_error *err);
/* Gives {digest, names}: a digest of an archive's names, modes and contents, and the names of all but
 * its folders, each mapped to its target if it is a link. */
WF_MUST_USE int wf_archive_contents(const wf_value **out, wf_arena *arena, int fd, const wf_stop *stop,
                                    wf_error *err);

/* Unpacks an archive. Replaces what is in the way, unless told to keep it. Follows no link below the base or
 * a root, so nothing lands outside them. */
WF_MUST_USE int wf_unpack(int fd, const wf_unpacking *unpacking, wf_error *err);
/* Unpacks an archive if it has this digest. Otherwise it gives WF_EDAMAGED, and nothing has been written. */
WF_MUST_USE int wf_unpack_checked(int fd, const char *sha256, const wf_unpacking *unpacking, wf_error *err);

/* What wf_repack writes. */
typedef enum wf_archive_format {
    WF_TAR_ZSTD,
    WF_ZIP,
    WF_BARE_FILE /* the content of the archive's one file */
} wf_archive_format;

/* How to write an archive again. */
typedef struct wf_repacking {
    wf_archive_format format;
    const wf_stop *stop;
    /* Gives an entry's new name, or NULL if the archive must not have it. Without this, names stay. */
    const char *(*rename)(wf_arena *arena, const char *name, const void *user);
    const void *user;
} wf_repacking;

/* Copies the files, folders and links of the archive `from` into a new one in `to`. */
WF_MUST_USE int wf_repack(int to, int from, const wf_repacking *repacking, wf_error *err);

/* index_file.h: reads and writes the format of git's index, as gitformat-index(5) describes it.
 *
 * libgit2 hashes the whole file and allocates each entry, which takes half as long as all of `git status`. */
#pragma once

#include "git/libgit2.h"

/* Neighbours in a list of entries that is sorted by the bytes of their paths. */
typedef struct wf_index_range {
    const git_index_entry *first;
    size_t count;
} wf_index_range;

/* Gives all the entries that a buffer holds. */
static inline wf_index_range wf_index_range_of(const wf_buf *list)
{
    return (wf_index_range){(const git_index_entry *)list->ptr, list->len / sizeof(git_index_entry)};
}

/* Finds the entry with this path, or gives NULL. All of the range has the path's first `known` bytes. */
const git_index_entry *wf_index_find(wf_index_range range, const char *path, size_t known);
/* Gives the entries whose paths start with `prefix`. */
wf_index_range wf_index_below(wf_index_range range, wf_span prefix);
/* Appends an index of version 2 with these entries, and with `checksum` whatever its content. */
void wf_index_encode(wf_buf *out, wf_index_range range, const git_oid *checksum);

/* An index in memory. A zeroed one is empty. Once it is read, any thread may look at it. */
typedef struct wf_index_file {
    /* One for each path. A file in conflict has our side's mode and id, and no status. */
    wf_index_range entries;
    struct timespec written; /* zero if that is unknown */
    git_oid checksum;        /* as the file has it; not verified */

    /* Private. */
    wf_arena arena;
    wf_buf bytes, list;
    wf_value *trees; /* folder -> the bytes of its tree's id */
    bool needs_git;
} wf_index_file;

/* Reads an index of version 2, 3 or 4. A missing file is an empty index. Gives WF_EUNSUPPORTED, and leaves
 * `index` empty, for one that is split, sparse or otherwise for git to read. */
WF_MUST_USE int wf_index_file_read(wf_index_file *index, const char *path, wf_error *err);
/* Fills an empty index from the output of `git ls-files -z --stage -t`, which has no file's status. */
WF_MUST_USE int wf_index_file_from_listing(wf_index_file *index, wf_span listing, wf_error *err);
/* Gives the tree that git has noted for all the entries in `folder`, which is "" or ends in '/'. Returns
 * false if it has none. */
bool wf_index_file_tree(git_oid *out, const wf_index_file *index, wf_span folder);
/* Whether a file's status alone shows that its content is what `entry` of the index names. */
bool wf_index_file_is_current(const wf_index_file *index, const git_index_entry *entry,
                              const struct stat *info);
/* Frees what the index holds, and leaves it empty. */
void wf_index_file_free(wf_index_file *index);

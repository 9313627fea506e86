/* scan_parts.h: a scan under way, for the files that share the work.
 *
 * A scan has three stages. The walk compares each file's status with the index, and yields the candidates:
 * the paths that may differ from it. Each candidate is then read and stored, and those that do differ are the
 * changes. Last, the index and the changes are merged into trees. Only the walk has several threads. */
#pragma once

#include "git/index_file.h"
#include "git/scan.h"

/* An untracked path that is not ignored, a submodule, or a tracked file that may have changed. */
typedef struct wf_scan_candidate {
    const char *name;               /* its path from the root */
    const git_index_entry *tracked; /* NULL if the index lacks it */
    const git_index_entry *cached;  /* an untracked file's entry in the cache, if its status still agrees */
} wf_scan_candidate;

/* The state of one call of wf_scan_folder. */
typedef struct wf_scan_state {
    wf_scan *scan;
    wf_arena *arena;
    wf_error *err;
    git_odb *objects;
    wf_index_file index;
    bool plain; /* the folder is no repository */
    bool trust_modes, ignore_case;

    wf_arena names;    /* for what the walk finds */
    bool *seen;        /* by position in the index: whether the folder has that file */
    wf_buf candidates; /* of wf_scan_candidate */
    wf_value
        *attribute_files; /* the sorted paths of the .gitattributes files in the folders that were listed */
    wf_buf changes;       /* of git_index_entry; mode 0 removes the path */

    git_index *shown; /* the entries that libgit2 is given as the repository's index; NULL until needed */
    git_index *probe; /* an empty one, for libgit2 to check a new file's path; NULL until needed */
} wf_scan_state;

/* scan_walk.c */

/* Walks the folder by the ignore rules. Fills in `seen`, `attribute_files`, and `candidates` in the order of
 * their names. */
WF_MUST_USE int wf_scan_walk(wf_scan_state *state);

/* scan_file.c. Any thread may call the first three. */

/* Gives the mode that a file or link gets in the tree. `tracked` may be NULL. */
uint32_t wf_scan_mode(const wf_scan_state *state, const struct stat *info, const git_index_entry *tracked);
/* Whether the options exclude a path from the root. */
bool wf_scan_is_excluded(const wf_scan_state *state, wf_arena *scratch, const char *name);
/* Whether an untracked file stays out, as one that holds secrets. */
bool wf_scan_is_left_out(const wf_scan_state *state, wf_arena *scratch, const char *name);
/* Runs git in the scanned folder, and gives its stdout. */
WF_MUST_USE int wf_scan_run_git(wf_buf *out, wf_arena *arena, const wf_scan *scan, const char *const *argv,
                                wf_error *err);
/* Notes a change, unless the index says the same already. */
void wf_scan_record_change(wf_scan_state *state, wf_scan_candidate file, uint32_t mode, const git_oid *id);
/* Stores a file or link if it is new or changed, notes it, and gives its blob's id. `path` is absolute. */
WF_MUST_USE int wf_scan_file(git_oid *id, wf_scan_state *state, wf_scan_candidate file, const char *path,
                             const struct stat *info);

/* scan_tree.c */

/* Stores the trees of the index with the changes, which are sorted, and sets the scan's `tree`. */
WF_MUST_USE int wf_scan_write_trees(wf_scan_state *state);

/* scan.h: makes a tree of a working folder as it is now. */
#pragma once

#include "git/index_file.h"
#include "git/snapshot.h"
#include "git/untracked_cache.h"

/* What to scan, and the results. */
typedef struct wf_scan {
    const wf_snapshot_options *options;
    const char *root;
    git_repository *repository; /* whose objects go to the store; it has no work tree for a plain folder */
    wf_untracked_cache *cache;  /* is used and filled, but not saved */
    bool index_only;            /* only find the submodules */

    /* Results. */
    git_oid tree;
    wf_value *submodules; /* those that are checked out: path -> commit, or "" before the first */
    wf_value *left_out;   /* untracked secret files */
} wf_scan;

/* Stores the folder's files and makes their tree. In a repository the files are those of `git ls-files
 * --cached --others --exclude-standard`. */
WF_MUST_USE int wf_scan_folder(wf_scan *scan, wf_arena *arena, wf_error *err);

/* What a scan of a repository goes by, also for work_tree.h. */

/* Reads the index into an empty one, and has git list one that is split or sparse. */
WF_MUST_USE int wf_scan_read_index(wf_index_file *index, wf_arena *arena, const wf_scan *scan, wf_error *err);
/* Lists the ignore files that hold for the whole repository: the user's, and then info/exclude. */
const wf_value *wf_scan_rule_files(wf_arena *arena, const wf_scan *scan);

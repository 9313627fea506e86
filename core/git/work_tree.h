/* work_tree.h: which of the user's folders and files a snapshot would look at, for watching them. */
#pragma once

#include "git/snapshot.h"

/* The ignore rules and indexes of a working tree and its submodules, as they were at one walk. */
typedef struct wf_work_tree wf_work_tree;
/* One of its folders. It lives as long as the tree. */
typedef struct wf_work_folder wf_work_folder;

/* What to walk, and whom to tell. A callback that fails ends the walk. */
typedef struct wf_work_tree_options {
    /* Its `root`, `is_repository`, `excluded`, `home`, `config_home` and `search_path` count. `excluded` must
     * last as long as the tree. */
    wf_snapshot_options snapshot;

    void *user;
    /* Receives each folder that can hold a file of the snapshot, before anything in it is read. */
    int (*on_folder)(void *user, const char *path, const wf_work_folder *folder, wf_error *err);
    /* Receives each of git's own files that the walk or the commit depends on, before it is read. It need
     * not exist. */
    int (*on_git_file)(void *user, const char *path, wf_error *err);
} wf_work_tree_options;

/* Walks the working tree by the rules of scan.h. It passes over what vanishes or cannot be read, and leaves
 * it to the snapshot to complain. Free *out also after a failure. */
WF_MUST_USE int wf_work_tree_walk(wf_work_tree **out, const wf_work_tree_options *options, wf_error *err);
void wf_work_tree_free(wf_work_tree *tree);

typedef enum wf_work_status { WF_WORK_IGNORED, WF_WORK_UNTRACKED, WF_WORK_TRACKED } wf_work_status;

/* Says what git makes of a name in a folder, whether it exists or not. A folder counts as tracked if a file
 * in it is, and what is excluded as ignored. */
wf_work_status wf_work_folder_status(const wf_work_folder *folder, const char *name, bool is_folder);

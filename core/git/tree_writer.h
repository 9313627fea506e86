/* tree_writer.h: writes a git tree's files. libgit2's own checkout is slower, cannot be cancelled, and can be
 * led out of its folder by a process that changes it meanwhile. */
#pragma once

#include "base/stop.h"
#include "git/ignore.h"
#include "git/libgit2.h"
#include "git/manifest.h"

/* Where and how to write a tree, and the results. */
typedef struct wf_tree_writer {
    git_repository *repository;
    int target;              /* a folder; -1 writes no file */
    const char *index_path;  /* NULL to write no index */
    const wf_ignore *sparse; /* the paths to write; NULL for all */
    const wf_stop *stop;
    /* Adds `file`, where its content is, to each object of a list (lfs.h). NULL leaves the pointers. */
    int (*find_large)(void *user, const wf_value *objects, wf_error *err);
    void *user;
    const wf_value *only;       /* the paths to write, as keys, without a mark on the others; NULL for all */
    wf_checkout_update *update; /* or NULL */
    const char *prefix;         /* with `update`: the tree's folder within the outermost checkout */

    /* Results. */
    size_t files;
    wf_value *submodules; /* path -> commit, also for those that `sparse` leaves out */
} wf_tree_writer;

/* Writes the tree's files and index. Submodules are only listed, and get an empty folder. */
WF_MUST_USE int wf_write_tree(wf_tree_writer *writer, wf_arena *arena, const git_oid *tree, wf_error *err);

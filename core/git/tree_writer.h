/* tree_writer.h: writes a git tree's files. libgit2's own checkout is slower and cannot be cancelled. */
#pragma once

#include "base/stop.h"
#include "git/ignore.h"
#include "git/library.h"

typedef struct wf_tree_writer {
    git_repository *repository;
    const char *target;
    const char *index_path;  /* NULL to write no index */
    const wf_ignore *sparse; /* the paths to write; NULL for all */
    const wf_stop *stop;

    /* Results. */
    size_t files;
    wf_value *submodules; /* path -> commit */
} wf_tree_writer;

WF_MUST_USE int wf_write_tree(wf_tree_writer *writer, wf_arena *arena, const git_oid *tree, wf_error *err);

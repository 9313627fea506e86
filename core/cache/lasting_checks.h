/* lasting_checks.h: removes from a tool's cache what the tool would use again without checking it by content.
 *
 * A job has written these folders, so no link in them is followed and only plain files are read.
 *
 *   lasting_checks.c    walking a cache; Go's modules, cargo's registry and uv
 *   lasting_go_build.c  Go's build cache */
#pragma once

#include "base/file.h"

/* Checks the cache in `folder`. After a failure, none of it may be used again. */
typedef int wf_lasting_check(int folder, wf_error *err);

/* GOCACHE. Removes tests' results, and what may hold C code from outside its package. */
wf_lasting_check wf_check_go_build;
/* GOMODCACHE/cache. Removes the noted hash of each module, which go would compare with go.sum in place of the
 * module itself. */
wf_lasting_check wf_check_go_modules;
/* CARGO_HOME/registry. Removes the crates that do not have the index's checksum, since cargo takes any file
 * that is not empty for a whole download. */
wf_lasting_check wf_check_cargo_registry;
/* uv's cache. Removes the unpacked archives that are not a wheel's: environments, and what uv has built. */
wf_lasting_check wf_check_uv;

/* For the files above. */

/* A file or link that wf_cache_walk has found. */
typedef struct wf_cache_file {
    int root;         /* the cache's folder */
    int folder;       /* the one that holds it */
    const char *path; /* from the root */
    const char *name;
    wf_arena *arena; /* lasts until the walk leaves the folder */
} wf_cache_file;

typedef int wf_cache_visitor(const wf_cache_file *file, void *user, wf_error *err);

/* Visits all but the folders below `start`, which is a path from `root` and may be missing. */
WF_MUST_USE int wf_cache_walk(int root, const char *start, wf_cache_visitor *visit, void *user,
                              wf_error *err);
/* Opens the plain file at a path from `root` for reading. Returns -1 if there is none. */
int wf_cache_open_file(int root, const char *path);

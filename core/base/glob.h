/* glob.h: finds files by the rules of GitHub's actions: a pattern to a line, `#` comments, `!` to exclude,
 * `~` for the home folder, a final `/` for folders only. Wildcards match hidden names too. */
#pragma once

#include "base/file.h"
#include "base/pattern.h"
#include "base/stop.h"

/* How much of a matching folder is found with it. */
typedef enum wf_glob_depth {
    WF_GLOB_MATCHES,     /* only what a pattern names */
    WF_GLOB_DESCENDANTS, /* also what a matching folder holds, unless it is excluded */
    WF_GLOB_WHOLE        /* also all that a matching folder holds, as in actions/cache */
} wf_glob_depth;

/* A search for files. The caller sets the options in the first group of fields. */
typedef struct wf_glob {
    const wf_fs *fs;
    const char *base; /* relative patterns start here */
    const char *home;
    const wf_stop *stop;
    wf_glob_depth depth;
    bool follow_links;
    bool follow_roots; /* follow a link at least where a pattern names it outright */
    bool skip_hidden;

    /* Set by wf_glob_compile. */
    struct wf_glob_rule *rules;
    size_t rule_count;
    wf_value *roots; /* where the search starts: the patterns' literal parts, none inside another */
} wf_glob;

/* A file or folder that matches. */
typedef struct wf_glob_hit {
    const char *path; /* absolute */
    size_t root;      /* index into roots */
    const struct stat *info;
} wf_glob_hit;

/* Receives one match. An error ends the walk. */
typedef int (*wf_glob_visitor)(const wf_glob_hit *hit, void *user, wf_error *err);

/* Reads the patterns, one to a line, into `glob`. */
WF_MUST_USE int wf_glob_compile(wf_glob *glob, wf_arena *arena, const char *patterns, wf_error *err);
/* Calls `visit` for each match: root by root, a folder before its content, names in order. */
WF_MUST_USE int wf_glob_walk(const wf_glob *glob, wf_glob_visitor visit, void *user, wf_error *err);

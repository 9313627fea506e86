/* user_files.h: what a sandbox shows of the user's own files.
 *
 * A sandbox starts with the system alone. To that come the user's toolchains, which are found once for each
 * run, and the grants: the paths of --share and --mount. A prefix is a folder that programs are installed in,
 * with a `bin` and often a `lib`. A version manager, such as pyenv, keeps many prefixes under one root.
 *
 *   user_files.c        mounts the toolchains for a job, and adapts its variables
 *   shown_paths.c       the list of what is shown, and what may never be on it
 *   toolchains.c        follows the PATH to prefixes
 *   version_managers.c  finds the version managers
 *   shares.c            mounts the grants, and makes those of the home appear in the job's
 *   hidden_paths.c      tells the user which grant a failed step may have lacked */
#pragma once

#include "container/mounts.h"
#include "job/step_api.h"

struct wf_job_run;

/* The user's toolchains. Constant once they are found. All paths are real ones. */
typedef struct wf_user_files {
    wf_arena *arena;
    const wf_value *env;       /* the user's variables */
    const wf_value *inherited; /* those of them that steps inherit */
    const char *home;          /* NULL if the user has none */
    const char *checkout, *state, *cache;
    const wf_value *system; /* from wf_system_folders */

    wf_mounts shown;       /* WF_LAYERED, WF_READ_ONLY, and the links on the way to those */
    wf_value *credentials; /* files and folders that must not be read, as keys */
    wf_value *variables;   /* that lead the version managers to their roots */
    wf_value *home_files;  /* path in the job's home -> its text */
    wf_value *home_links;  /* path in the job's home -> what it points to */
    wf_value *programs;    /* the programs that were looked at, as keys */
    wf_value *visited;     /* how a folder of programs was reached -> that folder */
} wf_user_files;

/* user_files.c */

/* Mounts the user's toolchains and the grants in a sandbox, and adapts the variables in `env` to what is then
 * in sight. */
WF_MUST_USE int wf_show_user_files(wf_mounts *mounts, wf_value *env, const struct wf_job_run *job,
                                   wf_error *err);
/* Covers a file or folder in a box by an empty one, which the job may write to. */
WF_MUST_USE int wf_cover_path(wf_mounts *mounts, const struct wf_job_run *job, const char *path,
                              wf_error *err);
/* Gives the run's toolchains, and finds them if no job has yet. NULL when out of memory. Any thread. */
const wf_user_files *wf_user_files_of(const struct wf_job_run *job);

/* shown_paths.c */

/* Tells whether every sandbox has this real path, as part of the system. */
bool wf_is_system_path(const wf_user_files *files, const char *real);
/* Tells whether a real path is part of the system or of what is shown. */
bool wf_is_shown(const wf_user_files *files, const char *real);
/* Tells whether a real path is more than a toolchain: the home, a folder that all programs keep their data
 * in, a folder of keys, or anything in or above the checkout or wfrun's folders. */
bool wf_is_private_path(wf_arena *arena, const wf_user_files *files, const char *real);
/* Gives the real path of an absolute one, or NULL if there is none. Adds the links on the way to `links`. */
const char *wf_follow_links(wf_mounts *links, const char *path);
/* Tells whether an overlay can be put on a real path. */
bool wf_can_layer(const char *real);
/* Shows a path, unless it is missing or private, and gives its real path or else NULL. What the user does not
 * own is shown read-only. */
const char *wf_show_path(wf_user_files *files, wf_mount_kind kind, const char *path);
/* Lists the paths in `folder` that match one of the space-separated relative patterns. */
const wf_value *wf_matching_paths(wf_arena *arena, const char *folder, const char *patterns);
/* Notes the files in a prefix, or in a version manager's root, in which its tools keep credentials. */
void wf_note_credentials(wf_user_files *files, const char *prefix);
/* Notes what is private in a real folder of programs that has no prefix, and so may be a project too. */
void wf_note_project_files(wf_user_files *files, const char *folder);

/* toolchains.c */

/* Shows a folder of programs, and what those need to run. */
void wf_show_programs(wf_user_files *files, const char *folder);
/* Shows all that the PATH, and the other inherited variables that name tools, lead to. */
void wf_find_toolchains(wf_user_files *files);

/* version_managers.c */

/* Shows a version manager's root without its credentials. Gives false if it is missing or private. */
bool wf_show_version_manager(wf_user_files *files, const char *root);
/* Shows the roots of the user's version managers, whether or not they are on the PATH. */
void wf_find_version_managers(wf_user_files *files);

/* shares.c */

/* Mounts what --mount and --share name. Those in the user's home also appear in `home`, unless that is NULL.
 */
WF_MUST_USE int wf_mount_grants(wf_mounts *mounts, const struct wf_job_run *job, const char *home,
                                bool is_sandbox, wf_error *err);
/* Tells whether a real path is in one that --share or --mount names, or with `writable` only the latter. */
bool wf_is_granted(wf_arena *arena, const struct wf_job_run *job, const char *real, bool writable);
/* Covers the folders of other jobs, with their scripts and layers, where they are in the real path `source`,
 * which is mounted on `target`. */
void wf_cover_other_jobs(wf_mounts *mounts, const struct wf_job_run *job, const char *source,
                         const char *target);
/* Makes a file with `text` appear at a relative `path` in the folder `home` of a box. The job may change it,
 * and it ends with the job even if that is kept. */
WF_MUST_USE int wf_add_home_file(wf_mounts *mounts, const struct wf_job_run *job, const char *home,
                                 const char *path, wf_span text, mode_t mode, wf_error *err);

/* hidden_paths.c */

/* Warns of the paths and ports that a step names and its box hides, if the step has failed. */
void wf_hint_at_grants(wf_step_run *run);

/* checkout.h: writes a snapshot, another commit of its repository, or a commit in a mirror into a folder with
 * a private .git. That has the objects which its refs reach within its depth, and no others.
 *
 * A job may be changing that folder meanwhile. So the .git is put together elsewhere and then moved in, and
 * nothing in the folder is reached through a link. */
#pragma once

#include "base/stop.h"
#include "base/value.h"
#include "git/manifest.h"
#include "git/promisor.h"

/* Which submodules a checkout includes. */
typedef enum wf_submodules { WF_NO_SUBMODULES, WF_DIRECT_SUBMODULES, WF_ALL_SUBMODULES } wf_submodules;

/* As a depth: the commit's whole history, without other refs. */
#define WF_WHOLE_HISTORY 0x7fffffffU

/* Callbacks that get what a snapshot does not hold. `parent` is the snapshot that needs it. */
typedef struct wf_checkout_supplier {
    /* Gives a submodule's commit, described as a snapshot. */
    int (*submodule)(const wf_value **out, void *user, const wf_value *parent, const char *url,
                     const char *commit, wf_error *err);
    /* Gives a git folder that holds these objects of Git LFS. */
    int (*large_files)(const char **out, void *user, const wf_value *parent, const wf_value *objects,
                       const char *endpoint, wf_error *err);
    /* Gets objects that a partial clone lacks, as wf_promisor does. */
    int (*objects)(void *user, const wf_value *parent, const char *ids, wf_error *err);
    /* Gives a commit that a shallow `parent` lacks, with its history, in a mirror. With `all_refs` that has
     * all the remote's branches and tags too. */
    int (*history)(const wf_value **out, void *user, const wf_value *parent, const char *commit,
                   bool all_refs, wf_error *err);
    void *user;
} wf_checkout_supplier;

/* What a checkout of the run's own repository knows of the run. */
typedef struct wf_checkout_run {
    const wf_value *github;
    const char *copy;   /* the run's copy (runs_copy.h), or NULL if no job has needed it yet */
    const char *url;    /* the checkout's `origin` */
    const char *config; /* is added to its .git/config; may be NULL */
} wf_checkout_run;

/* What to check out, and where. */
typedef struct wf_checkout {
    const wf_value *snapshot;
    wf_checkout_run run; /* all NULL for another repository */
    int target;          /* a folder; -1 only has the supplier get what a checkout would need */
    const char *scratch; /* a free name, on the target's file system and out of the job's reach */
    const char *ref;     /* NULL for the commit under test */
    unsigned depth;      /* 0 for all history, branches and tags */
    bool tags;
    /* Treats tags as actions/checkout did before 6.0.2: `tags` brings only those of commits within the depth,
     * and the run's own tag loses its annotation. */
    bool old_tags;
    bool files_only;     /* no .git */
    bool keep_untracked; /* where the target holds a checkout already */
    wf_submodules submodules;
    const char *sparse; /* a folder or pattern to a line; NULL for everything */
    bool cone;          /* `sparse` lists folders, as in git's cone mode */
    bool lfs;
    const wf_value *resolved; /* {commit, ref} that `ref` means in the user's repository; or NULL */
    const wf_value *base;     /* to merge: {commit, objects, shallow, name}; or NULL */
    bool as_pull_request;     /* see merge.h */
    const wf_checkout_supplier *supplier; /* needed for `submodules` and `lfs`; else it may be NULL */
    const wf_value *env;                  /* the user's, for the git program; not needed for `files_only` */
    /* Is added to the .git/config of each other repository with uncommitted work. May be NULL. */
    const char *work_config;
    wf_checkout_update *update; /* NULL unless it is to make a manifest, or go on from one */
    const wf_stop *stop;
    const struct wf_module_place *module; /* private: where a submodule's .git goes */
} wf_checkout;

/* What a checkout holds. */
typedef struct wf_checked_out {
    const char *commit;
    const char *ref; /* NULL for a plain commit */
    size_t files;
    bool is_from_run; /* the run has decided what the ref means, so it cannot mean anything else in a rerun */
    bool with_changes;         /* it holds uncommitted work */
    const char *short_history; /* why it or a submodule has less history than was asked for, or NULL */
} wf_checked_out;

/* Finds what `request->ref` means, and reads nothing else. WF_ENOTFOUND if the user's repository lacks it. */
WF_MUST_USE int wf_git_choose_commit(wf_checked_out *out, wf_arena *arena, const wf_checkout *request,
                                     wf_error *err);
/* Empties the target and writes the checkout into it, or updates the one that is there. */
WF_MUST_USE int wf_git_checkout(wf_checked_out *out, wf_arena *arena, const wf_checkout *request,
                                wf_error *err);

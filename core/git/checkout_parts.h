/* checkout_parts.h: a checkout under way, for the files that share the work. */
#pragma once

#include "git/checkout.h"
#include "git/libgit2.h"

typedef struct wf_checkout_work {
    const wf_checkout *request;
    wf_arena *arena;
    wf_error *err;
    wf_checked_out result;
    const char *unmerged; /* result.commit before any merge */
    git_oid tree;
    const char *git_folder; /* under request->scratch */
    git_repository *repository;
} wf_checkout_work;

/* dot_git.c */

/* Makes the folder, and opens it as c->repository. */
WF_MUST_USE int wf_dot_git_create(wf_checkout_work *c);
/* Adds HEAD, the refs and the end of the history, once the commit is known. `sparse` may be NULL. */
WF_MUST_USE int wf_dot_git_finish(wf_checkout_work *c, const char *sparse);
/* The snapshot's remote, with a relative path made absolute; or NULL. */
const char *wf_checkout_origin(wf_arena *arena, const wf_value *snapshot);

/* checkout_extras.c */

/* For wf_tree_writer, with a wf_checkout_work. */
WF_MUST_USE int wf_checkout_find_large(void *c, const wf_value *objects, wf_error *err);
/* `commits` maps their paths to their commits. */
WF_MUST_USE int wf_checkout_submodules(wf_checkout_work *c, const wf_value *commits);

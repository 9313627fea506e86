/* checkout_parts.h: a checkout under way, for the files that share the work. */
#pragma once

#include "git/checkout.h"
#include "git/libgit2.h"

/* The state of one call of wf_git_checkout. */
typedef struct wf_checkout_work {
    const wf_checkout *request;
    wf_arena *arena;
    wf_error *err;
    wf_checked_out result;
    const char *unmerged; /* result.commit before any merge */
    git_oid tree;
    const char *git_folder; /* under request->scratch */
    git_repository *repository;
    const wf_value *stores; /* the object folders that the .git borrows from while it is put together */
    const char *refs;       /* the text of its packed-refs */
    const char *shallow;    /* the text of its file of that name */
} wf_checkout_work;

/* dot_git.c */

/* Makes the private .git, and opens it as work->repository. */
WF_MUST_USE int wf_dot_git_create(wf_checkout_work *work);
/* Adds HEAD, the refs and the end of the history, once the commit is known. `sparse` may be NULL. */
WF_MUST_USE int wf_dot_git_finish(wf_checkout_work *work, const char *sparse);
/* Gives the snapshot's remote, with a relative path made absolute; or NULL. */
const char *wf_checkout_origin(wf_arena *arena, const wf_value *snapshot);

/* checkout_objects.c */

/* Gives the finished .git its own copy of the objects that it needs, and ends its borrowing. */
WF_MUST_USE int wf_checkout_copy_objects(wf_checkout_work *work);

/* checkout_extras.c */

/* Finds or fetches objects of Git LFS. It is wf_tree_writer's `find_large`, with a wf_checkout_work. */
WF_MUST_USE int wf_checkout_find_large(void *work, const wf_value *objects, wf_error *err);
/* Checks out the submodules. `commits` maps their paths to their commits. */
WF_MUST_USE int wf_checkout_submodules(wf_checkout_work *work, const wf_value *commits);

/* checkout_parts.h: a checkout under way, for the files that share the work. */
#pragma once

#include "git/checkout.h"
#include "git/libgit2.h"

/* Where a submodule is. git keeps its .git inside that of the outermost checkout, and a file points there. */
typedef struct wf_module_place {
    const char *files, *git; /* from the top of the outermost checkout, with a slash before them */
    const char *draft;       /* where its .git goes while that of its parent is being put together */
    const char *url;         /* its `origin` */
} wf_module_place;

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
    const wf_promisor *promisor; /* NULL unless the snapshot is of a partial clone */
    wf_value *stores;            /* the object folders that the .git borrows from while it is put together */
    const wf_value *refs;        /* of the .git: full name -> id */
    const char *shallow; /* the commits whose parents the stores lack, and then those that the .git lacks */
    wf_value *passed_edges; /* the commits whose parents a mirror has supplied, as keys; or NULL */
} wf_checkout_work;

/* dot_git.c */

/* Makes the private .git, and opens it as work->repository. */
WF_MUST_USE int wf_dot_git_create(wf_checkout_work *work);
/* Lets it borrow from one more object folder. */
WF_MUST_USE int wf_dot_git_borrow(wf_checkout_work *work, const char *objects);
/* Adds HEAD, the refs and the end of the history, once the commit is known. `sparse` may be NULL. */
WF_MUST_USE int wf_dot_git_finish(wf_checkout_work *work, const char *sparse);
/* Moves the finished .git to its place. */
WF_MUST_USE int wf_dot_git_install(wf_checkout_work *work);
/* Gives the address of the checkout's `origin`, or NULL. */
const char *wf_checkout_origin(const wf_checkout_work *work);

/* checkout_history.c */

/* Sets work->refs and work->shallow to what actions/checkout would fetch. */
WF_MUST_USE int wf_checkout_choose_history(wf_checkout_work *work);

/* checkout_deepen.c */

/* Has the supplier fill in where the source's history ends within the checkout's depth from `tips`, which
 * maps commits to 1. That may add refs to `remote`, so the caller asks again while *has_grown is set. What
 * cannot be had is noted in the result. */
WF_MUST_USE int wf_checkout_deepen(bool *has_grown, wf_checkout_work *work, wf_value *remote,
                                   const wf_value *tips);

/* checkout_objects.c */

/* Gives the finished .git its own copy of the objects that it needs. */
WF_MUST_USE int wf_checkout_copy_objects(wf_checkout_work *work);

/* checkout_extras.c */

/* Finds or fetches objects of Git LFS. It is wf_tree_writer's `find_large`, with a wf_checkout_work. */
WF_MUST_USE int wf_checkout_find_large(void *work, const wf_value *objects, wf_error *err);
/* Checks out the submodules. `commits` maps their paths to their commits. */
WF_MUST_USE int wf_checkout_submodules(wf_checkout_work *work, const wf_value *commits);

/* internal.h: one request to a mirror, for the files that share the work.
 *
 * A listing is {head, refs: {name: {id, checked}}}. The server gives one, and the mirror's record is one too,
 * of the refs whose objects it has. */
#pragma once

#include "git/libgit2.h"
#include "git/mirror/mirror.h"

typedef struct wf_mirror_request {
    wf_mirrors *mirrors;
    const wf_mirror_options *options;
    wf_arena *arena;
    wf_error *err;
    const char *folder;
    const wf_value *record;  /* NULL if there is none */
    const wf_value *listing; /* with `stored` and `cause` if it is the record's */
    const char *ref, *id;    /* what the wish means in it */
    wf_git_failure failure;  /* of the last listing or fetch that failed */
} wf_mirror_request;

/* mirror_listing.c */

bool wf_is_branch_or_tag(const char *ref);
/* Sets g->listing to the server's. */
WF_MUST_USE int wf_listing_ask(wf_mirror_request *g);
/* Sets g->id, and g->ref unless the wish is for an id. False if the listing has no such name. */
bool wf_listing_resolve(wf_mirror_request *g);
/* The refs that come with the commit: name -> id. */
wf_value *wf_listing_wanted(const wf_mirror_request *g, bool everything);
/* The error for a name that the server does not have. */
int wf_listing_lacks(const wf_mirror_request *g);

/* mirror_update.c */

/* Describes g->id. WF_EINVAL if the mirror has never held as much as is wished for. */
WF_MUST_USE int wf_mirror_describe(const wf_value **out, const wf_mirror_request *g, wf_error *err);
/* Fetches what the wish means in a server's listing, and describes it. Needs the lock. */
WF_MUST_USE int wf_mirror_update(const wf_value **out, wf_mirror_request *g);

/* internal.h: one request to a mirror, for the files that share the work. */
#pragma once

#include "git/libgit2.h"
#include "git/mirror/mirror.h"

/* The state of one call of wf_mirror_get. */
typedef struct wf_mirror_request {
    wf_mirrors *mirrors;
    const wf_mirror_options *options;
    wf_arena *arena;
    wf_error *err;
    const char *folder;
    const wf_value *record;  /* NULL if there is none */
    const wf_value *listing; /* with `stored` and `cause` if it is the record's */
    const char *ref, *id;    /* what options->ref means in the listing */
    const char *new_reader;  /* whom the server has let in just now (readers.c), or NULL */
    wf_git_failure failure;  /* of the last listing or fetch that failed */
} wf_mirror_request;

/* listing.c */

/* Asks the server for its refs, and sets request->listing. */
WF_MUST_USE int wf_listing_fetch(wf_mirror_request *request);
/* Sets request->id, and request->ref unless an id is asked for. False if the listing has no such name. */
bool wf_listing_resolve(wf_mirror_request *request);
/* Gives the refs that come with the commit: name -> id. */
wf_value *wf_listing_wanted(const wf_mirror_request *request, bool everything);
/* Fails with the error for a name that the server does not have. */
int wf_listing_fail_missing(const wf_mirror_request *request);

/* readers.c */

/* Whether the request may use what the mirror holds without the server's leave. */
bool wf_mirror_may_read(const wf_mirror_request *request);
/* Gets that leave by asking the server for its refs, and sets request->listing and request->new_reader. */
WF_MUST_USE int wf_mirror_ask_to_read(wf_mirror_request *request);
/* Gives the `readers` for the mirror's record, with request->new_reader among them; or NULL. */
const wf_value *wf_mirror_readers(const wf_mirror_request *request);

/* update.c */

/* Describes the commit request->id. WF_EINVAL if the mirror has never held as much as is asked for. */
WF_MUST_USE int wf_mirror_describe(const wf_value **out, const wf_mirror_request *request, wf_error *err);
/* Fetches what options->ref means in a server's listing, and describes it. Needs the lock. */
WF_MUST_USE int wf_mirror_update(const wf_value **out, wf_mirror_request *request);

/* internal.h: the inside of a run's remotes, for the files of this folder. */
#pragma once

#include "remote/remote.h"

struct wf_remotes {
    wf_mirrors mirrors;
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *announced; /* the refs that the run has recorded, as keys */
    wf_value *recorded;  /* as `pins`, for this run; NULL at first */
    wf_value *pins;      /* "KIND URL NAME" -> the "remote" event of an earlier run; fixed before any job */
    wf_value *own_refs;  /* a ref of the user's repository -> the {commit, ref} that it meant first */
    wf_value *failures;  /* what failure_key gives -> {code, message} */
    const wf_value *carried; /* see wf_remotes_set_carried */
};

/* remote.c */

/* Gives the URL of a remote of the user's repository, or with NULL of the usual one. Gives NULL if there is
 * none. */
const char *wf_remote_own_url(wf_arena *arena, wf_session *session, const char *remote);
/* Gets a commit as wf_remote_get does, but records nothing and warns of nothing. */
WF_MUST_USE int wf_remote_get_quietly(const wf_value **out, wf_fetch_context *fetch,
                                      wf_mirror_options *options);

/* access.c */

/* Tells whether an isolated job may have this repository as the user does: the run's own, a submodule that
 * the user has checked out, or one that their settings name. */
bool wf_remote_is_granted(const wf_fetch_context *fetch, const wf_git_address *address);
/* Gives the part of a refusal that names the setting. */
const char *wf_remote_how_to_grant(const wf_fetch_context *fetch, const wf_git_address *address);
/* Restricts the options' login, if an isolated job asks for a repository that is not granted. An `endpoint`
 * of Git LFS (may be NULL) is what is asked for. With `is_users_url`, a login in the address is the user's.
 * Folders are left to the caller. */
WF_MUST_USE int wf_remote_restrict(wf_mirror_options *options, const wf_fetch_context *fetch,
                                   const char *endpoint, bool is_users_url);

/* pins.c. A NULL `name` is the default branch. */

/* Notes a key, and returns true the first time for each. */
bool wf_remotes_is_first_mention(wf_remotes *remotes, const char *key);
/* Records a commit in a mirror, and warns if that is a stored copy. */
void wf_remote_announce(const wf_fetch_context *fetch, const char *name, const wf_value *found);
/* Records a commit of the user's repository, which is what `name` means at `url`. */
void wf_remote_announce_own(const wf_fetch_context *fetch, const char *url, const char *name,
                            const wf_value *found);
/* Gives a ref's pin, or NULL. `kind` is "own" for the user's repository; else "tag" or "other". */
const wf_value *wf_pin_find(const wf_fetch_context *fetch, const char *kind, const char *url,
                            const char *name);
/* Gives the pin of the ref that the options ask for, or NULL. */
const wf_value *wf_pin_for(const wf_fetch_context *fetch, const wf_mirror_options *options);
/* Gives the event by which this run has recorded another commit for the ref that was `found`, or NULL. */
const wf_value *wf_pin_if_moved(const wf_fetch_context *fetch, const char *name, const wf_value *found);
/* Gives the id of a pin's annotated tag, or else of its commit. */
const char *wf_pin_object(const wf_value *pin);
/* Copies a commit that was asked for by its pin's id, and gives it the ref that it had then. */
const wf_value *wf_pin_name(wf_arena *arena, const wf_value *found, const wf_value *pin);

/* fork_guard.c */

/* Fails as actions/checkout does if a checkout of `repository` at `ref` (may be NULL) is a fork's pull
 * request, on an event that has the base repository's secrets. */
WF_MUST_USE int wf_check_fork_checkout(const wf_value *github, const char *repository, const char *ref,
                                       wf_error *err);

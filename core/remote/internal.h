/* internal.h: for the files that share the work of remote.h. A pin is an earlier run's "remote" event. */
#pragma once

#include "remote/remote.h"

struct wf_remotes {
    wf_mirrors mirrors;
    pthread_mutex_t lock;
    wf_arena arena;
    wf_value *announced; /* the refs that the run has recorded, as keys */
    wf_value *recorded;  /* as `pins`, for this run; NULL at first */
    wf_value *pins;      /* "KIND URL NAME" -> the "remote" event of an earlier run; fixed before any job */
    wf_value *settled;   /* a ref of the user's repository -> {commit, ref} */
    wf_value *failures;  /* OWNER/REPO@REF -> {code, message} */
    const wf_value *carried; /* see wf_remotes_set_carried */
};

/* remote.c */

/* Of that remote of the user's repository, or with NULL of the usual one. NULL if there is none. */
const char *wf_remote_own_url(wf_arena *arena, wf_session *session, const char *remote);
/* As wf_remote_get, but records nothing. */
WF_MUST_USE int wf_remote_get_quietly(const wf_value **out, wf_fetch_context *fetch,
                                      wf_mirror_options *options);

/* remote_record.c. A NULL `name` is the default branch. */

/* True the first time for each key. */
bool wf_remotes_is_news(wf_remotes *remotes, const char *key);
/* Records a commit in a mirror, and warns if that is a stored copy. */
void wf_remote_announce(const wf_fetch_context *fetch, const char *name, const wf_value *found);
/* Records a commit of the user's repository, which is what `name` means at `url`. */
void wf_remote_announce_own(const wf_fetch_context *fetch, const char *url, const char *name,
                            const wf_value *found);
/* `kind` is "own" for the user's repository; else "tag" or "other". Both give NULL if there is no pin. */
const wf_value *wf_pin_find(const wf_fetch_context *fetch, const char *kind, const char *url,
                            const char *name);
const wf_value *wf_pin_for(const wf_fetch_context *fetch, const wf_mirror_options *options);
/* The id of its commit, or of its annotated tag. */
const char *wf_pin_object(const wf_value *pin);
/* Gives what was asked for by that id the name that it had. */
const wf_value *wf_pin_name(wf_arena *arena, const wf_value *found, const wf_value *pin);

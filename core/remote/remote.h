/* remote.h: what a run takes from other repositories. Any thread. */
#pragma once

#include "git/checkout.h"
#include "git/mirror/mirror.h"
#include "session/session.h"

typedef struct wf_remotes wf_remotes;

/* Makes the run's remotes in `arena`; NULL when out of memory. They start offline, so that only code which
 * sets `net.offline` of their mirrors to false can open a connection. */
wf_remotes *wf_remotes_new(wf_arena *arena, const wf_run_config *config, bool is_repository);
wf_mirrors *wf_remotes_mirrors(wf_remotes *remotes);
/* Tells whether the repository of an action or a workflow could not be had. No job may be running. */
bool wf_remotes_have_failures(const wf_remotes *remotes);
/* Set and get the commits that came in a bundle. Each is described as in a mirror, with the `name` that was
 * asked for. One without an `origin` stands for the actions and workflows of its `repository`, at any ref if
 * it has no name. */
void wf_remotes_set_carried(wf_remotes *remotes, const wf_value *commits);
const wf_value *wf_remotes_carried(const wf_remotes *remotes);
/* Has these refs mean what they did in an earlier run, and records that again. */
void wf_remotes_pin(wf_session *session, const wf_value *events);
/* The "remote" events so far, by which a cluster's node takes the same commits. */
const wf_value *wf_remotes_recorded(wf_arena *arena, wf_remotes *remotes);
/* Records such an event of a node's. It warns if the ref has meant another commit in this run. */
void wf_remotes_adopt(wf_session *session, const wf_value *event);
void wf_remotes_free(wf_remotes *remotes);

/* Who asks for something remote, and with what. */
typedef struct wf_fetch_context {
    wf_session *session;
    wf_arena *arena;
    wf_message_sink messages;
    const wf_stop *stop;
    wf_error *err;
    /* Takes the warnings of wf_fetch_warn_stale, with `messages.user`. NULL leaves them to the run. */
    void (*warn_stale)(void *user, const char *message);
    wf_value *used; /* the mirrors that it has read, as keys */
} wf_fetch_context;

/* Warns that an older commit stands in for a ref that could not be fetched. */
void wf_fetch_warn_stale(const wf_fetch_context *fetch, const char *message);

/* As wf_mirror_get. It fills in the wish's voice, stop and usual token, records the commit, and warns of a
 * stored copy. */
WF_MUST_USE int wf_remote_get(const wf_value **out, wf_fetch_context *fetch, wf_mirror_options *options);
/* Only fills in the wish. */
void wf_remote_complete(wf_fetch_context *fetch, wf_mirror_options *options);
/* After a failure: whether a damaged mirror was the cause and is now set aside, so that a second try can
 * work. */
bool wf_remote_recover(wf_fetch_context *fetch, int status);
/* A copy of the run's stubs, which can be matched without marking those as used. */
wf_stubs wf_remote_copy_stubs(wf_arena *arena, const wf_run_config *config);
/* Where OWNER/REPO is for a checkout: as github.server_url, unless the user has named a server. */
const char *wf_remote_home(wf_arena *arena, wf_session *session);

/* The repository of an action or a workflow. A failure stands for the rest of the run. */
WF_MUST_USE int wf_remote_repository(const wf_value **out, wf_fetch_context *fetch,
                                     const wf_reference *reference);
/* Lets setup->source read that repository, and gives the folder that it then seems to be in. */
WF_MUST_USE int wf_remote_mount(const char **out, wf_fetch_context *fetch, const wf_reference *reference);
/* The reverse. False if `root` is a real folder. */
bool wf_remote_of_root(wf_reference *out, wf_arena *arena, const char *root);
/* Sets the workflow_ keys of a `job` context, if the workflow has come from a mirror. */
void wf_remote_name_workflow(wf_value *job, wf_arena *arena, wf_session *session,
                             const wf_workflow *workflow);
/* Writes that repository's files into `target`. */
WF_MUST_USE int wf_remote_unpack(const char **commit, wf_fetch_context *fetch, const wf_reference *reference,
                                 int target, const char *scratch);

/* Whether `revision` is REMOTE/BRANCH or a pull request's ref, which the user's repository may have out of
 * date. */
bool wf_remote_tracks(wf_arena *arena, wf_session *session, const char *revision);
/* A ref as the remote of the user's repository has it now. If that cannot be asked and the user's own copy is
 * the best there is, the result has only `commit` and `ref`. */
WF_MUST_USE int wf_remote_own(const wf_value **out, wf_fetch_context *fetch, const char *revision,
                              wf_mirror_options options);
/* Settles and records what a checkout's ref means in the user's repository. WF_ENOTFOUND if it is for
 * wf_remote_own to get. */
WF_MUST_USE int wf_remote_choose_own(wf_checkout *request, wf_fetch_context *fetch);

/* remote_checkout.c */

typedef struct wf_checkout_request {
    const wf_value *options; /* of actions/checkout, typed or as text */
    const wf_value *github;
    const wf_fs *fs; /* the job's view; NULL if the job is isolated and has not started */
    wf_masker *masker;
    int target; /* as in wf_checkout */
    const char *scratch;
    bool any_ref; /* get every branch and tag, since the ref is not known yet */
} wf_checkout_request;

/* Checks out the run's own repository or another. WF_EEXISTS if only a job can tell whether it may. */
WF_MUST_USE int wf_remote_checkout(wf_checked_out *out, wf_fetch_context *fetch,
                                   const wf_checkout_request *order);

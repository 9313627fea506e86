/* remote.h: core/remote gets what a run takes from other repositories, and sees to it that a ref means one
 * commit throughout the run and its reruns. Any thread.
 *
 * A mirror is our stored copy of a repository (git/mirror/mirror.h). The "own" repository is the user's, in
 * which the run was started. Each ref that is resolved is recorded as a "remote" event; a pin is such an
 * event of an earlier run, or of the submitter on a cluster's node. A carried commit came in a bundle.
 *
 *   remote.c    logins, and the repositories of actions and called workflows
 *   access.c    which repositories an isolated job gets with the user's credentials
 *   checkout.c  from the inputs of actions/checkout to the repositories that they need
 *   fork_guard.c  refuses a fork's code in a run that has the base's rights
 *   own_refs.c  the refs of the own repository, and of its remotes
 *   pins.c      records what each ref meant, warns if that is a stored copy, and finds the pins */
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
/* Sets the commits that came in a bundle. Each is described as in a mirror, with the `name` that was
 * asked for. One without an `origin` stands for the actions and workflows of its `repository`, at any ref if
 * it has no name. */
void wf_remotes_set_carried(wf_remotes *remotes, const wf_value *commits);
/* Gives the commits that wf_remotes_set_carried has set, or NULL. */
const wf_value *wf_remotes_carried(const wf_remotes *remotes);
/* Has the refs of these "remote" events mean what they did then, and records that again. */
void wf_remotes_pin(wf_session *session, const wf_value *events);
/* Gives the "remote" events so far, by which a cluster's node takes the same commits. Those for which a
 * stored copy stood in, other than under --offline, are `stale`. */
const wf_value *wf_remotes_recorded(wf_arena *arena, wf_remotes *remotes);
/* Records a "remote" event that a node has sent. Warns if the ref has meant another commit in this run. */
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
    bool is_isolated; /* it asks for a job in the sandbox or a container */
    wf_value *used;   /* the mirrors that it has read, as keys */
} wf_fetch_context;

/* Warns that an older commit stands in for a ref that could not be fetched. */
void wf_fetch_warn_stale(const wf_fetch_context *fetch, const char *message);

/* Gets a commit as wf_mirror_get does, unless it is carried, and by its pin if it has one. Completes the
 * options, records the commit, and warns if a stored copy stands in. */
WF_MUST_USE int wf_remote_get(const wf_value **out, wf_fetch_context *fetch, wf_mirror_options *options);
/* Fills in the options' messages, stop and usual login. */
void wf_remote_complete(wf_fetch_context *fetch, wf_mirror_options *options);
/* Sets a damaged mirror aside, if that was the cause of `status`. Returns whether it did, so that a second
 * try can work. */
bool wf_remote_recover(wf_fetch_context *fetch, int status);
/* Copies the patterns of the run's stubs, so that they can be matched without marking those as used. */
wf_stubs wf_remote_copy_stubs(wf_arena *arena, const wf_run_config *config);
/* Gives the server on which OWNER/REPO is for a checkout: github.server_url, unless the user has
 * named one. */
const char *wf_remote_home(wf_arena *arena, wf_session *session);

/* Tells whether the workflow that a job calls is fetched as for an isolated job. */
bool wf_remote_call_is_isolated(const wf_run_config *config, const wf_workflow *caller, const wf_job *job);
/* Gets the repository of an action or a workflow. A failure stands for the rest of the run. */
WF_MUST_USE int wf_remote_repository(const wf_value **out, wf_fetch_context *fetch,
                                     const wf_reference *reference);
/* Lets the session's source read the repository of an action or a workflow, and gives the folder that it then
 * seems to be in. */
WF_MUST_USE int wf_remote_mount(const char **out, wf_fetch_context *fetch, const wf_reference *reference);
/* Gives the reference that wf_remote_mount made `root` (may be NULL) for. Returns false if `root` is a real
 * folder. */
bool wf_remote_of_root(wf_reference *out, wf_arena *arena, const char *root);
/* Sets the workflow_ keys of a `job` context, if the workflow has come from a mirror. */
void wf_remote_name_workflow(wf_value *job, wf_arena *arena, wf_session *session,
                             const wf_workflow *workflow);
/* Writes the files of an action's repository into `target`. */
WF_MUST_USE int wf_remote_unpack(const char **commit, wf_fetch_context *fetch, const wf_reference *reference,
                                 int target, const char *scratch);

/* Tells whether `revision` is REMOTE/BRANCH or a pull request's ref, which the user's repository may have out
 * of date. */
bool wf_remote_tracks(wf_arena *arena, wf_session *session, const char *revision);
/* Gets a ref as the remote of the user's repository has it now. If that cannot be asked and the user's own
 * copy is the best there is, the result has only `commit`, `ref`, and `cause` if it may be stale. */
WF_MUST_USE int wf_remote_own(const wf_value **out, wf_fetch_context *fetch, const char *revision,
                              wf_mirror_options options);
/* Resolves and records a checkout's ref in the user's repository. WF_ENOTFOUND if it is for wf_remote_own to
 * get. */
WF_MUST_USE int wf_remote_choose_own(wf_checkout *request, wf_fetch_context *fetch);

/* Gets objects that the partial clone of a snapshot lacks from its remote, as wf_promisor asks. If the remote
 * does not give them, that is only a warning, since they may never be read. */
WF_MUST_USE int wf_remote_fetch_objects(wf_fetch_context *fetch, const wf_value *snapshot, const char *ids);

/* One use of actions/checkout. */
typedef struct wf_checkout_request {
    const wf_value *options; /* of actions/checkout, typed or as text */
    const wf_value *github;
    const wf_fs *fs; /* the job's view; NULL if the job is isolated and has not started */
    wf_masker *masker;
    int target; /* as in wf_checkout */
    const char *scratch;
    const char *own_config, *work_config; /* as run.config and work_config in wf_checkout */
    wf_checkout_update *update;           /* as in wf_checkout */
    bool any_ref;                         /* get every branch and tag, since the ref is not known yet */
} wf_checkout_request;

/* Checks out the run's own repository or another. WF_EEXISTS if only a job can tell whether it may. */
WF_MUST_USE int wf_remote_checkout(wf_checked_out *out, wf_fetch_context *fetch,
                                   const wf_checkout_request *request);

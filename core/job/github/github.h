/* github.h: core/job/github stands in for GitHub's side of a run. Each job has an HTTP server for that, on
 * the loopback of the networks that its steps run in. It starts at the first connection.
 *
 * Terms:
 *   runtime token  ACTIONS_RUNTIME_TOKEN, with which actions call the cache and artifact services
 *   placeholder    the job's github.token, unless the user gives a real one. Only the job's server takes it
 *   run's copy     the bare repository that stands for GitHub's. All the run's jobs share it
 *   held write     a change that a job has asked of GitHub, and that is stored and listed instead
 *
 *   server.c       the server's address and routes
 *   tokens.c       the job's tokens, who a request comes from, and the variables that actions get
 *   unauthorized.c explains a 401 from GitHub itself
 *   origin.c       answers git's fetches and pushes; pushes.h stores and publishes the latter
 *   remote_helper.c, remote_helper.sh
 *                  lead a checkout's `origin` there
 *   repository.c   the run's copy
 *   api.h          the REST and GraphQL API
 *   writes.c       stores writes, held or sent, as events
 *   twirp.h        the cache and artifact services: cache_service.c and artifact_service.c
 *   blobs.h        their transfers, at signed URLs: blob_uploads.c and blob_downloads.c
 *
 * Handlers run on the server's threads, several at once and beside the job's steps. Of the job they may use
 * what is constant once its place is open, its log and masker, and the functions that any thread may call. */
#pragma once

#include "job/github/api.h"
#include "job/github/blobs.h"
#include "net/http.h"
#include "net/server.h"
#include "process/place.h"

struct wf_job_run;
struct wf_step_run;
struct wf_box;

/* The paths below the server's address. */
#define WF_API_PATH "/api/v3"
#define WF_GRAPHQL_PATH "/api/graphql"
#define WF_ORIGIN_PATH "/git"
/* Below WF_ORIGIN_PATH: takes the pushes that have reached the user's remote already. */
#define WF_SENT_PATH "/sent"

/* A job's part of the stand-in. The texts are constant once the job's settings are read. */
typedef struct wf_job_github {
    wf_server server; /* its `user`, and so that of each request, is the job */
    uint16_t port;
    const char *url;           /* http://127.0.0.1:PORT */
    const char *placeholder;   /* also if the user has given a token */
    const char *runtime_token; /* its `scp` claim has the run's id and the job's number */
    const char *signing_key;   /* random text that no job sees */
    atomic_bool has_masked_tokens, has_warned_of_connection, has_warned_of_depth, has_explained_401;
    atomic_bool is_ready; /* the job is set up, so handlers may read it */
    atomic_uint refusals;
    wf_blobs blobs;
    wf_job_api api;
} wf_job_github;

/* server.c */

/* Chooses the server's address and makes the tokens. For a job on the host, it also listens there. */
WF_MUST_USE int wf_github_open(struct wf_job_run *job, wf_error *err);
/* Listens in a box's network too, unless it does already. With an `owner`, that lasts only until
 * wf_github_stop_listening. Any thread. */
WF_MUST_USE int wf_github_listen_in(struct wf_job_run *job, struct wf_box *box, const void *owner,
                                    wf_error *err);
void wf_github_stop_listening(struct wf_job_run *job, const void *owner);
/* Describes the server for the requests that wfrun itself sends for the job's steps. */
wf_own_server wf_github_own_server(struct wf_job_run *job);
/* Ends the server, and waits for its handlers. */
void wf_github_close(struct wf_job_run *job);
/* Refuses a call that the stand-in does not serve. The summary names it. */
int wf_github_refuse_unserved(wf_incoming *request);

/* origin.c and remote_helper.c. Any thread, once the job's place is open. */

wf_handler wf_github_serve_origin;
/* Writes the script through which the job's checkouts reach `origin`. */
WF_MUST_USE int wf_github_write_remote_helper(const struct wf_job_run *job, wf_error *err);
/* Gives the text for the .git/config of a checkout of the run's repository. */
const char *wf_github_origin_config(wf_arena *arena, const struct wf_job_run *job);
/* Gives the text for the .git/config of any other checkout that holds uncommitted work. */
const char *wf_github_guard_config(wf_arena *arena, const struct wf_job_run *job);
/* Says whether the job's pushes to `origin` go to the user's remote, as those of a Lua job on the host do. */
bool wf_github_pushes_to_user(const struct wf_job_run *job);

/* unauthorized.c */

/* Warns if a step that has ended seems to have failed because GitHub refused the placeholder. */
void wf_github_explain_401(struct wf_step_run *run);

/* repository.c. Any thread. */

/* Gives the folder of the run's copy, which it makes at the run's first call. */
WF_MUST_USE int wf_github_repository(const char **out, wf_arena *arena, const struct wf_job_run *job,
                                     wf_error *err);
/* Fetches what the user's partial clone lacks for the run's copy, as wf_git_complete_origin does. It is in
 * job/repositories.c. */
WF_MUST_USE int wf_job_complete_origin(struct wf_job_run *job, bool history, const wf_stop *stop,
                                       wf_error *err);
/* Makes a command that runs git in the run's copy, with none of the user's configuration or credentials.
 * `more_env` may be NULL. Check the arena before running it. */
wf_command wf_github_git_command(wf_arena *arena, const struct wf_job_run *job, const char *repository,
                                 const char *const *argv, const wf_value *more_env);

/* writes.c */

/* A change that a job has asked of GitHub. Only the first two fields are needed. */
typedef struct wf_github_write {
    const char *kind;        /* one of our own words, such as "push" */
    const char *description; /* an imperative for the summary: "push 1a2b3c4 to refs/heads/main" */
    const wf_value *details; /* an object */
    bool is_sent;
    const char *reason; /* why it was held in spite of --publish */
    double subject;     /* the id of what it makes or changes, if later reads are to see that */
    bool deletes;       /* it deletes the subject */
} wf_github_write;

/* Takes the run's lock on writes, so that each sees all those before it. Ids do not depend on this, so a file
 * system without locks is no error. The caller closes *lock. */
WF_MUST_USE int wf_github_lock_writes(int *lock, const wf_incoming *request, wf_error *err);
/* Stores a write with the run, masked, and has it listed in the summary and the report. Any thread. */
void wf_github_store_write(const struct wf_job_run *job, wf_github_write write);

/* tokens.c */

/* What a request has in its Authorization header. */
typedef enum wf_credential {
    WF_NO_CREDENTIAL,
    WF_RUNTIME_TOKEN,
    WF_PLACEHOLDER,
    WF_JOBS_SECRET, /* one of the job's secrets, such as the GITHUB_TOKEN that the user gave */
    WF_UNKNOWN_TOKEN
} wf_credential;

WF_MUST_USE int wf_github_make_tokens(struct wf_job_run *job, wf_error *err);
/* Reads a request's Bearer, token or Basic authorization. `token` may be NULL, and gets "" if there is none.
 */
wf_credential wf_github_credential(const wf_incoming *request, const char **token);
/* Gives secrets with the job's placeholder wherever they stand for a GITHUB_TOKEN that was not given. */
const wf_value *wf_github_with_placeholder(struct wf_job_run *job, const wf_value *secrets);
/* Gives the GITHUB_TOKEN that the user gave, or NULL. */
const char *wf_github_real_token(const struct wf_job_run *job);
/* Says whether the job's writes go on to GitHub. If they do not in spite of --publish, *reason says why. */
bool wf_github_publishes(const struct wf_job_run *job, const char **reason);
/* Sets the ACTIONS_ variables that JavaScript and Docker actions get. */
void wf_github_add_action_variables(wf_value *env, wf_arena *arena, const struct wf_job_run *job);
/* Masks both tokens, before an action can read them. Any thread. */
WF_MUST_USE int wf_github_mask_tokens(struct wf_job_run *job, wf_error *err);

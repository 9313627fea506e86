/* api.h: GitHub's REST and GraphQL API, as a job's server offers it. docs/api.md has the rules.
 *
 * The C side decides who may ask, reads the body and sends the answer. The stdlib's wfrun.private.github.api
 * decides what that answer is, in a Lua state that the job gets at its first call. It knows the run from
 * the journal, held writes included, and the repository from the run's copy.
 *
 *   api.c          takes a request to Lua, and sends the answer
 *   api_forward.c  passes a request on to the real API
 *   api_sources.c  what Lua asks for: the run's facts and events, and git
 *   api_addresses.h  checks a request's address, and changes those in an answer */
#pragma once

#include "net/hashed_file.h"
#include "net/server.h"
#include "session/hooks.h"
#include "store/journal.h"

struct wf_job_run;

/* What a job keeps from one call to the next. Start with WF_JOB_API_INIT. */
typedef struct wf_job_api {
    pthread_mutex_t lock; /* held while Lua works out an answer */
    wf_script *script;
    wf_journal_reader journal; /* has passed on what `script` knows */
} wf_job_api;

#define WF_JOB_API_INIT ((wf_job_api){.lock = PTHREAD_MUTEX_INITIALIZER, .journal = WF_NO_JOURNAL})

/* One request to the API. */
struct wf_api_call {
    wf_incoming *request;
    struct wf_job_run *job;
    const char *path;  /* decoded, and without WF_API_PATH; "/graphql" for that API */
    const char *token; /* the caller's, if it is a real one; or NULL */

    /* A release's asset is not read into memory. It is written to a draft in the run's folder. */
    const char *draft; /* NULL for any other request */
    wf_hashed_file upload;

    /* For the hook in wf_scripting: a wfrun.github.Request, and the wfrun.github.Answer to it. */
    wf_value *question;
    const wf_value *answer;
};

/* api.c */

/* The handler for all paths of the API. */
int wf_api_handle(wf_incoming *request, wf_error *err);
/* Frees a job's state, once its server has ended. */
void wf_api_close(struct wf_job_run *job);
/* Stores the asset that a call has uploaded, under its digest. */
WF_MUST_USE int wf_api_keep_upload(wf_api_call *call, wf_error *err);

/* api_forward.c */

/* Sends a request to the real API, and answers it with what comes back. *status is that answer's. */
WF_MUST_USE int wf_api_forward(int *status, wf_api_call *call, wf_error *err);
/* Makes the real API's addresses in JSON lead to the job's server. A client that follows one then neither
 * takes a placeholder to GitHub nor has a write go past us. */
wf_span wf_api_localise_json(const wf_api_call *call, wf_span json);
/* Does the same for the addresses in a Link header. */
const char *wf_api_localise_links(const wf_api_call *call, const char *links);
/* Does the same for the event's payload, and gives the one that the job sees. */
const wf_value *wf_api_localise_event(wf_arena *arena, const struct wf_job_run *job);
/* Does the same for the outputs of the jobs that the job needs, and gives its `needs` context. */
const wf_value *wf_api_localise_needs(wf_arena *arena, const struct wf_job_run *job);
/* Does the reverse for the job's own outputs, such as a release's upload_url, since its server ends with it.
 */
const wf_value *wf_api_export_outputs(wf_arena *arena, const struct wf_job_run *job, const wf_value *outputs);

/* api_sources.c */

/* Gives what is constant about the job and its run, as a wfrun.github.Facts. */
WF_MUST_USE int wf_api_facts(const wf_value **out, wf_arena *arena, const wf_api_call *call, wf_error *err);
/* Describes a user, as the payloads do. */
const wf_value *wf_api_user(wf_arena *arena, const wf_api_call *call, const char *login);
/* Describes a pull request as wf_github_pull_request does. */
const wf_value *wf_api_pull_request(wf_arena *arena, const wf_value *repository, const wf_value *number,
                                    const char *head_sha);
/* Gives the events about the run, its jobs, their steps and their writes, since the last call. */
WF_MUST_USE int wf_api_new_events(const wf_value **out, wf_arena *arena, const wf_api_call *call,
                                  wf_error *err);
/* Runs git in the run's copy. `command` is a wfrun.github.GitCommand, and *out a wfrun.github.GitResult. */
WF_MUST_USE int wf_api_git(const wf_value **out, wf_arena *arena, const wf_api_call *call,
                           const wf_value *command, wf_error *err);
/* Runs git in the same way, but writes its output to `fd`. A status other than 0 is an error. */
WF_MUST_USE int wf_api_git_to_file(int fd, const wf_api_call *call, const wf_value *command, wf_error *err);

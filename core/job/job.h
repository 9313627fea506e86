/* job.h: core/job runs one job: it makes the job's folder, opens the place where the job runs, runs its steps
 * and cleans up. It needs nothing but the session and the job's cell, so a cluster's node runs the same code.
 *
 * Terms:
 *   step run       one step while it runs, or one stage (pre, main or post) of a step that uses an action
 *   step sequence  steps that run one after another on one thread: the job's own, or one background step's
 *   frame          a list of steps with a `steps` context of its own: the job's, or a composite action's
 *   action run     an action as one step uses it, through all its stages
 *   place          where commands run: this machine, a sandbox or a container. The last two are boxes
 *   exec context   a command's place, folder, variables and log
 *   kept job       a failed job whose folder is kept, so that a shell or a rerun can go on in it
 *   checkpoint     a job's state before one of its steps
 *   failure state  the name, command, folder and variables of the step at which a job failed
 *
 * The public headers are this one, step_api.h, sharing.h, caches.h, artifacts.h, exec.h, breakpoints.h,
 * edits.h, history.h, actions/extension.h, places/devices.h, places/runtime.h and warm/warm.h. The job's
 * structs are private, in internal.h. The *_parts.h headers declare the private functions, one subject each.
 *
 *   job.c                  a job from start to end
 *   job_settings.c         a job's secrets, `env`, `defaults` and timeouts
 *   precheck.c             early warnings of what is sure to go wrong in a job
 *   job_events.c           the events and warnings of a job and its steps
 *   step_lifecycle.c       a step from start to end: condition, timeout, retries, continue-on-error
 *   background.c           background steps, and the steps that wait for them or cancel them
 *   run_step.c             what `run` does: shells, scripts, argument lists and functions
 *   actions/               what `uses` does; see actions/internal.h
 *   places/                sandboxes, containers, services and devices; see places/internal.h
 *   github/                what a job finds of GitHub: its services, API and `origin`; see github/github.h
 *   warm/                  what --warm does; see warm/warm.h
 *   paths.c                where its steps see the job's folder
 *   stable_path.c          the path that a job on the host has in every run
 *   contexts.c             the contexts that expressions see
 *   environment.c          the variables and PATH that commands get
 *   exec.c                 one command, with its output going to a log
 *   workflow_commands.c    `::name::` lines
 *   command_files.c        GITHUB_ENV, GITHUB_OUTPUT and their like
 *   step_results.c         a step's outputs, variables, annotations and errors
 *   step_api.c             what Lua functions may do with their step; deferred functions
 *   subjects.c             what steps declare in GITHUB_ARTIFACTS
 *   sharing.c              whether a job publishes artifacts, and with which credentials
 *   caches.c               a job's cache scopes and cache-mode, and whether it shares its entries
 *   artifacts.c            a job's uploads and deletions as the run records them
 *   repositories.c         checkouts, and copies of actions' repositories
 *   shards.c               a shard's items and their timings
 *   test_reports.c         JUnit reports
 *   history.c              a job's tests and metrics, for later runs
 *   only_tests.c           which tests --test means, and what became of them
 *   monitor.c              samples of what a job uses
 *   explain.c              what a job records for `wfrun why`
 *   breakpoints.c          --break, --shell-on-failure and `wfrun shell`
 *   checkpoints.c          records and stores checkpoints and the failure state
 *   checkpoints_restore.c  goes on from those in a kept job
 *   edits.c                what a person changes in a job's checkouts */
#pragma once

#include "device/lease.h"
#include "session/session.h"
#include "store/kept_job.h"

/* How a job ended. */
typedef struct wf_job_outcome {
    wf_arena arena; /* the caller frees it */
    wf_result result;
    const wf_value *outputs;
    const char *reason;
    const char *kept;     /* the workspace, if it was kept */
    const wf_value *warm; /* in a warm run: how it started and why, as "job.end" has it; else NULL */
    uint64_t reused_from; /* the run whose result a warm run has taken, or 0 */
} wf_job_outcome;

/* Runs a cell's job, and blocks until its cleanup is done and its processes are gone. The job's timeout sets
 * `cancel` too. `resumed` is a kept job to go on in, or NULL. */
void wf_run_job(wf_job_outcome *out, wf_session *session, const wf_cell *cell, const wf_lease *lease,
                const wf_kept_job *resumed, wf_alarm *cancel);
/* Opens a kept job's place again and pauses there, for `wfrun shell`. No step runs, and nothing is stored. */
void wf_pause_kept_job(wf_job_outcome *out, wf_session *session, const wf_cell *cell, const wf_lease *lease,
                       const wf_kept_job *kept);

/* Makes the `runner` context. `work` is the job's work folder, or NULL outside a run. */
const wf_value *wf_runner_context(wf_arena *arena, const wf_run_config *config, const char *work);
/* Finds a built-in action, or one of the host's, by its name in `uses` without the ref. *out is NULL if there
 * is none. Any thread. */
WF_MUST_USE int wf_find_builtin(const wf_action **out, wf_session *session, const char *name, wf_error *err);
/* Gives a digest of a step as it is written, without the bodies of its functions. */
const char *wf_step_digest(wf_arena *arena, const wf_step *step);

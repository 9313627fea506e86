/* rerun.h: core/rerun makes a run repeat an earlier one. The whole workflow is scheduled as usual, and the
 * rerun says of each ready cell whether it reuses its stored result, runs anew, or goes on where it failed.
 *
 * A stored cell is the earlier run's record of a cell (store/stored_run.h). Its result is stale if it is from
 * other source than this run's, or from edits. A kept job is a failed one whose folder still exists. Only the
 * runner's thread uses a rerun, but its options and kept jobs never change, so any thread may read those.
 *
 *   rerun.c           decides on each cell
 *   prepare.c         what is done before the first job
 *   stored_cells.c    matches a cell to the stored one, and says what that came to
 *   results.c         where each cell's result came from, and which failures were not repeated
 *   only_tests.c      finds the cells that had the tests of --test
 *   reopen.c          opens a kept job for `wfrun shell`
 *   resume.h          takes a kept job over, and checks --from-step
 *   source_changes.h  whether the source differs from the earlier run's
 *   needed_jobs.h     the jobs that those which run need
 *   needed_outputs.h  the jobs that must run since their outputs are read but were not stored */
#pragma once

#include "session/session.h"
#include "store/kept_job.h"
#include "store/stored_run.h"

typedef struct wf_rerun_options {
    const wf_stored_run *earlier;
    bool current;                  /* take the source as it is now */
    bool failed_only;              /* keep the results of all that passed */
    const wf_value *jobs, *matrix; /* otherwise: of all that passed and is not among these */
    const char *from_step;         /* NULL starts each job anew */
    bool is_repeated;              /* it is one of several, for --repeat or --until-failure */
    const wf_value *asked;         /* the jobs that the user named now, which may then deploy */
    const wf_value *reopened; /* a cell of the earlier run to open a shell in, instead of running anything */
} wf_rerun_options;

typedef struct wf_rerun wf_rerun;

/* Before the first job. */

/* Makes a rerun in `arena`, which it keeps using. Gives NULL when out of memory. */
wf_rerun *wf_rerun_new(wf_arena *arena, wf_session *session, const wf_rerun_options *options);
/* Tells whether it was asked to repeat only a part, and so to keep the earlier results of the rest. */
bool wf_rerun_keeps_results(const wf_rerun *rerun);
/* Replaces the `jobs` of its options by the ids that those names have turned out to mean. */
void wf_rerun_set_jobs(wf_rerun *rerun, const wf_value *ids);
/* Has the rerun repeat only the cells that had the tests of --test in `earlier`, among the jobs with the ids
 * `jobs`; all of those if that is not known. Lists the ids of the jobs that are left. */
const wf_value *wf_rerun_find_tests(wf_rerun *rerun, const wf_stored_run *earlier, const wf_value *jobs);
/* Has every job run anew, since the jobs have other ids than in the earlier run. */
void wf_rerun_forget_results(wf_rerun *rerun);
/* Compares the loaded workflow with the earlier run, and takes kept jobs over. Fails if there is nothing to
 * repeat, or a job cannot go on from the step that was asked for. */
WF_MUST_USE int wf_rerun_prepare(wf_rerun *rerun, wf_error *err);
/* Links the earlier run's timings and files into the new run's folder, once that exists. */
WF_MUST_USE int wf_rerun_inherit(const wf_rerun *rerun, wf_error *err);

/* For each cell. */

/* Decides on a cell that is ready. Sets *outputs if it keeps its earlier result, and then gives it that
 * result's artifacts. WF_ELEFT_OUT means that it is to be skipped. */
WF_MUST_USE int wf_rerun_decide(const wf_value **outputs, wf_rerun *rerun, const wf_cell *cell,
                                wf_error *err);
/* Tells whether wf_rerun_decide would give the cell a stale result. */
bool wf_rerun_would_keep_stale(const wf_rerun *rerun, const wf_cell *cell);
/* Gives the stored events of the result that a cell has reused, or NULL. */
const wf_value *wf_rerun_reused_events(const wf_rerun *rerun, const wf_cell *cell);

/* For each cell, in any run: `rerun` may be NULL. */

/* Tells whether wf_rerun_decide will end the cell without running it. */
bool wf_rerun_will_not_run(const wf_rerun *rerun, const wf_cell *cell);
/* Tells whether the cell failed in the earlier run, or one that did needs it. */
bool wf_rerun_is_urgent(const wf_rerun *rerun, const wf_cell *cell);
/* Gives the kept job that a cell goes on in, or NULL. */
const wf_kept_job *wf_rerun_kept_job(const wf_rerun *rerun, const wf_cell *cell);
/* Takes note of a cell that has ended, and adds to its job.end event where its result came from. */
void wf_rerun_end(wf_value *event, wf_arena *arena, wf_rerun *rerun, const wf_cell *cell);

/* At the end of any run: `rerun` may be NULL. */

/* Tells whether the earlier run took place on GitHub, which knows its jobs only by name. */
bool wf_rerun_is_from_github(const wf_rerun *rerun);
/* Tells whether the source differs from the earlier run's. */
bool wf_rerun_has_newer_source(const wf_rerun *rerun);
/* Lists the earlier run's failed cells that were to be repeated, and were not. */
const wf_value *wf_rerun_unrepeated(const wf_rerun *rerun);
/* Tells whether the rerun has repeated no job, but passed some over. */
bool wf_rerun_skipped_all(const wf_rerun *rerun);
/* Unlocks the kept jobs. */
void wf_rerun_free(wf_rerun *rerun);

/* Opens the kept job that `reopened` names and pauses in it, in place of a run. It runs and
 * stores nothing. */
wf_verdict wf_reopen_job(wf_rerun *rerun);

/* rerun.h: a run that repeats an earlier one: which cells keep their results, and which go on where they
 * failed. Only the runner's thread uses it, but for what `wish` and `resumed` hold, which never changes. */
#pragma once

#include "rerun/resume.h"
#include "store/stored_run.h"

typedef struct wf_rerun_options {
    const wf_stored_run *earlier;
    bool current;                  /* take the source as it is now */
    bool failed_only;              /* keep the results of all that passed */
    const wf_value *jobs, *matrix; /* otherwise: of all that passed and is not among these */
    const char *from_step;         /* NULL starts each job anew */
    const wf_value *asked;         /* the jobs that the user named now, which may then deploy */
    const wf_value *reopened; /* a cell of the earlier run to open a shell in, instead of running anything */
} wf_rerun_options;

typedef struct wf_rerun {
    wf_rerun_options options;
    wf_arena *arena;
    bool is_newer;      /* the source differs from the earlier run's */
    wf_value *by_key;   /* the earlier cells, in lists */
    wf_value *fresh;    /* the ids of the jobs that have run anew, as keys */
    wf_value *rebuilt;  /* the ids of those that have run only because their results were outdated */
    wf_value *repeated; /* "number N" of the earlier cells that have run again, and the ids of new cells */
    const wf_value *needed; /* the ids of the jobs that those which are to run need, as keys */
    const wf_value *urgent; /* the ids of the jobs that the failed ones need, as keys */
    wf_value *reused;       /* by the new number, the earlier cell */
    const wf_value *read;   /* the ids of the jobs whose outputs are read but not known, as keys */
    wf_kept_job *resumed;   /* the kept jobs that it has taken over */
} wf_rerun;

struct wf_setup;

/* Once the workflow is loaded. Fails if there is nothing to repeat, or a job cannot go on from that step.
 * Free it also after a failure. */
WF_MUST_USE int wf_rerun_prepare(wf_rerun *rerun, struct wf_setup *setup, wf_error *err);
/* Once the run has its folder: takes over the timings and files. */
WF_MUST_USE int wf_rerun_inherit(const wf_rerun *rerun, struct wf_setup *setup, wf_error *err);
/* For a cell that is ready. Sets *outputs if it keeps its earlier result; it then has that result's
 * artifacts. */
WF_MUST_USE int wf_rerun_decide(const wf_value **outputs, wf_rerun *rerun, struct wf_setup *setup,
                                const wf_cell *cell, wf_error *err);
/* Whether GitHub, which cuts long names, could show a cell of this name as `theirs`. */
bool wf_is_github_name(const char *theirs, const char *name);
/* These five accept NULL for `again`. */
/* Whether wf_rerun_decide will end the cell without running it. */
bool wf_rerun_spares(const wf_rerun *rerun, const struct wf_setup *setup, const wf_cell *cell);
/* Whether the cell failed in the earlier run, or one that did needs it. */
bool wf_rerun_is_urgent(const wf_rerun *rerun, const struct wf_setup *setup, const wf_cell *cell);
/* Whether the earlier run took place on GitHub, which knows its jobs only by name. */
bool wf_rerun_is_from_github(const wf_rerun *rerun);
/* At the run's end: the earlier run's failed cells that were to be repeated, and were not. */
const wf_value *wf_rerun_unrepeated(const wf_rerun *rerun, const struct wf_setup *setup);
/* The kept job that a cell goes on in, or NULL. */
const wf_kept_job *wf_rerun_kept_job(const wf_rerun *rerun, const wf_cell *cell);
/* Takes note of a cell that has ended, and adds to its job.end event where its result came from. */
void wf_rerun_end(wf_value *event, wf_arena *arena, const struct wf_setup *setup, const wf_cell *cell);
void wf_rerun_free(wf_rerun *rerun);
/* At the run's end: whether it has repeated no job, but passed some over. Accepts NULL. */
bool wf_rerun_left_all_out(const wf_rerun *rerun);

/* internal.h: the inside of a rerun, for the files of this folder. */
#pragma once

#include "rerun/rerun.h"

struct wf_rerun {
    wf_rerun_options options;
    wf_session *session;
    const wf_run_config *config;
    wf_arena *arena;
    wf_stored_run without_results; /* the earlier run, after wf_rerun_forget_results */
    wf_value *has_tests; /* after wf_rerun_find_tests: a stored cell's key -> whether it had one; or NULL */

    /* Set by wf_rerun_prepare. */
    bool is_newer;          /* the source differs from the earlier run's */
    wf_value *by_key;       /* the stored cells, in lists of those with one id, name and matrix */
    const wf_value *to_run; /* the ids of the jobs that are sure to run, and of their callers, as keys */
    const wf_value *needed; /* the ids of the jobs that those which are to run need, as keys */
    const wf_value *urgent; /* the ids of the jobs that the failed ones need, as keys */
    const wf_value *read;   /* the ids of the jobs whose outputs are read but not known, as keys */
    wf_kept_job *kept_jobs; /* that it has taken over */

    /* Filled as the run goes on. */
    wf_value *fresh;    /* the ids of the jobs that have run anew, as keys */
    wf_value *rebuilt;  /* the ids of the jobs that have run only because their results were stale, as keys */
    wf_value *repeated; /* "number N" of the stored cells that have run again, and the ids of new cells */
    wf_value *reused;   /* the number of a cell that does not run -> its stored cell */
};

/* only_tests.c */

/* Tells whether a cell is passed over, since another cell of its job had the tests of --test. */
bool wf_rerun_lacks_tests(const wf_rerun *rerun, const wf_cell *cell);

/* stored_cells.c */

/* Give what identifies a stored cell, or one of this run, across runs. */
const char *wf_stored_cell_key(wf_arena *arena, const wf_value *stored);
const char *wf_rerun_cell_key(wf_arena *arena, const wf_rerun *rerun, const wf_cell *cell);
/* Fills `by_key`. */
void wf_rerun_index_cells(wf_rerun *rerun);
/* Gives the stored cell that corresponds to one of this run; NULL if there is none, or that is in doubt. */
const wf_value *wf_rerun_find_stored(const wf_rerun *rerun, const wf_cell *cell);
/* Tells whether GitHub, which cuts long names, could show a cell of this name as `shown`. */
bool wf_is_github_name(const char *shown, const char *name);
/* Tells whether a stored cell is a job's own failure or timeout, and one that the user asked for. */
bool wf_stored_cell_failed(const wf_value *stored);
/* Tells whether the rerun's own --job and --matrix name a stored cell, rather than something that
 * needs it. */
bool wf_rerun_names(const wf_rerun *rerun, const wf_value *stored);
/* Tells whether a stored cell's result says nothing sure of the source that runs now. */
bool wf_rerun_is_stale(const wf_rerun *rerun, const wf_value *stored);
/* Tells whether the user wants a cell run, whatever happens to the jobs before it. `stored` may be NULL. */
bool wf_rerun_wants(const wf_rerun *rerun, const wf_value *stored);

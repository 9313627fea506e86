/* selection.h: which jobs and cells --job and --matrix leave to run, and what the cells are called. */
#pragma once

#include "model/matrix.h"
#include "model/workflow.h"

/* What to run of one workflow. */
typedef struct wf_job_selection {
    const wf_value *jobs; /* ID or CALLER/ID; none means all */
    bool narrow;          /* --matrix applies: to the jobs that were named, not to those that they need */
    bool is_by_tests;     /* --test has chosen the jobs */
} wf_job_selection;

/* What a selection means for one job. */
typedef struct wf_choice {
    bool selected;
    bool narrow;
    bool has_dependants;    /* among the selected jobs */
    wf_job_selection inner; /* for the workflow that it calls */
} wf_choice;

/* Gives a choice for each of the workflow's jobs. Naming a job that does not exist is an error. */
WF_MUST_USE int wf_choose_jobs(wf_choice **out, wf_arena *arena, const wf_workflow *workflow,
                               wf_job_selection selection, wf_error *err);

/* The values that --matrix asks for, and which of them have matched. */
typedef struct wf_filter {
    const wf_value *wanted; /* key -> the values that are asked for */
    wf_value *found;        /* "KEY=VALUE" as keys, for those that some cell has had */
} wf_filter;

/* Gives the indexes of the cells to run, as numbers. Keys that the matrix lacks do not narrow it. */
const wf_value *wf_filter_cells(wf_filter *filter, wf_arena *arena, const wf_strategy *strategy, bool narrow);
/* Fails if a value that was asked for has matched no cell. */
WF_MUST_USE int wf_filter_check(const wf_filter *filter, wf_error *err);

/* Tells whether a cell's id is one of `jobs`, or inside a call that is. An empty list has all. */
bool wf_is_among_jobs(const char *id, const wf_value *jobs);
/* Adds a cell's id, and those of the calls that it is inside, as keys. */
void wf_add_with_callers(wf_arena *arena, wf_value *ids, const char *id);
/* Tells whether a matrix has, for `key`, one of the values that --matrix gave. */
bool wf_matrix_matches(const wf_value *matrix, const char *key, const wf_value *values);
/* Tells whether --job and --matrix choose a cell of a stored run. `cells` has all of them, by number; `jobs`
 * may hold names as well as ids, and in a set local ones. A job without any of the matrix's keys is chosen
 * only if `jobs` names it. */
bool wf_is_chosen(const wf_value *cell, const wf_value *cells, const wf_value *jobs, const wf_value *matrix);
/* Fails, and lists what the stored run has, if one of `jobs` names none of its cells or `matrix` leaves none.
 */
WF_MUST_USE int wf_check_chosen(const wf_value *cells, const wf_value *jobs, const wf_value *matrix,
                                uint64_t run, wf_error *err);

/* Gives a cell's name, as GitHub shows it, even after a failure. `scope` has the cell's contexts. */
WF_MUST_USE int wf_cell_name(const char **out, wf_arena *arena, const wf_job *job, const wf_value *cell,
                             const wf_scope *scope, wf_error *err);
/* Makes the contexts of one cell, on top of its job's. */
wf_value *wf_cell_contexts(wf_arena *arena, const wf_value *job_contexts, const wf_strategy *strategy,
                           size_t index);
